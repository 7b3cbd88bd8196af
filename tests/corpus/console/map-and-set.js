console.log(new Map([["a", 1], [{ k: 1 }, new Set([1, 2])]]), new Set(), new Map(), new WeakMap());
console.log(new Set(Array.from({ length: 30 }, (_, i) => `tag-${i}`)));
console.log(Map.groupBy([1, 2, 3, 4], (n) => (n % 2 ? "odd" : "even")));
console.log(Object.groupBy([1, 2, 3], (n) => (n % 2 ? "odd" : "even")));
// same as Node
