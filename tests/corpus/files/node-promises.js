import { appendFile, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
await mkdir("/out/sub", { recursive: true });
await writeFile(join("/out", "a.txt"), "one\n");
await appendFile("/out/a.txt", "two\n");
const entries = await readdir("/out", { withFileTypes: true });
return [await readFile("/out/a.txt", "utf8"), entries.map((e) => [e.name, e.isDirectory()])];
// expect: ["one\ntwo\n",[["a.txt",false],["sub",true]]]
