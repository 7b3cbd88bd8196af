const data = { b: 1, a: [undefined, NaN], when: new Date(0), skip: undefined, nested: { secret: "x", empty: {} } };
console.log(JSON.stringify(data, (key, value) => (key === "secret" ? "***" : value), 2));
console.log(JSON.parse('{"n":"5","list":[1,2]}', (key, value) => (key === "n" ? Number(value) : value)), JSON.stringify(data, ["b"]));
try { JSON.parse("{oops}"); } catch (e) { console.log(e.name); }
// same as Node
