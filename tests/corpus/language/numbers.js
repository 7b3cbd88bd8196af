console.log(0.1 + 0.2, (1.005).toFixed(2), (1234.5678).toPrecision(6), (255).toString(16), 1e21, 1e-7, parseFloat("3.5kg"), 2n ** 70n);
console.log(Math.round(-2.5), Math.hypot(3, 4), Math.log10(1000), Number("1,000"), Number.MAX_SAFE_INTEGER + 2);
// same as Node
