import util, { promisify, inspect } from "node:util";
const add = promisify((a, b, done) => (b < 0 ? done(new Error("negative")) : done(null, a + b)));
console.log(await add(1, 2), await add(1, -1).catch((e) => e.message), await promisify(setTimeout)(1, "slept"));
console.log(util.format("%s=%d", "a", 1), util.isDeepStrictEqual({ a: [new Set([{}])] }, { a: [new Set([{}])] }), util.types.isDate(new Date()));
const deep = { z: 1, a: { b: { c: { d: [1, 2, 3] } } } };
console.log(inspect(deep, { depth: null }), inspect(deep, { depth: 0, sorted: true }), inspect(deep, false, 1), inspect("s"));
console.log(inspect(deep, { compact: false, depth: 1 }), inspect([1, 2, 3], { maxArrayLength: 1 }));
// same as Node
