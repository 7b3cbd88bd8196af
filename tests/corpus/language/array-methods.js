const orders = [{ id: 1, total: 30, tags: ["a"] }, { id: 2, total: 10, tags: ["b", "a"] }, { id: 3, total: 30, tags: [] }];
console.log(orders.toSorted((a, b) => b.total - a.total).map((o) => o.id), orders.findLast((o) => o.total === 30).id, orders.at(-1).id);
console.log([...new Set(orders.flatMap((o) => o.tags))], [1, 2, 3].with(1, 9), [[1, [2]], 3].flat(Infinity), [10, 9, 1].sort());
// same as Node
