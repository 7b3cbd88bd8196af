const local = (time) => new Date(time).toLocaleString("sv-SE", { timeZone: "America/New_York" });
console.log(["2024-03-10T06:59:59Z", "2024-03-10T07:00:00Z", "2024-11-03T05:59:59Z", "2024-11-03T06:00:00Z", "1975-02-23T08:00:00Z", "2090-07-01T00:00:00Z"].map(local));
// same as Node
