const error = Object.assign(new TypeError("bad input", { cause: new Error("root") }), { code: "E_BAD" });
console.log(error);
console.log({ failed: new RangeError("too far") });
// contains: TypeError: bad input
// contains: code: 'E_BAD'
// contains: [cause]: Error: root
// contains: failed: RangeError: too far
