// node:assert.
import { inspect } from "../inspect.js";
import { isDeepEqual, isLooselyEqual } from "./equal.js";

/** @typedef {string | Error | undefined} Message */

class AssertionError extends Error {
  name = "AssertionError";
  code = "ERR_ASSERTION";

  /** @param {{ message?: string, actual?: unknown, expected?: unknown, operator?: string }} details */
  constructor({ message, ...details }) {
    super(message);
    Object.assign(this, details);
  }
}

const formatValue = (/** @type {unknown} */ value) => inspect(value, { depth: 10 });

/** @param {Message} message @param {string} defaultMessage @param {object} [details] @returns {never} */
function throwAssertionError(message, defaultMessage, details) {
  throw message instanceof Error ? message : new AssertionError({ message: message ?? defaultMessage, ...details });
}

/** @param {string} operator @param {string} relation @param {(actual: any, expected: any) => boolean} predicate @param {string} sign */
const createAssertion =
  (operator, relation, predicate, sign) =>
  /** @param {unknown} actual @param {unknown} expected @param {Message} [message] */
  (actual, expected, message) => {
    if (predicate(actual, expected)) return;
    throwAssertionError(
      message,
      `Expected values to ${relation}:\n\n${formatValue(actual)} ${sign} ${formatValue(expected)}\n`,
      {
        actual,
        expected,
        operator,
      },
    );
  };

/** @param {string} name @param {string} negatedName @param {string} relation @param {(actual: any, expected: any) => boolean} predicate */
const createAssertionPair = (name, negatedName, relation, predicate) => ({
  [name]: createAssertion(name, relation, predicate, "!=="),
  [negatedName]: createAssertion(
    negatedName,
    `not ${relation}`,
    (actual, expected) => !predicate(actual, expected),
    "===",
  ),
});

/** @param {any} error @param {any} expected A class, a test, a pattern, or properties that the error must have. */
function matchesExpected(error, expected) {
  if (expected instanceof RegExp) return expected.test(String(error));
  if (typeof expected === "function") {
    if (expected.prototype && error instanceof expected) return true;
    return expected !== Error && !(expected.prototype instanceof Error) && expected(error) === true;
  }
  const keys = [...Object.keys(expected), ...(expected instanceof Error ? ["name", "message"] : [])];
  return keys.every((key) =>
    expected[key] instanceof RegExp && typeof error?.[key] === "string"
      ? expected[key].test(error[key])
      : isDeepEqual(error?.[key], expected[key], true),
  );
}

/** @param {{ error: unknown } | undefined} caught @param {string} noun @param {any} expected @param {Message} message */
function expectFailure(caught, noun, expected, message) {
  if (typeof expected === "string") [expected, message] = [undefined, expected];
  if (!caught) throwAssertionError(message, `Missing expected ${noun}.`);
  if (expected && !matchesExpected(caught.error, expected))
    throwAssertionError(message, `Expected ${formatValue(expected)}, but got ${formatValue(caught.error)}`);
}

/** @param {() => unknown} action */
function catchError(action) {
  try {
    action();
  } catch (error) {
    return { error };
  }
}

/** @param {any} action */
const catchRejection = (action) =>
  Promise.resolve(typeof action === "function" ? action() : action).then(
    () => undefined,
    (error) => ({ error }),
  );

/** @param {{ error: unknown } | undefined} caught @param {string} noun */
const expectNoFailure = (caught, noun) =>
  caught && throwAssertionError(undefined, `Got unwanted ${noun}: ${formatValue(caught.error)}`);

/** @param {unknown} value @param {Message} [message] */
function ok(value, message) {
  if (!value)
    throwAssertionError(message, "The expression evaluated to a falsy value", {
      actual: value,
      expected: true,
      operator: "==",
    });
}

/** @type {Record<string, unknown>} */
const shared = {
  AssertionError,
  ok,
  ...createAssertionPair("strictEqual", "notStrictEqual", "be strictly equal", Object.is),
  ...createAssertionPair("deepStrictEqual", "notDeepStrictEqual", "be strictly deep-equal", (a, b) =>
    isDeepEqual(a, b, true),
  ),
  ...createAssertionPair(
    "match",
    "doesNotMatch",
    "match",
    (text, pattern) => typeof text === "string" && pattern.test(text),
  ),
  fail: (/** @type {Message} */ message) => throwAssertionError(message, "Failed"),
  ifError: (/** @type {unknown} */ value) =>
    expectNoFailure(value === undefined || value === null ? undefined : { error: value }, "exception"),
  /** @param {() => unknown} action @param {unknown} [expected] @param {Message} [message] */
  throws: (action, expected, message) => expectFailure(catchError(action), "exception", expected, message),
  /** @param {unknown} action @param {unknown} [expected] @param {Message} [message] */
  rejects: async (action, expected, message) =>
    expectFailure(await catchRejection(action), "rejection", expected, message),
  doesNotThrow: (/** @type {() => unknown} */ action) => expectNoFailure(catchError(action), "exception"),
  doesNotReject: async (/** @type {unknown} */ action) => expectNoFailure(await catchRejection(action), "rejection"),
};

const strict = Object.assign(ok.bind(undefined), shared, {
  equal: shared.strictEqual,
  notEqual: shared.notStrictEqual,
  deepEqual: shared.deepStrictEqual,
  notDeepEqual: shared.notDeepStrictEqual,
});

export default Object.assign(ok, shared, {
  ...createAssertionPair("equal", "notEqual", "be loosely equal", isLooselyEqual),
  ...createAssertionPair("deepEqual", "notDeepEqual", "be loosely deep-equal", (a, b) => isDeepEqual(a, b, false)),
  strict: Object.assign(strict, { strict }),
});
