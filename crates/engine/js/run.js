// Decides when and how a run ends. The engine calls `handleIdle` each time the job queue is empty.

import natives from "onemcp:engine";
import { clearStringLookup, reportUncaught } from "./errors.js";
import { resolveRequest, hasPendingRequests } from "./host.js";
import { applyInvocation, process, runTicks } from "./process.js";
import { returnResult, isReturnValue } from "./result.js";
import { armTimers, fireTimer, hasAwaitedTimers } from "./timers.js";

const DEADLOCK_MESSAGE =
  "Error: the script is waiting for a promise that nothing can settle: no call, file or timer is pending. " +
  "Check that every `new Promise` calls resolve or reject.";

/** The reason of each rejected promise that has no handler yet. @type {Map<unknown, unknown>} */
const unhandledRejections = new Map();
let settled = false;
/** @type {unknown} */
let value;

/**
 * @param {() => unknown} main
 * @param {Parameters<typeof applyInvocation>} invocation
 */
export function startRun(main, ...invocation) {
  applyInvocation(...invocation);
  Promise.resolve(main()).then(acceptResult, reportUncaught);
}

/** @param {unknown} result */
function acceptResult(result) {
  // Models often return a function and expect it to be called. A class cannot be called.
  if (typeof result === "function" && Object.getOwnPropertyDescriptor(result, "prototype")?.writable !== false) {
    new Promise((resolve) => resolve(result())).then(acceptResult, reportUncaught);
  } else {
    value = result;
    settled = true;
  }
}

/**
 * @param {number} id
 * @param {unknown} payload
 */
export function deliverAnswer(id, payload) {
  clearStringLookup();
  if (fireTimer(id)) runTicks();
  else resolveRequest(id, payload);
}

/**
 * @param {unknown} promise
 * @param {unknown} reason
 * @param {boolean} handled
 */
export function trackRejection(promise, reason, handled) {
  if (handled) unhandledRejections.delete(promise);
  else unhandledRejections.set(promise, reason);
}

/** Returns true if it may have queued more jobs. */
export function handleIdle() {
  if (runTicks()) return true;
  // While a call is in flight the script may yet await a promise that has already failed.
  if (!hasPendingRequests()) {
    if (unhandledRejections.size > 0) {
      reportUncaught(unhandledRejections.values().next().value);
      return false;
    }
    if (settled && !hasAwaitedTimers(isReturnValue(value))) return finishRun();
  }
  if (!armTimers() && !hasPendingRequests()) natives.threw(DEADLOCK_MESSAGE, "");
  return false;
}

function finishRun() {
  if (process.exitCode) process.exit();
  const nestedPromises = returnResult(value);
  if (!nestedPromises) return false;
  settled = false;
  nestedPromises.then(() => (settled = true), reportUncaught);
  return true;
}
