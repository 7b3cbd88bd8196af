const date = new Date("2024-09-01T00:05:09.042Z");
for (const locale of ["en-US", "en-GB", "de-DE", "fr-FR", "ja-JP"]) {
  for (const options of [
    { weekday: "long", year: "numeric", month: "long", day: "numeric" },
    { month: "short", day: "numeric" },
    { month: "long", year: "numeric" },
    { weekday: "short" },
    { year: "2-digit", month: "2-digit", day: "2-digit" },
    { hour: "2-digit", minute: "2-digit", hour12: false },
    { hour: "numeric", hour12: true },
    { weekday: "short", hour: "numeric", minute: "2-digit" },
    { month: "long", day: "numeric", hour: "numeric", minute: "2-digit" },
    { minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 },
  ]) console.log(date.toLocaleString(locale, options));
}
console.log(date.toLocaleString("default", { month: "long" }));
// same as Node
