const encode = (text) => new TextEncoder().encode(text);
const key = await crypto.subtle.importKey("raw", encode("secret"), { name: "HMAC", hash: "SHA-256" }, false, ["sign", "verify"]);
const signature = await crypto.subtle.sign("HMAC", key, encode("payload"));
console.log(Buffer.from(signature).toString("hex"));
console.log(await crypto.subtle.verify("HMAC", key, signature, encode("payload")), await crypto.subtle.verify("HMAC", key, signature, encode("other")));
// same as Node
