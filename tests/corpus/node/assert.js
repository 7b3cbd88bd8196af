import assert from "node:assert";
const outcome = (check) => { try { check(); return "ok"; } catch (e) { return e.code; } };
console.log([
  () => assert(1),
  () => assert.equal(1, "1"),
  () => assert.strictEqual(1, "1"),
  () => assert.deepEqual({ a: 1 }, { a: "1" }),
  () => assert.deepStrictEqual({ a: [1, new Date(0)] }, { a: [1, new Date(1)] }),
  () => assert.deepStrictEqual(new Map([[1, { a: NaN }]]), new Map([[1, { a: NaN }]])),
  () => assert.strict.equal(1, "1"),
  () => assert.throws(() => JSON.parse("{"), SyntaxError),
  () => assert.throws(() => {}),
  () => assert.match("abc", /d/),
].map(outcome));
await assert.rejects(Promise.reject(new Error("no")), { message: "no" });
try { assert.ok(false, "my message"); } catch (e) { console.log(e.name, e.message); }
// same as Node
