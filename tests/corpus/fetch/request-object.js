const request = new Request(`${process.env.SITE}/echo`, { method: "PUT", body: new URLSearchParams({ a: "1 2" }) });
console.log(await (await fetch(request)).json(), request.bodyUsed);
// same as Node
