import crypto, { createHash, createHmac } from "node:crypto";
for (const name of ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]) console.log(createHash(name).update("a").update(Buffer.from("é")).digest("hex"));
console.log(createHmac("sha256", "key").update("message").digest("base64"), createHash("SHA256").digest().length);
console.log(crypto.hash("sha1", "x"), crypto.timingSafeEqual(Buffer.from("a"), Buffer.from("b")));
// same as Node
