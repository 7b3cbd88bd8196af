return { failure: new TypeError("not a number") };
// contains: TypeError
// contains: not a number
