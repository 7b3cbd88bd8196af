const request = new Request("https://example.com/a?b", { method: "post", body: new URLSearchParams({ a: "1 2" }) });
const copy = new Request(request.clone(), { headers: { "x-key": "k" } });
console.log(request.method, request.url, request.headers.get("content-type"), [...(await request.formData())]);
console.log(await copy.text(), [...copy.headers]);
try { new Request("https://example.com", { body: "x" }); } catch (e) { console.log(e.message); }
// same as Node
