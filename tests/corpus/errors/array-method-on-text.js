const rows = "Error: no such table: orders";
rows.map((row) => row.id);
// fails: rows.map is not a function. map was called on a string, which starts: "Error: no such table: orders"
