const start = Temporal.ZonedDateTime.from("2024-03-09T12:00[America/New_York]");
console.log(start.add({ days: 1 }).toString(), start.add({ hours: 24 }).toString());
console.log(Temporal.PlainDate.from("2024-01-31").add({ months: 1 }).toString());
console.log(Temporal.PlainDate.from("2023-05-06").until("2025-01-02", { largestUnit: "years" }).toString());
console.log(new Date(0).toTemporalInstant().toZonedDateTimeISO("Asia/Kolkata").toString());
console.log(Temporal.PlainDate.from("2024-02-29").toLocaleString("de-DE"), Temporal.Now.timeZoneId());
// input: {"env": {"TZ": "Europe/Berlin"}}
// expect: 2024-03-10T12:00:00-04:00[America/New_York] 2024-03-10T13:00:00-04:00[America/New_York]
// expect: 2024-02-29
// expect: P1Y7M27D
// expect: 1970-01-01T05:30:00+05:30[Asia/Kolkata]
// expect: 29.2.2024 Europe/Berlin
