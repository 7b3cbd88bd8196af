return Array.from({ length: 5000 }, (_, id) => ({ id, name: `row ${id}` }));
// contains: "row 0"
// lacks: "row 4999"
