class Counter {
  static #made = 0;
  #count = 0;
  constructor() { Counter.#made++; }
  static get made() { return Counter.#made; }
  add(n = 1) { this.#count += n; return this; }
  *[Symbol.iterator]() { yield this.#count; }
}
const config = { retries: 0 };
config.retries ||= 3;
config.name ??= "job";
console.log([...new Counter().add().add(2)], Counter.made, config, config.missing?.deep ?? "none");
// same as Node
