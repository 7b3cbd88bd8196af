const cities = ["New York", "Chicago"];
const rows = [];
for (const location of cities) rows.push({ location, ...(await everything.getStructuredContent({ location })) });
await write("/out/weather.csv", rows.map((r) => `${r.location},${r.temperature}`).join("\n"));
return (await read("/out/weather.csv")).split("\n").map((line) => line.split(",")[0]);
// expect: ["New York","Chicago"]
