const res = await fetch(`${process.env.SITE}/echo?q=1`, { headers: { "X-Key": "abc" } });
console.log(res.ok, res.status, res.statusText, res.headers.get("x-page"), await res.json());
// same as Node
