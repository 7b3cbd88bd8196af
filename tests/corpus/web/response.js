const response = Response.json({ ok: 1 }, { status: 201 });
const copy = response.clone();
console.log(response.status, response.ok, response.headers.get("content-type"), await response.json(), response.bodyUsed);
console.log(await copy.text(), copy.status, new Response(null).body);
await response.text().catch((e) => console.log(e.name, e.message));
// same as Node
