console.table({ north: { q1: 1, q2: 2 }, south: { q1: 3 } });
console.table([[1, 2], [3, 4]]);
console.table(["a", "b"]);
console.table({ open: 3, closed: 9 });
console.table(new Map([["k", { v: 1 }]]));
console.table([]);
console.table("not tabular");
// same as Node
