import { StringDecoder } from "node:string_decoder";
const decoder = new StringDecoder("utf8");
const bytes = Buffer.from("€é");
console.log([decoder.write(bytes.subarray(0, 2)), decoder.write(bytes.subarray(2, 4)), decoder.end()]);
// same as Node
