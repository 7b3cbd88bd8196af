return new Date(0).toLocaleString("en-US", { timeZone: "Pacific Time" });
// fails: Invalid time zone specified: Pacific Time
