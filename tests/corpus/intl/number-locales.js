for (const locale of ["en-US", "en-GB", "en-CA", "en-AU", "en-IN", "de-DE", "fr-FR", "es-ES", "es-MX", "it-IT", "nl-NL", "pt-BR", "sv-SE", "ja-JP", "ko-KR", "zh-CN", "de", "en"]) {
  console.log(locale, [1234, -12345678.9].map((n) => n.toLocaleString(locale)), (0.256).toLocaleString(locale, { style: "percent", minimumFractionDigits: 1 }));
}
// same as Node
