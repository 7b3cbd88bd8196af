console.log("text", 1, -0, 1e21, NaN, 10n, true, null, undefined, Symbol("id"));
console.log();
console.log(["text", -0, 10n, null, undefined, Symbol("id")]);
// same as Node
