// Timers. The engine orders them, and asks the host to wait only for the earliest.

import natives from "onemcp:engine";
import { isCalledByPackage } from "./errors.js";
import { PriorityQueue } from "./queue.js";

const MAX_DELAY = 2 ** 31 - 1;
/** Once a script has returned a value, it does not wait for longer timeouts. They usually guard a `Promise.race`. */
const LONG_TIMEOUT_MS = 1000;
const ANIMATION_FRAME_MS = 16;
const { now } = Date;

/**
 * @typedef {object} ScheduledTimer One scheduled expiry of a timer.
 * @property {Timeout} timer
 * @property {number} logicalDue The logical due time. Ordering by it keeps load from reordering timers.
 * @property {number} sequence
 * @property {number} due The due time on the real clock.
 */

/** @type {PriorityQueue<ScheduledTimer>} */
const queue = new PriorityQueue((a, b) => a.logicalDue - b.logicalDue || a.sequence - b.sequence);
/** The scheduled expiry of each active timer, by timer id. @type {Map<number, ScheduledTimer>} */
const entries = new Map();
/** The timeouts that a finished script waits for. @type {Record<"short" | "long", Set<Timeout>>} */
const awaited = { short: new Set(), long: new Set() };
/** @type {{request: number, entry: ScheduledTimer} | undefined} */
let armed;
let lastId = 0;
let lastSequence = 0;
/** The delay between the last timer's logical time and the time that it fired. */
let timerLag = 0;
/** The logical time, which excludes timer lag and is constant during a step. @type {number | undefined} */
let stepTime;

export class Timeout {
  #id = ++lastId;
  #callback;
  #delay;
  #repeats;
  #referenced = true;

  /**
   * @param {() => void} callback
   * @param {number} delay
   * @param {boolean} repeats
   */
  constructor(callback, delay, repeats) {
    this.#callback = callback;
    this.#delay = delay;
    this.#repeats = repeats;
    this.refresh();
  }

  refresh() {
    const time = now();
    stepTime ??= time - timerLag;
    const entry = {
      timer: this,
      logicalDue: stepTime + this.#delay,
      sequence: ++lastSequence,
      due: time + this.#delay,
    };
    entries.set(this.#id, entry);
    queue.push(entry);
    return this.#register();
  }

  close() {
    entries.delete(this.#id);
    return this.#register();
  }

  ref() {
    this.#referenced = true;
    return this.#register();
  }

  unref() {
    this.#referenced = false;
    return this.#register();
  }

  hasRef() {
    return this.#referenced;
  }

  [Symbol.toPrimitive]() {
    return this.#id;
  }

  #register() {
    const set = this.#delay > LONG_TIMEOUT_MS ? awaited.long : awaited.short;
    if (this.#referenced && !this.#repeats && entries.has(this.#id)) set.add(this);
    else set.delete(this);
    return this;
  }

  /** @param {Timeout} timer */
  static fire(timer) {
    if (timer.#repeats) timer.refresh();
    else timer.close();
    timer.#callback();
  }
}

/** @param {boolean} returnedValue */
export const hasAwaitedTimers = (returnedValue) => awaited.short.size > 0 || (!returnedValue && awaited.long.size > 0);

/** Ends a step by asking the host to wait for the earliest timer. Returns true if there is one. */
export function armTimers() {
  stepTime = undefined;
  let next = queue.peek();
  for (; next && entries.get(+next.timer) !== next; next = queue.peek()) queue.shift();
  if (armed?.entry !== next) {
    if (armed) natives.cancel(armed.request);
    armed = next && { request: natives.timer(Math.min(Math.max(next.due - now(), 0), MAX_DELAY)), entry: next };
  }
  return next !== undefined;
}

/**
 * Fires the earliest timer if `request` is its host request. Returns true if it was.
 * @param {number} request
 */
export function fireTimer(request) {
  if (armed?.request !== request) return false;
  const { timer, logicalDue } = armed.entry;
  armed = undefined;
  stepTime = logicalDue;
  timerLag = now() - logicalDue;
  Timeout.fire(timer);
  return true;
}

/**
 * @param {unknown} callback
 * @param {unknown[]} args
 * @param {number} delay
 */
function scheduleTimer(callback, args, delay, repeats = false) {
  if (typeof callback !== "function")
    throw new TypeError(`A timer's callback must be a function, not ${typeof callback}`);
  /** @type {Timeout} */
  const timer = new Timeout(() => callback.apply(timer, args), delay, repeats);
  return isAnimationFrame(delay) ? timer.unref() : timer;
}

/**
 * Packages such as ECharts emulate `requestAnimationFrame` with a timeout that never stops, so a finished script
 * does not wait for it.
 * @param {number} delay
 */
const isAnimationFrame = (delay) => delay === ANIMATION_FRAME_MS && isCalledByPackage();

/** @param {unknown} delay */
const normalizeDelay = (delay) => (Number(delay) >= 1 && Number(delay) <= MAX_DELAY ? Math.trunc(Number(delay)) : 1);

/** @type {(callback: (...args: any[]) => void, delay?: number, ...args: unknown[]) => Timeout} */
export const setTimeout = (callback, delay, ...args) => scheduleTimer(callback, args, normalizeDelay(delay));

/** @type {typeof setTimeout} */
export const setInterval = (callback, delay, ...args) => scheduleTimer(callback, args, normalizeDelay(delay), true);

/** @type {(callback: (...args: any[]) => void, ...args: unknown[]) => Timeout} */
export const setImmediate = (callback, ...args) => scheduleTimer(callback, args, 0);

/** @param {Timeout | number | undefined} timer */
export function clearTimeout(timer) {
  entries.get(Number(timer))?.timer.close();
}
