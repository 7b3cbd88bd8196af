const sent = Uint8Array.from({ length: 100_000 }, (_, i) => i % 251);
const res = await fetch(`${process.env.SITE}/mirror`, { method: "POST", body: sent });
console.log(Buffer.from(await res.arrayBuffer()).equals(sent));
// same as Node
