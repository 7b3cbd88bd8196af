for (const timeZone of ["America/New_York", "America/Los_Angeles", "Europe/London", "Asia/Kolkata", "Asia/Tokyo", "Australia/Sydney", "America/Sao_Paulo", "US/Pacific", "UTC", "+05:45"]) {
  for (const time of ["2024-01-15T12:00:00Z", "2024-07-15T12:00:00Z"]) {
    console.log(["short", "long", "longOffset"].map((timeZoneName) => new Date(time).toLocaleString("en-US", { timeZone, timeZoneName })).join(" | "));
  }
}
// same as Node
