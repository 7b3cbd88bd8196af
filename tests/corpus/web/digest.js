const data = new TextEncoder().encode("hello");
for (const name of ["SHA-1", "SHA-256", "SHA-384", "SHA-512"]) {
  const hash = await crypto.subtle.digest(name, data);
  console.log([...new Uint8Array(hash)].map((b) => b.toString(16).padStart(2, "0")).join(""));
}
await crypto.subtle.digest("MD5", data).catch((e) => console.log(e.name));
// same as Node
