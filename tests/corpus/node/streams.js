import { createInterface } from "node:readline";
import { Readable, Transform } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";

const upperCase = new Transform({ transform: (chunk, _encoding, done) => done(null, `${chunk}`.toUpperCase()) });
await pipeline(Readable.from(["a\r", "\nb\n", "c"]), upperCase, createGzip(), createGunzip(), async (input) => {
  for await (const chunk of input) console.log(Buffer.isBuffer(chunk), JSON.stringify(`${chunk}`));
});
console.log(await Array.fromAsync(createInterface({ input: Readable.from(["a\r", "\nb\n", "c"]), crlfDelay: Infinity })));
console.log(await text(Readable.fromWeb(new Blob(["web"]).stream())));
console.log(await new Response(Readable.toWeb(Readable.from([Buffer.from("node")]))).text());
// same as Node
