// node:events.
import { withErrorCode } from "../bytes.js";
import { inspect } from "../inspect.js";

/** @typedef {string | symbol} Name */
/** @typedef {Function & { listener?: Function }} Listener A one-time wrapper keeps the original as `listener`. */

/**
 * Created on first use, since older packages copy the methods and never call the constructor.
 * @type {WeakMap<object, Map<Name, Listener[]>>}
 */
const listenerTables = new WeakMap();
/** @type {WeakMap<object, number>} */
const limits = new WeakMap();

/** @param {object} emitter */
function getListenerTable(emitter) {
  const table = listenerTables.get(emitter) ?? new Map();
  listenerTables.set(emitter, table);
  return /** @type {Map<Name, Listener[]>} */ (table);
}

/** @param {any} emitter @param {Name} name @param {Listener} listener @param {{ first?: boolean, once?: boolean }} options */
function addListener(emitter, name, listener, { first, once }) {
  if (typeof listener !== "function")
    throw withErrorCode(new TypeError('The "listener" argument must be of type function'), "ERR_INVALID_ARG_TYPE");
  const table = getListenerTable(emitter);
  if (table.has("newListener")) emitter.emit("newListener", name, listener);
  const oneTime = (/** @type {unknown[]} */ ...values) => {
    emitter.removeListener(name, oneTime);
    return listener.apply(emitter, values);
  };
  const added = once ? Object.assign(oneTime, { listener }) : listener;
  const others = table.get(name) ?? [];
  table.set(name, first ? [added, ...others] : [...others, added]);
  return emitter;
}

/** A plain function, so that `EventEmitter.call(this)` works. */
function EventEmitter() {}

const methods = {
  /** @param {Name} name @param {Listener} listener */
  on(name, listener) {
    return addListener(this, name, listener, {});
  },
  /** @param {Name} name @param {Listener} listener */
  once(name, listener) {
    return addListener(this, name, listener, { once: true });
  },
  /** @param {Name} name @param {Listener} listener */
  prependListener(name, listener) {
    return addListener(this, name, listener, { first: true });
  },
  /** @param {Name} name @param {Listener} listener */
  prependOnceListener(name, listener) {
    return addListener(this, name, listener, { first: true, once: true });
  },
  /** @param {Name} name @param {Listener} listener */
  removeListener(name, listener) {
    const listeners = this.rawListeners(name);
    const index = listeners.findLastIndex((other) => other === listener || other.listener === listener);
    if (index < 0) return this;
    if (listeners.length === 1) getListenerTable(this).delete(name);
    else getListenerTable(this).set(name, listeners.toSpliced(index, 1));
    if (getListenerTable(this).has("removeListener")) this.emit("removeListener", name, listener.listener ?? listener);
    return this;
  },
  /** @param {Name} [name] */
  removeAllListeners(name) {
    if (name === undefined) getListenerTable(this).clear();
    else getListenerTable(this).delete(name);
    return this;
  },
  /** @param {Name} name @param {unknown[]} values */
  emit(name, ...values) {
    const listeners = getListenerTable(this).get(name);
    if (!listeners && name === "error") {
      throw values[0] instanceof Error
        ? values[0]
        : withErrorCode(new Error(`Unhandled error. (${inspect(values[0])})`), "ERR_UNHANDLED_ERROR");
    }
    for (const listener of listeners ?? []) listener.apply(this, values);
    return listeners !== undefined;
  },
  /** @param {Name} name */
  rawListeners(name) {
    return [...(getListenerTable(this).get(name) ?? [])];
  },
  /** @param {Name} name */
  listeners(name) {
    return this.rawListeners(name).map((listener) => listener.listener ?? listener);
  },
  /** @param {Name} name */
  listenerCount(name) {
    return this.rawListeners(name).length;
  },
  eventNames() {
    return [...getListenerTable(this).keys()];
  },
  /** @param {number} limit */
  setMaxListeners(limit) {
    limits.set(this, limit);
    return this;
  },
  getMaxListeners() {
    return limits.get(this) ?? 10;
  },
};

/** The arguments of each `name` event, until an `error` event or the signal. @param {any} emitter @param {Name} name @param {{ signal?: any }} options */
function on(emitter, name, { signal } = {}) {
  /** @type {(() => unknown[])[]} */
  const queue = [];
  let wake = () => {};
  const push = (/** @type {() => unknown[]} */ item) =>
    (queue.push(item), wake());
  const receive = (/** @type {unknown[]} */ ...values) => push(() => values);
  const fail = (/** @type {unknown} */ error) =>
    push(() => {
      throw error;
    });
  const [listen, stop] = emitter.on ? ["on", "off"] : ["addEventListener", "removeEventListener"];
  signal?.throwIfAborted();
  signal?.addEventListener("abort", () => fail(signal.reason));
  emitter[listen](name, receive);
  if (name !== "error") emitter.on?.("error", fail);
  return (async function* () {
    try {
      for (;;) {
        const next = queue.shift();
        if (next) yield next();
        else await new Promise((resolve) => (wake = () => resolve(undefined)));
      }
    } finally {
      emitter[stop](name, receive);
      emitter.off?.("error", fail);
    }
  })();
}

/** @param {unknown} emitter @param {Name} name @param {object} [options] */
async function once(emitter, name, options) {
  for await (const values of on(emitter, name, options)) return values;
}

Object.assign(EventEmitter.prototype, methods, { addListener: methods.on, off: methods.removeListener });

export default Object.assign(EventEmitter, { EventEmitter, on, once, defaultMaxListeners: 10 });
