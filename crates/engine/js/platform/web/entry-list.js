// The ordered name-value pairs behind URLSearchParams and FormData.

/** The list's pairs. */
export const PAIRS = Symbol("pairs");
/** Turns the arguments after a name into the value to keep. */
export const TO_VALUE = Symbol("toValue");
/** Called after each change. */
export const CHANGED = Symbol("changed");

export class EntryList {
  /** @type {[string, any][]} */
  #pairs = [];

  get [PAIRS]() {
    return this.#pairs;
  }

  set [PAIRS](pairs) {
    this.#pairs = pairs;
  }

  /** @param {unknown} value @param {unknown} [_filename] @returns {any} */
  [TO_VALUE](value, _filename) {
    return `${value}`.toWellFormed();
  }

  [CHANGED]() {}

  /** @param {string} name @param {unknown} value @param {string} [filename] */
  append(name, value, filename) {
    this.#pairs.push([`${name}`.toWellFormed(), this[TO_VALUE](value, filename)]);
    this[CHANGED]();
  }

  /** @param {string} name @param {unknown} value @param {string} [filename] */
  set(name, value, filename) {
    const first = this.#pairs.find(([key]) => key === `${name}`);
    if (!first) return this.append(name, value, filename);
    first[1] = this[TO_VALUE](value, filename);
    this.#pairs = this.#pairs.filter((pair) => pair === first || pair[0] !== first[0]);
    this[CHANGED]();
  }

  /** @param {string} name @param {unknown} [value] */
  delete(name, value) {
    this.#pairs = this.#pairs.filter(
      ([key, other]) => key !== `${name}` || (value !== undefined && other !== `${value}`),
    );
    this[CHANGED]();
  }

  /** @param {string} name */
  get(name) {
    return this.#pairs.find(([key]) => key === `${name}`)?.[1] ?? null;
  }

  /** @param {string} name */
  getAll(name) {
    return this.#pairs.filter(([key]) => key === `${name}`).map(([, value]) => value);
  }

  /** @param {string} name @param {unknown} [value] */
  has(name, value) {
    return this.getAll(name).some((other) => value === undefined || other === `${value}`);
  }

  /** @param {(value: any, name: string, list: this) => void} callback @param {unknown} [thisArg] */
  forEach(callback, thisArg) {
    for (const [name, value] of this) callback.call(thisArg, value, name, this);
  }

  /** @returns {Generator<[string, any], undefined>} */
  *entries() {
    for (let index = 0; index < this.#pairs.length; index++) yield [...this.#pairs[index]];
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

/** The pairs in an iterable of pairs, or in an object. @param {any} init @returns {[string, unknown][]} */
export function toPairs(init) {
  if (typeof init[Symbol.iterator] !== "function") return Object.entries(init);
  return Array.from(init, (/** @type {any} */ item) => {
    const pair = typeof item === "object" ? [...item] : [];
    if (pair.length !== 2) throw new TypeError("Each pair must be an iterable [name, value] tuple");
    return [pair[0], pair[1]];
  });
}
