const original = { when: new Date(0), tags: new Set(["a"]), index: new Map([[1, { n: 1n }]]), bytes: Uint8Array.of(1), pattern: /x/g, list: [1, , 3] };
original.self = original;
const copy = structuredClone(original);
copy.tags.add("b");
console.log(copy, original.tags, copy.self === copy);
console.log(structuredClone(new RangeError("kept")).message, structuredClone(new (class Point { x = 1; })()));
try { structuredClone({ f() {} }); } catch (e) { console.log(e.name); }
// same as Node
