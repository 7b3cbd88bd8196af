await write("/out/rows.json", [{ id: 1 }]);
return JSON.parse(await read("/out/rows.json"));
// expect: [{"id":1}]
