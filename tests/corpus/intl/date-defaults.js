const date = new Date("2024-03-05T14:07:09Z");
console.log(date.toLocaleString(), date.toLocaleDateString(), date.toLocaleTimeString(), new Date("nope").toLocaleDateString());
for (const locale of ["en-GB", "en-CA", "en-AU", "en-IN", "de-DE", "fr-FR", "es-ES", "es-MX", "it-IT", "nl-NL", "pt-BR", "sv-SE", "ja-JP", "ko-KR", "zh-CN"]) {
  console.log(locale, date.toLocaleString(locale), "|", date.toLocaleDateString(locale), "|", date.toLocaleTimeString(locale));
}
const { locale, timeZone } = Intl.DateTimeFormat().resolvedOptions();
console.log(locale, timeZone, new Intl.DateTimeFormat("en-GB", { timeZone: "Asia/Tokyo" }).resolvedOptions());
// same as Node
