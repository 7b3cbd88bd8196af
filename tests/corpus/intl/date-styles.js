const date = new Date("2024-12-25T18:30:00Z");
for (const locale of ["en-US", "en-GB", "de-DE", "es-ES", "pt-BR", "sv-SE", "zh-CN"]) {
  for (const style of ["full", "long", "medium", "short"]) {
    console.log(new Intl.DateTimeFormat(locale, { dateStyle: style, timeStyle: style, timeZone: "Europe/Berlin" }).format(date));
  }
}
// same as Node
