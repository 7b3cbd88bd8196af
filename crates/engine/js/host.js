// The primitives under the script API: output, randomness and asynchronous requests to the host.

import natives from "onemcp:engine";
import { captureCallSite, createScriptError } from "./errors.js";
import { defineMembers } from "./members.js";

export { reportUncaught } from "./errors.js";
export { defineBuiltIn } from "./modules.js";

export const { print, randomBytes } = natives;

/**
 * @typedef {object} Signal The part of `AbortSignal` that is used here.
 * @property {boolean} aborted
 * @property {unknown} reason
 * @property {(type: "abort", listener: () => void) => void} addEventListener
 * @property {(type: "abort", listener: () => void) => void} removeEventListener
 *
 * @typedef {object} PendingRequest
 * @property {(value: any) => void} resolve
 * @property {(reason: unknown) => void} reject
 * @property {Error} callSite The stack at the time of the request.
 * @property {(() => void) | undefined} release
 */

/** @type {Map<number, PendingRequest>} */
const pendingRequests = new Map();

/** Returns true if any tool call, fetch or file request is pending. */
export const hasPendingRequests = () => pendingRequests.size > 0;

/**
 * Sends a request and returns a promise of its answer.
 * @param {() => number} send
 * @param {Signal | null} [signal]
 * @returns {Promise<any>}
 */
export function sendRequest(send, signal) {
  const callSite = captureCallSite();
  return new Promise((resolve, reject) => {
    if (signal && typeof signal.addEventListener !== "function") throw new TypeError("signal must be an AbortSignal");
    if (signal?.aborted) throw signal.reason;
    const id = send();
    let release;
    if (signal) {
      const abort = () => {
        natives.cancel(id);
        takePendingRequest(id)?.reject(signal.reason);
      };
      signal.addEventListener("abort", abort);
      release = () => signal.removeEventListener("abort", abort);
    }
    pendingRequests.set(id, { resolve, reject, callSite, release });
  });
}

/** @param {number} id */
function takePendingRequest(id) {
  const pending = pendingRequests.get(id);
  pendingRequests.delete(id);
  pending?.release?.();
  return pending;
}

/**
 * @param {number} id
 * @param {unknown} value
 */
export function resolveRequest(id, value) {
  takePendingRequest(id)?.resolve(value);
}

/**
 * @param {number} id
 * @param {string} name
 * @param {string} message
 * @param {string | undefined} code
 * @param {unknown} details
 */
export function rejectRequest(id, name, message, code, details) {
  const pending = takePendingRequest(id);
  pending?.reject(createScriptError(pending.callSite, name, message, code, details));
}

/**
 * @param {import("onemcp:engine").FetchRequest} fields
 * @param {Signal | null} [signal]
 * @returns {Promise<{status: number, statusText: string, url: string, redirected: boolean,
 *   headers: [string, string][], body: Uint8Array<ArrayBuffer>}>}
 */
export const hostFetch = (fields, signal) => sendRequest(() => natives.fetch(fields), signal);

/** @param {Record<string, unknown>} values */
export const defineGlobals = (values) => defineMembers(globalThis, values);
