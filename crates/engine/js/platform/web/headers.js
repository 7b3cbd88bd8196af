// Headers.
import { defineClassTag } from "../inspect.js";
import { toPairs } from "./entry-list.js";

export const HTTP_TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

/** @param {unknown} name */
function validateName(name) {
  if (!HTTP_TOKEN.test(`${name}`)) throw new TypeError(`"${name}" is an invalid header name.`);
  return `${name}`.toLowerCase();
}

/** @param {unknown} name @param {unknown} value */
function validateValue(name, value) {
  const text = `${value}`.replace(/^[\t\n\r ]+|[\t\n\r ]+$/g, "");
  if (/[\r\n\u0100-\uffff]/.test(text) || text.includes("\0")) {
    throw new TypeError(
      `The value of header "${name}" has a line break or a character beyond Latin-1. Encode it first.`,
    );
  }
  return text;
}

export class Headers {
  /** @type {Map<string, string[]>} */
  #values = new Map();

  /** @param {unknown} [init] */
  constructor(init) {
    if (init !== undefined && init !== null) for (const [name, value] of toPairs(init)) this.append(name, value);
  }

  /** The relay has already checked these, and a server's odd value must not fail the response. @param {[string, string][]} pairs */
  static received(pairs) {
    const headers = new Headers();
    for (const [name, value] of pairs) headers.#add(name.toLowerCase(), value);
    return headers;
  }

  /** @param {string} key @param {string} value */
  #add(key, value) {
    this.#values.set(key, [...(this.#values.get(key) ?? []), value]);
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    this.#add(validateName(name), validateValue(name, value));
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    this.#values.set(validateName(name), [validateValue(name, value)]);
  }

  /** @param {string} name */
  get(name) {
    const key = validateName(name);
    return this.#values.get(key)?.join(key === "cookie" ? "; " : ", ") ?? null;
  }

  /** @param {string} name */
  has(name) {
    return this.#values.has(validateName(name));
  }

  /** @param {string} name */
  delete(name) {
    this.#values.delete(validateName(name));
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  /** @returns {Generator<[string, string], undefined>} */
  *entries() {
    for (const name of [...this.#values.keys()].toSorted()) {
      for (const value of name === "set-cookie" ? this.getSetCookie() : [this.get(name)])
        if (value !== null) yield [name, value];
    }
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  /** @param {(value: string, name: string, headers: this) => void} visit @param {unknown} [thisArg] */
  forEach(visit, thisArg) {
    for (const [name, value] of this) visit.call(thisArg, value, name, this);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

defineClassTag(Headers, (headers) => Object.fromEntries(headers.keys().map((name) => [name, headers.get(name)])));
