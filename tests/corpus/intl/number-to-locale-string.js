console.log((1234567.891).toLocaleString("en-US"));
console.log((1234567.891).toLocaleString(), (-0.00001).toLocaleString(), (1e21).toLocaleString(), 12345678901234567890n.toLocaleString(), NaN.toLocaleString());
console.log([1000, 2000.5].toLocaleString("de-DE"));
// same as Node
