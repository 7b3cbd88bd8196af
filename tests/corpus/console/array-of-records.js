const rows = Array.from({ length: 8 }, (_, i) => ({ id: i, name: `user-${i}`, active: i % 2 === 0 }));
console.log(rows);
console.log({ total: rows.length, first: rows.slice(0, 2) });
console.log(Object.entries(rows[0]));
// same as Node
