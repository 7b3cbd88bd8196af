// The timer globals, `node:timers` and `node:timers/promises`.

import { defineBuiltIn, defineGlobals } from "./host.js";
import { clearTimeout, setImmediate, setInterval, setTimeout } from "./timers.js";

/** @typedef {{signal?: import("./host.js").Signal, ref?: boolean}} Options */

/**
 * @param {(callback: () => void) => import("./timers.js").Timeout} schedule
 * @param {unknown} value
 * @param {Options} options
 */
function waitForTimer(schedule, value, { signal, ref = true } = {}) {
  return new Promise((resolve, reject) => {
    const abort = () => {
      timer.close();
      const error = new Error("The operation was aborted", { cause: signal?.reason });
      reject(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
    };
    const timer = schedule(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    if (!ref) timer.unref();
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort);
  });
}

const promises = {
  /** @type {(delay?: number, value?: unknown, options?: Options) => Promise<unknown>} */
  setTimeout: (delay, value, options) => waitForTimer((callback) => setTimeout(callback, delay), value, options),
  /** @type {(value?: unknown, options?: Options) => Promise<unknown>} */
  setImmediate: (value, options) => waitForTimer(setImmediate, value, options),
  /** @type {(delay?: number, value?: unknown, options?: Options) => AsyncGenerator<unknown>} */
  async *setInterval(delay, value, options) {
    for (;;) yield promises.setTimeout(delay, value, options);
  },
  scheduler: {
    /** @type {(delay?: number, options?: Options) => Promise<unknown>} */
    wait: (delay, options) => waitForTimer((callback) => setTimeout(callback, delay), undefined, options),
    yield: () => waitForTimer(setImmediate, undefined),
  },
};

const promisified = Symbol.for("nodejs.util.promisify.custom");
Object.defineProperty(setTimeout, promisified, { value: promises.setTimeout });
Object.defineProperty(setImmediate, promisified, { value: promises.setImmediate });

const timers = {
  setTimeout,
  setInterval,
  setImmediate,
  clearTimeout,
  clearInterval: clearTimeout,
  clearImmediate: clearTimeout,
};
defineGlobals(timers);
defineBuiltIn("timers", { ...timers, promises });
defineBuiltIn("timers/promises", promises);
