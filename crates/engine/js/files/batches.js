// Iterates over the items of batches. A generator's `yield` for each item costs several promises, and this costs one.

/**
 * @template Item
 * @param {AsyncGenerator<Item[], void>} batches
 * @returns {AsyncIterableIterator<Item>}
 */
export function flattenBatches(batches) {
  /** @type {Item[]} */
  let batch = [];
  let index = 0;
  /** Calls that are made while a batch loads wait for it, in order. @type {Promise<boolean> | undefined} */
  let loading;

  /** Resolves to false at the end. */
  async function loadBatch() {
    try {
      const { value } = await batches.next();
      [batch, index] = [value ?? [], 0];
      return value !== undefined;
    } finally {
      loading = undefined;
    }
  }

  /** @returns {Promise<IteratorResult<Item>>} */
  function next() {
    if (index < batch.length) return Promise.resolve({ value: batch[index++], done: false });
    loading ??= loadBatch();
    return loading.then((hasBatch) => (hasBatch ? next() : { value: undefined, done: true }));
  }

  return {
    next,
    async return(value) {
      await batches.return();
      batch = [];
      return { value, done: true };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
