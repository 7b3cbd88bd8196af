const rows = [{ name: "api", stars: 1200, topics: ["a", "b"] }, { name: "日本語", stars: 7, owner: { id: 1 } }];
console.table(rows);
console.table(rows, ["name"]);
// same as Node
