const words = ["zebra", "äpple", "ñu", "nube", "oso", "Öl", "张", "阿", "李", "あ", "カ"];
for (const locale of ["en-US", "de-DE", "sv-SE", "es-ES", "zh-CN", "ja-JP"]) console.log(words.toSorted(new Intl.Collator(locale).compare).join(" "));
console.log(["a", "A", "b", "B"].sort(Intl.Collator("en", { caseFirst: "upper" }).compare));
// same as Node
