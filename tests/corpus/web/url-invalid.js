console.log(URL.canParse("nope"), URL.canParse("/a", "http://h"), URL.parse("::"));
try { new URL("example.com/path"); } catch (e) { console.log(e.name, e.message, e.code); }
console.log(new URL("http://münchen.example/ü").href, new URL("mailto:a@example.com").pathname, new URL("http://0x7f.1").host);
// same as Node
