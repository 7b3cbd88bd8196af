// `node:fs/promises` and `node:fs`, over the session's files.

import { defineBuiltIn } from "../host.js";
import { process } from "../process.js";
import { mkdir, toAbsolutePath, readdir, readFile, remove, rename, stat, writeFile } from "./operations.js";
import { createReadStream, createWriteStream } from "./streams.js";
import { readLines } from "./text.js";

/** Web globals that `platform/` defines. @type {any} */
const web = globalThis;

const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };

/** @typedef {string | {encoding?: string | null, flag?: string} | null} Options */

/** @param {Options} [options] */
const getEncoding = (options) => (typeof options === "string" ? options : (options?.encoding ?? undefined));

/** @param {unknown} path */
const isStdin = (path) => path === 0 || path === "/dev/stdin";

/** @param {Options} [options] */
function readStdin(options) {
  const bytes = web.Buffer.from(web.stdin);
  return getEncoding(options) ? bytes.toString(getEncoding(options)) : bytes;
}

/** @param {string} defaultFlag */
function createWriter(defaultFlag) {
  /** @type {(path: unknown, data: unknown, options?: Options) => Promise<void>} */
  return (path, data, options) => {
    const flag = (typeof options === "object" && options?.flag) || defaultFlag;
    const mode = flag.includes("x") ? "create" : flag.includes("a") ? "append" : "overwrite";
    return writeFile(path, data, mode, getEncoding(options));
  };
}

/** @type {(from: unknown, to: unknown, mode?: number) => Promise<void>} */
async function copyFile(from, to, mode = 0) {
  await writeFile(to, await readFile(from, undefined), mode & constants.COPYFILE_EXCL ? "create" : "overwrite");
}

/** @type {(from: unknown, to: unknown, options?: {recursive?: boolean}) => Promise<void>} */
async function cp(from, to, options) {
  if (!options?.recursive || (await stat(from)).isFile()) return copyFile(from, to);
  const names = await readdir(from);
  await mkdir(to);
  await Promise.all(
    names.map((name) => cp(`${toAbsolutePath(from)}/${name}`, `${toAbsolutePath(to)}/${name}`, options)),
  );
}

/**
 * Returns a file handle that supports positioned reads and appends.
 * @param {unknown} path
 */
async function open(path, flag = "r") {
  if (flag.startsWith("r")) await stat(path);
  else await createWriter(flag)(path, "");
  let cursor = 0;
  /** @type {(data: unknown, options?: Options) => Promise<void>} */
  const append = async (data, options) => {
    if (flag.startsWith("r"))
      throw new Error(`A file opened with "${flag}" cannot be written. Use writeFile or appendFile.`);
    await writeFile(path, data, "append", getEncoding(options));
  };
  return {
    /** @type {(buffer: Uint8Array, offset?: number, length?: number, position?: number | null) => Promise<object>} */
    async read(buffer, offset = 0, length = buffer.length - offset, position = null) {
      const bytes = await readFile(path, undefined, { position: position ?? cursor, length });
      if (position === null) cursor += bytes.length;
      buffer.set(bytes, offset);
      return { bytesRead: bytes.length, buffer };
    },
    /** @type {(data: string | Uint8Array, position?: unknown) => Promise<object>} */
    async write(data, position) {
      if (typeof position === "number")
        throw new Error("A handle writes only at the end of its file. Pass the data alone.");
      await append(data);
      return { bytesWritten: web.Buffer.byteLength(data), buffer: data };
    },
    writeFile: append,
    appendFile: append,
    /** @param {Options} [options] */
    readFile: (options) => readFile(path, getEncoding(options), { position: cursor }),
    readLines: () => readLines(path),
    stat: () => stat(path),
    close: async () => {},
  };
}

export const promises = {
  /** @type {(path: unknown, options?: Options) => Promise<unknown>} */
  readFile: async (path, options) => (isStdin(path) ? readStdin(options) : readFile(path, getEncoding(options))),
  writeFile: createWriter("w"),
  appendFile: createWriter("a"),
  readdir,
  mkdir,
  stat,
  lstat: stat,
  rename,
  rm: remove,
  rmdir: remove,
  /** @param {unknown} path */
  unlink: (path) => remove(path),
  /** @param {unknown} path */
  access: async (path) => void (await stat(path)),
  /** @param {unknown} path */
  realpath: (path) => stat(path).then(() => web.require("path").resolve(toAbsolutePath(path))),
  /** @param {string} prefix */
  async mkdtemp(prefix) {
    const path = prefix + web.crypto.randomUUID().slice(0, 6);
    await mkdir(path);
    return path;
  },
  copyFile,
  cp,
  open,
};

/** @type {(path: unknown, options?: {type?: string}) => Promise<unknown>} */
const openAsBlob = async (path, options) => new web.Blob([await readFile(path, undefined)], options);

/** @type {(name: string, alternative: string) => () => never} */
const createUnavailableStub = (name, alternative) => () => {
  throw new Error(`fs.${name} is not available: files are asynchronous here. Use ${alternative}, with the global fs.`);
};

/** @type {Record<string, unknown>} */
export const nodeFs = {
  promises,
  constants,
  openAsBlob,
  createReadStream,
  createWriteStream,
  existsSync: createUnavailableStub("existsSync", "await fs.exists(path)"),
};

for (const [name, operation] of Object.entries(/** @type {Record<string, Function>} */ (promises))) {
  nodeFs[`${name}Sync`] = createUnavailableStub(`${name}Sync`, `await fs.${name}(…)`);
  // Without a callback it returns the promise, for scripts that await the callback API.
  nodeFs[name] = (/** @type {any[]} */ ...args) => {
    if (typeof args.at(-1) !== "function") return operation(...args);
    const callback = args.pop();
    operation(...args).then(
      (/** @type {unknown} */ value) => process.nextTick(callback, null, value),
      (/** @type {unknown} */ error) => process.nextTick(callback, error),
    );
    return undefined;
  };
}

const throwReadUnavailable = /** @type {() => never} */ (nodeFs.readFileSync);
nodeFs.readFileSync = (/** @type {unknown} */ path, /** @type {Options} */ options) =>
  isStdin(path) ? readStdin(options) : throwReadUnavailable();

defineBuiltIn("fs", nodeFs);
defineBuiltIn("fs/promises", { ...promises, constants });
