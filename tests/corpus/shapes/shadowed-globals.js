const fs = require("fs/promises");
const read = (n) => n + 1;
const search = "text", args = [1], crypto = await import("node:crypto");
return [typeof fs.readFile, read(1), search, args, typeof crypto.createHash];
// expect: ["function",2,"text",[1],"function"]
