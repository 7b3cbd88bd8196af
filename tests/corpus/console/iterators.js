const counts = new Map([["a", 1], ["b", 2]]);
const keys = counts.keys();
console.log(keys, counts.values(), counts.entries(), new Set([1]).values());
console.log([...keys], [1].values(), (function* () {})());
// same as Node
