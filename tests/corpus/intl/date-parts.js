const format = new Intl.DateTimeFormat("en-US", { timeZone: "Asia/Tokyo", year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const parts = format.formatToParts(new Date("2024-12-31T15:00:00Z"));
console.log(Object.fromEntries(parts.map(({ type, value }) => [type, value])));
// same as Node
