console.error("went wrong:", { status: 500 });
console.warn("careful");
console.assert(1 > 2, "math is %s", "broken");
console.assert(true, "unseen");
// contains: went wrong: { status: 500 }
// contains: careful
// contains: Assertion failed: math is broken
// lacks: unseen
