const fs = require("fs");
fs.readFileSync("/data.txt", "utf8");
// fails: await fs.readFile
