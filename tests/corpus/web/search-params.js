const params = new URLSearchParams("?b=2&a=1&a=x+y&empty&bad=%zz%C3");
console.log(params.get("a"), params.getAll("a"), params.get("none"), params.has("empty"), params.size);
params.sort();
console.log(params.toString(), Object.fromEntries(params));
console.log(new URLSearchParams({ q: "a&b=c", n: 1, tags: ["x", "y"], s: "~!*'()" }).toString());
console.log(new URLSearchParams([["k", "v"]]));
// same as Node
