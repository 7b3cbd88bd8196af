const buf = Buffer.from("héllo?> 😀");
for (const encoding of ["utf8", "hex", "base64", "base64url", "latin1", "ascii", "utf16le"]) {
  console.log(encoding, JSON.stringify(buf.toString(encoding)), Buffer.from(buf.toString(encoding), encoding).length);
}
console.log(Buffer.byteLength("é😀"), JSON.stringify(Buffer.from("ab")), Buffer.from("abzz", "hex"));
// same as Node
