const now = new Date("2024-06-01T20:15:00Z");
const there = new Date(now.toLocaleString("en-US", { timeZone: "Asia/Tokyo" }));
console.log(there.getDate(), there.getHours(), (there - now) / 3_600_000);
// same as Node
