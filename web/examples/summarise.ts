// An agent sends a script like this one. Large data stays in the
// sandbox, and the model reads only what is printed and returned.
type Order = { region: string; total: number };

const regions = ["north", "south", "east", "west"];
const orders: Order[] = Array.from({ length: 20_000 }, (_, i) => ({
  region: regions[i % 4],
  total: (i * 37) % 500,
}));
await write("/out/orders.json", JSON.stringify(orders));
console.log(`Saved ${orders.length.toLocaleString()} orders.`);

const totals: Record<string, number> = {};
for (const { region, total } of orders) {
  totals[region] = (totals[region] ?? 0) + total;
}
return totals;
