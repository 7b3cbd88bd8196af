console.log((await read("/tools/sandbox.d.ts")).includes("declare function read"));
await write("/tools/mine.txt", "x");
// fails: true
// fails: /tools
