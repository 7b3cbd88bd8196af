// Reads a file piece by piece, and fails if it is replaced meanwhile.

import platform from "onemcp:platform";
import { readFile, requestStat, toAbsolutePath, validateCount } from "./operations.js";

const CHUNK_BYTES = 1 << 20;
/** Each request to `/local` costs several messages between the browser's processes, so it reads about this much. */
const LOCAL_BLOCK_BYTES = 4 << 20;
/** Web globals that `platform/` defines. @type {any} */
const web = globalThis;

/**
 * Yields a file's bytes as Buffers of at most `size` bytes.
 * @param {unknown} path
 * @param {import("./operations.js").Range & {size?: number}} [options]
 * @returns {AsyncGenerator<Uint8Array>}
 */
export async function* readChunks(path, { position = 0, length = Infinity, size = CHUNK_BYTES } = {}) {
  if (validateCount("size", size) === 0) throw new RangeError("size must be at least 1");
  const chunksPerBlock = toAbsolutePath(path).startsWith("/local/") ? Math.ceil(LOCAL_BLOCK_BYTES / size) : 1;
  for await (const block of readBlocks(path, position, length, size * chunksPerBlock)) {
    for (let start = 0; start < block.length; start += size)
      yield block.length <= size ? block : web.Buffer.from(block.subarray(start, start + size));
  }
}

/**
 * Yields the answer to each request of `size` bytes.
 * @param {unknown} path
 * @param {number} position
 * @param {number} length
 * @param {number} size
 * @returns {AsyncGenerator<Uint8Array>}
 */
async function* readBlocks(path, position, length, size) {
  /** @param {number} offset */
  const readBlock = (offset) =>
    readFile(path, undefined, { position: position + offset, length: Math.min(size, length - offset) });
  let block = await readBlock(0);
  if (block.length < size || length <= size) return yield* block.length > 0 ? [block] : [];
  // Every block must come from one version of the file, so the first is read again once that version is known.
  let version = await requestStat(path);
  /** The checksums of the first block and of the latest, by offset. @type {[number, number][]} */
  const checksums = [];
  let nextBlock = readBlock(0);
  for (let offset = 0; offset < length; offset += size) {
    block = await nextBlock;
    const pendingStat = requestStat(path);
    // The host reads the next block while the script works on this one.
    if (block.length === size && offset + size < length) (nextBlock = readBlock(offset + size)).catch(() => {});
    const current = await pendingStat;
    if (current.size !== version.size || current.mtimeMs !== version.mtimeMs) {
      let isAppended = current.size > version.size;
      for (const [start, checksum] of [...checksums, [offset, platform.crc32(block, 0)]])
        isAppended &&=
          platform.crc32((await readBlock(start)).subarray(0, start === offset ? block.length : size), 0) === checksum;
      if (!isAppended)
        throw Object.assign(new Error(`ESTALE: '${path}' was replaced while it was being read. Read it again.`), {
          code: "ESTALE",
        });
      version = current;
    }
    checksums[Math.min(offset, 1)] = [offset, platform.crc32(block, 0)];
    if (block.length > 0) yield block;
    if (block.length < size) return;
  }
}
