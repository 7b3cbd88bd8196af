// Finds the moment at which a script has no more jobs. A browser has no call that runs them.
import { browser } from "./browser.js";

const channel = new browser.MessageChannel();
/** Resolves when the browser reports it as unhandled. @type {{promise: Promise<void>, resolve(): void} | undefined} */
let sentinel;

/** A task starts only once the microtask queue is empty. @returns {Promise<void>} */
export const waitForNextTask = () =>
  new Promise((resolve) => {
    // oxlint-disable-next-line prefer-add-event-listener -- `browser.js` has removed that method.
    channel.port1.onmessage = () => resolve();
    channel.port2.postMessage(0, []);
  });

/** A browser reports rejections in order, in tasks of their own. @returns {Promise<void>} */
export const waitForRejectionReports = () =>
  new Promise((resolve) => (sentinel = { promise: Promise.reject(), resolve }));

/**
 * @param {(promise: unknown, reason: unknown, isHandled: boolean) => void} track
 */
export function trackRejections(track) {
  browser.addEventListener("unhandledrejection", (/** @type {any} */ event) => {
    event.preventDefault();
    if (event.promise === sentinel?.promise) sentinel?.resolve();
    else track(event.promise, event.reason, false);
  });
  browser.addEventListener("rejectionhandled", (/** @type {any} */ event) => track(event.promise, undefined, true));
}
