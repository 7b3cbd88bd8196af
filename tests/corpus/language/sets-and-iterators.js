const [a, b] = [new Set([1, 2, 3]), new Set([2, 3, 4])];
console.log(a.union(b), a.intersection(b), a.difference(b), a.isSubsetOf(b));
function* naturals() { for (let n = 1; ; n++) yield n; }
console.log(naturals().filter((n) => n % 2).map((n) => n * n).take(4).toArray());
// same as Node
