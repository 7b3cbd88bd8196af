for (const locale of ["en-US", "en-GB", "en-CA", "en-IN", "de-DE", "fr-FR", "es-ES", "nl-NL", "pt-BR", "sv-SE", "ja-JP", "zh-CN"]) {
  console.log(locale, ["USD", "EUR", "JPY", "INR", "CHF", "KWD"].map((currency) => new Intl.NumberFormat(locale, { style: "currency", currency }).format(-1234567.895)).join(" | "));
}
// same as Node
