await write("/out/deep/report.json", JSON.stringify({ total: 3 }));
return JSON.parse(await read("/out/deep/report.json")).total;
// expect: 3
