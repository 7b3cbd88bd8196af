import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";

await write("/a.txt", "line é\n".repeat(300_000));
await pipeline(createReadStream("/a.txt"), createGzip(), createWriteStream("/a.gz"));
await write("/b.txt", createReadStream("/a.gz").pipe(createGunzip()));
console.log((await read("/b.txt")) === (await read("/a.txt")));
// expect: true
