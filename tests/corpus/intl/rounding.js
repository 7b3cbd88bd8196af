const show = (n, options) => new Intl.NumberFormat("en-US", options).format(n);
console.log([1.005, 2.5, 0.045, 99.999, 1e-7].map((n) => show(n, { minimumFractionDigits: 2, maximumFractionDigits: 2 })));
console.log(["ceil", "floor", "trunc", "halfEven"].map((roundingMode) => show(-2.5, { maximumFractionDigits: 0, roundingMode })));
console.log(show(7, { minimumIntegerDigits: 3 }), show(123456, { maximumSignificantDigits: 2 }), show(12345, { useGrouping: false }), show(0.00123, { notation: "scientific" }), show("1234567890123456789.5"));
// same as Node
