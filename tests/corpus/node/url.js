import url, { fileURLToPath, pathToFileURL } from "node:url";
console.log(fileURLToPath("file:///out/a%20b.txt"), pathToFileURL("/out/a b#1.txt").href, url.URL === URL);
console.log({ ...url.parse("https://u:p@example.com:81/a?x=1#h", true) }, url.parse("/a?b").pathname);
console.log(url.format({ protocol: "https", hostname: "example.com", pathname: "a", query: { q: 1 } }), url.resolve("/a/b", "c"));
// same as Node
