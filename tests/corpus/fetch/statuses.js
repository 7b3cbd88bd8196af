const missing = await fetch(`${process.env.SITE}/missing`);
console.log(missing.ok, missing.status, await missing.text());
const empty = await fetch(`${process.env.SITE}/empty`, { method: "DELETE" });
console.log(empty.status, empty.body, await empty.text());
// same as Node
