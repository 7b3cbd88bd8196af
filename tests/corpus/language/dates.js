const date = new Date("2024-01-31T10:00:00+02:00");
date.setUTCMonth(1);
console.log(date.toISOString(), date.toUTCString(), date.toDateString(), date.getDay(), date.getTimezoneOffset(), JSON.stringify({ date }));
console.log(["2024-03-05", "2024-03-05 14:30:00", "March 5, 2024", "Tue, 05 Mar 2024 14:30:00 GMT", "3/5/2024", "2024-03-05T14:30:00.123456Z", "nope"].map(Date.parse));
console.log(`${date}`, date.toTimeString(), new Date(String(date)).getTime(), `${new Date(NaN)}`);
// same as Node
