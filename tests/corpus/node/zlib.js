import { promisify } from "node:util";
import zlib from "node:zlib";

const fromNode = Buffer.from("H4sIAAAAAAAAA8tIzcnJBwCGphA2BQAAAA==", "base64");
console.log(zlib.gunzipSync(Buffer.concat([fromNode, zlib.gzipSync("!"), Buffer.alloc(3)])).toString());
console.log((await promisify(zlib.unzip)(zlib.deflateSync("abc", { level: 9 }))).toString());
console.log(zlib.inflateRawSync(zlib.deflateRawSync(Buffer.alloc(300_000, 7))).length, zlib.crc32("hello"));
console.log(zlib.brotliDecompressSync(Buffer.from("CwKAaGVsbG8D", "base64")).toString());
for (const input of [fromNode.subarray(0, 20), Buffer.from("not compressed")]) {
  try {
    zlib.gunzipSync(input);
  } catch (error) {
    console.log(error.code, error.message);
  }
}
// same as Node
