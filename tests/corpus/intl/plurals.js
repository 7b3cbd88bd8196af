const ordinal = new Intl.PluralRules("en-US", { type: "ordinal" });
const suffix = { one: "st", two: "nd", few: "rd", other: "th" };
console.log([1, 2, 3, 4, 11, 22, 103].map((n) => n + suffix[ordinal.select(n)]).join(" "));
console.log(["en", "fr"].map((locale) => [0, 1, 1.5, 2].map((n) => new Intl.PluralRules(locale).select(n))));
// same as Node
