import qs from "node:querystring";
console.log(qs.parse("a=1&a=2&b=x+y&c&d=%E2%82%AC=1"), qs.stringify({ a: [1, 2], b: "x y", c: null }));
// same as Node
