for (const timeZone of ["America/New_York", "Europe/London", "Europe/Istanbul", "America/Cancun"]) {
  const format = new Intl.DateTimeFormat("en-US", { timeZone, era: "short", year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", timeZoneName: "long" });
  console.log([1965, 1990, 2012, 2020].map((year) => format.format(Date.UTC(year, 6, 1))).join(" | "));
}
// same as Node
