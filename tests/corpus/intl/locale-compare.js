console.log(JSON.stringify(["B", "z", "é", "a"].sort((a, b) => a.localeCompare(b))));
console.log(["item10", "Item2", "item1", "_x", "10", "9"].sort((a, b) => a.localeCompare(b, undefined, { numeric: true })));
console.log(["base", "accent", "case", "variant"].map((sensitivity) => ["A", "á"].map((other) => "a".localeCompare(other, "en", { sensitivity }))));
// same as Node
