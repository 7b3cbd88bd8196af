const usd = (n, options) => n.toLocaleString("en-US", { style: "currency", currency: "USD", ...options });
console.log(usd(1999.5, { maximumFractionDigits: 0 }), usd(-5, { currencySign: "accounting" }), usd(5, { currencyDisplay: "code" }));
console.log(usd(1, { currencyDisplay: "name" }), usd(1250000, { notation: "compact" }), usd(3, { signDisplay: "always" }), usd(0.000123, { maximumSignificantDigits: 2 }));
try { usd(1, { currency: undefined }); } catch (e) { console.log(e.name, e.message); }
// same as Node
