/**
 * A priority queue: a binary heap.
 * @template T
 */
export class PriorityQueue {
  /** @type {T[]} */
  #items = [];
  #compare;

  /** @param {(a: T, b: T) => number} compare */
  constructor(compare) {
    this.#compare = compare;
  }

  /** @returns {T | undefined} */
  peek() {
    return this.#items[0];
  }

  /** @param {T} item */
  push(item) {
    const items = this.#items;
    let index = items.length;
    while (index > 0 && this.#compare(item, items[(index - 1) >> 1]) < 0) {
      items[index] = items[(index - 1) >> 1];
      index = (index - 1) >> 1;
    }
    items[index] = item;
  }

  /** Removes the first item. */
  shift() {
    const items = this.#items;
    const item = items.pop();
    if (item === undefined || items.length === 0) return;
    let index = 0;
    for (let child = 1; child < items.length; child = index * 2 + 1) {
      if (child + 1 < items.length && this.#compare(items[child + 1], items[child]) < 0) child++;
      if (this.#compare(items[child], item) >= 0) break;
      items[index] = items[child];
      index = child;
    }
    items[index] = item;
  }
}
