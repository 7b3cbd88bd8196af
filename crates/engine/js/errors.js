// Creates the errors that a script catches, and formats those that end a run.

import natives from "onemcp:engine";
import { describeValue } from "./json.js";

const MAX_CAUSES = 5;
const MAX_QUOTED_LENGTH = 200;
const HIDDEN_FRAME = /^ {4}at .*\((?:onemcp:.*|native)\)$/;

/** V8 and JavaScriptCore have none, because they give each error its own `stack`. */
const stackProperty = Object.getOwnPropertyDescriptor(Error.prototype, "stack");

/** Maps an error created for a failed request to the script's call site. @type {WeakMap<object, Error>} */
const callSites = new WeakMap();

// The engine's own frames count toward the limit, though they are hidden.
/** @type {any} */ (Error).stackTraceLimit = 16;

// In QuickJS and SpiderMonkey a stack is the frames alone. Scripts print it expecting the message first, as in V8.
if (stackProperty) {
  // oxlint-disable-next-line no-extend-native
  Object.defineProperty(Error.prototype, "stack", {
    ...stackProperty,
    get() {
      const frames = stackProperty.get?.call(callSites.get(this) ?? this);
      return typeof frames === "string" ? formatStack(this, frames) : frames;
    },
  });
} else {
  /** @type {(error: Error, frames: unknown[]) => string} */
  const prepareStackTrace = (error, frames) => formatStack(error, frames.map((frame) => `    at ${frame}`).join("\n"));
  Object.assign(Error, { prepareStackTrace });
}

const { captureStackTrace: captureFrames } = /** @type {any} */ (Error);
Object.assign(Error, {
  /**
   * @param {Error} target
   * @param {Function} [from]
   */
  captureStackTrace(target, from) {
    captureFrames(target, from);
    if (typeof target.stack === "string") target.stack = formatStack(target, target.stack);
  },
});

/** @type {(error: Error, frames: string) => string} */
const formatStack = (error, frames) => [formatHeader(error), ...getVisibleFrames(frames)].join("\n");

/** @param {string} stack */
const getVisibleFrames = (stack) =>
  natives
    .normalizeFrames(stack)
    .split("\n")
    .filter((line) => line.startsWith("    at ") && !HIDDEN_FRAME.test(line));

/** @param {Error} error */
const formatHeader = (error) => Error.prototype.toString.call(error);

/** The array method that the current step last looked up on a string, and that string. @type {[string, string] | undefined} */
let stringLookup;

// A script that takes a text result for a list fails with "not a function". These find what the text was.
for (const name of [
  "map",
  "filter",
  "forEach",
  "reduce",
  "find",
  "some",
  "every",
  "flatMap",
  "sort",
  "toSorted",
  "join",
]) {
  // oxlint-disable-next-line no-extend-native
  Object.defineProperty(String.prototype, name, {
    configurable: true,
    get() {
      stringLookup = [name, this];
      return undefined;
    },
    set(value) {
      Object.defineProperty(this, name, { value, writable: true, configurable: true });
    },
  });
}

export const clearStringLookup = () => void (stringLookup = undefined);

/** Returns true if the innermost frame outside the engine is a package's. */
export const isCalledByPackage = () => Boolean(getVisibleFrames(new Error().stack ?? "")[0]?.includes("(packages.js:"));

/** What a tool call throws when the tool reports an error. It has `server`, `tool` and `content`. */
export class ToolError extends Error {}
Object.defineProperty(ToolError.prototype, "name", { value: "ToolError", writable: true, configurable: true });

/** @type {Map<string, new (message: string) => Error>} */
const CLASSES = new Map(
  [ToolError, TypeError, RangeError, SyntaxError, ReferenceError].map((type) => [type.name, type]),
);

/** Captures the current stack, for an error that may be created later. */
export const captureCallSite = () => new Error();

/**
 * @param {Error} callSite
 * @param {string} name
 * @param {string} message
 * @param {string | undefined} code
 * @param {unknown} details
 */
export function createScriptError(callSite, name, message, code, details) {
  const error = new (CLASSES.get(name) ?? Error)(message);
  callSites.set(error, callSite);
  if (error.name !== name) Object.defineProperty(error, "name", { value: name, writable: true, configurable: true });
  if (!stackProperty) error.stack = formatStack(error, callSite.stack ?? "");
  return Object.assign(
    error,
    code === undefined ? undefined : { code },
    typeof details === "object" ? details : undefined,
  );
}

/**
 * Formats a thrown value and its causes.
 * @param {unknown} thrown
 * @returns {string}
 */
function formatThrown(thrown, depth = 0) {
  if (!(thrown instanceof Error)) return (depth === 0 ? "Uncaught " : "") + describeValue(thrown);
  const nested = thrown instanceof AggregateError ? [...thrown.errors] : [];
  if (thrown.cause !== undefined) nested.push(thrown.cause);
  const causes = nested.slice(0, MAX_CAUSES - depth).map((cause) => `\nCaused by: ${formatThrown(cause, depth + 1)}`);
  return formatHeader(thrown) + causes.join("");
}

/**
 * Ends the run with an uncaught value.
 * @param {unknown} thrown
 */
export function reportUncaught(thrown) {
  // Concatenation builds a rope without copying, so a string that keeps doubling reaches QuickJS's length limit
  // before the memory limit.
  if (thrown instanceof Error && formatHeader(thrown) === "InternalError: string too long") natives.exhausted();
  const stack = thrown instanceof Error && typeof thrown.stack === "string" ? thrown.stack : "";
  // A message may quote another stack, whose frames are not this error's.
  const frames = thrown instanceof Error ? stack.replace(formatHeader(thrown), "") : "";
  let message = formatThrown(thrown);
  if (stringLookup && new RegExp(`^TypeError: (.*\\.${stringLookup[0]} is )?not a function$`).test(message)) {
    const [name, text] = stringLookup;
    message += `. ${name} was called on a string, which starts: ${JSON.stringify(text.slice(0, MAX_QUOTED_LENGTH))}`;
  }
  natives.threw(message, getVisibleFrames(frames).join("\n"));
}
