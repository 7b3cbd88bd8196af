for (const locale of ["en", "de", "fr", "ja"]) {
  const auto = new Intl.RelativeTimeFormat(locale, { numeric: "auto" });
  const short = new Intl.RelativeTimeFormat(locale, { style: "short" });
  console.log(auto.format(-1, "day"), "|", auto.format(3, "hours"), "|", auto.format(0, "year"), "|", short.format(-1500, "minute"), "|", short.format(1, "month"));
}
// same as Node
