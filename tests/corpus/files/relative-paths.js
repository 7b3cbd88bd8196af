await write("notes/a.txt", "here");
return [await read("/project/notes/a.txt"), require("path").resolve("notes")];
// input: {"cwd": "/project"}
// expect: ["here","/project/notes"]
