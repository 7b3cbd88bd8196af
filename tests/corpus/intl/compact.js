for (const locale of ["en-US", "en-IN", "de-DE", "fr-FR", "es-ES", "pt-BR", "ja-JP", "zh-CN"]) {
  for (const compactDisplay of ["short", "long"]) {
    const { format } = new Intl.NumberFormat(locale, { notation: "compact", compactDisplay });
    console.log([999, 1000, 1234, 15500, 999999, 1e6, 2.5e9, 1e15].map(format).join(" | "));
  }
}
// same as Node
