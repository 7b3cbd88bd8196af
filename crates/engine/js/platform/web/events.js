// Event, EventTarget, AbortController and AbortSignal.
import { reportUncaught } from "../../host.js";
import { setTimeout } from "../../timers.js";
import { defineClassTag } from "../inspect.js";

/** @typedef {{ callback: any, capture: boolean, once: boolean }} Listener */

/** @type {WeakSet<Event>} */
const stopped = new WeakSet();

/** @param {any} options */
const isCapture = (options) => Boolean(typeof options === "object" ? options?.capture : options);

export class Event {
  /** @type {EventTarget | null} */
  target = null;
  /** @type {EventTarget | null} */
  currentTarget = null;
  defaultPrevented = false;
  timeStamp = Date.now();

  /** @param {string} type @param {{ bubbles?: boolean, cancelable?: boolean }} [options] */
  constructor(type, options) {
    this.type = `${type}`;
    this.bubbles = Boolean(options?.bubbles);
    this.cancelable = Boolean(options?.cancelable);
  }

  preventDefault() {
    this.defaultPrevented = this.cancelable;
  }

  // Targets have no parents here, so there is no propagation to stop.
  stopPropagation() {}

  stopImmediatePropagation() {
    stopped.add(this);
  }
}

export class CustomEvent extends Event {
  /** @param {string} type @param {{ detail?: unknown, cancelable?: boolean }} [options] */
  constructor(type, options) {
    super(type, options);
    this.detail = options?.detail ?? null;
  }
}

export class EventTarget {
  /** @type {Map<string, Listener[]>} */
  #listeners = new Map();

  /** @param {string} type @param {unknown} callback @param {any} [options] */
  addEventListener(type, callback, options) {
    const listeners = this.#listeners.get(type) ?? [];
    const capture = isCapture(options);
    if (
      !callback ||
      options?.signal?.aborted ||
      listeners.some((other) => other.callback === callback && other.capture === capture)
    )
      return;
    listeners.push({ callback, capture, once: Boolean(options?.once) });
    this.#listeners.set(type, listeners);
    options?.signal?.addEventListener("abort", () => this.removeEventListener(type, callback, options));
  }

  /** @param {string} type @param {unknown} callback @param {any} [options] */
  removeEventListener(type, callback, options) {
    const listeners = this.#listeners.get(type) ?? [];
    const index = listeners.findIndex((other) => other.callback === callback && other.capture === isCapture(options));
    if (index >= 0) listeners.splice(index, 1);
  }

  /** @param {Event} event */
  dispatchEvent(event) {
    if (!(event instanceof Event)) throw new TypeError("dispatchEvent takes an Event");
    event.target = event.currentTarget = this;
    const listeners = this.#listeners.get(event.type) ?? [];
    for (const listener of listeners.slice()) {
      if (stopped.has(event) || !listeners.includes(listener)) continue;
      const { callback, once } = listener;
      if (once) this.removeEventListener(event.type, callback, listener);
      try {
        if (typeof callback === "function") callback.call(this, event);
        else callback.handleEvent(event);
      } catch (error) {
        reportUncaught(error);
      }
    }
    stopped.delete(event);
    event.currentTarget = null;
    return !event.defaultPrevented;
  }
}

/** @type {(signal: AbortSignal, reason: unknown) => AbortSignal} */
let abort;

export class AbortSignal extends EventTarget {
  #aborted = false;
  /** @type {unknown} */
  #reason;
  /** @type {Function | null} */
  onabort = null;

  constructor() {
    super();
    this.addEventListener("abort", (/** @type {Event} */ event) => this.onabort?.(event));
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }

  /** @param {unknown} [reason] */
  static abort(reason) {
    return abort(new AbortSignal(), reason);
  }

  /** @param {number} ms */
  static timeout(ms) {
    const signal = new AbortSignal();
    setTimeout(
      () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError")),
      ms,
    ).unref();
    return signal;
  }

  /** @param {Iterable<AbortSignal>} sources */
  static any(sources) {
    const signal = new AbortSignal();
    for (const source of sources) {
      if (source.aborted) return abort(signal, source.reason);
      source.addEventListener("abort", () => abort(signal, source.reason), { signal });
    }
    return signal;
  }

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.#aborted) return signal;
      signal.#aborted = true;
      signal.#reason = reason;
      signal.dispatchEvent(new Event("abort"));
      return signal;
    };
  }
}

export class AbortController {
  signal = new AbortSignal();

  /** @param {unknown} [reason] */
  abort(reason) {
    abort(this.signal, reason);
  }
}

defineClassTag(Event);
defineClassTag(CustomEvent);
defineClassTag(EventTarget);
defineClassTag(AbortController);
defineClassTag(AbortSignal, ["aborted"]);
