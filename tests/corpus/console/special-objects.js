console.log(new Date(0), new Date(NaN), /a+/gi, [new Date(86400000)], Object.create(null));
console.log([1, , , 4], new Array(5), Object.assign([1], { extra: true }), new Number(1), new String("ab"));
console.log({ get a() { return 1; }, set b(v) {}, get c() { return 1; }, set c(v) {} });
console.log("a-b".match(/(?<first>\w)-(\w)/), new Proxy({ a: 1 }, {}));
// same as Node
// on the native engine: \] \{ a: 1 \}$
