const lines = (await read("/data/log.txt")).trim().split("\n");
return [lines.length, await read("/data/log.txt", { offset: 1, limit: 1 })];
// files: {"/data/log.txt": "one\ntwo\nthree\n"}
// expect: [3,"two\n"]
