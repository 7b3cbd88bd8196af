// `process`, `performance`, `args` and `stdin`. Their values come from the invocation, never from the host.

import natives from "onemcp:engine";
import { defineBuiltIn, defineGlobals, print } from "./host.js";

const { now } = Date;
/** Web globals that `platform/` defines. @type {any} */
const web = globalThis;

/** @type {(() => void)[]} */
let ticks = [];
let workingDirectory = "/";
let input = "";
let startedAt = 0;

/**
 * @param {Function} callback
 * @param {unknown[]} args
 */
export function nextTick(callback, ...args) {
  if (typeof callback !== "function") throw new TypeError(`The callback must be a function, not ${typeof callback}`);
  ticks.push(() => callback(...args));
}

/** Runs the `process.nextTick` queue. Returns true if it was not empty. */
export function runTicks() {
  const hadTicks = ticks.length > 0;
  while (ticks.length > 0) {
    const batch = ticks;
    ticks = [];
    for (const tick of batch) tick();
  }
  return hadTicks;
}

/** @param {string} path */
export const resolveFromCwd = (path) =>
  path.startsWith("/") ? path : `${workingDirectory === "/" ? "" : workingDirectory}/${path}`;

/** @param {1 | 2} fd */
function createOutputStream(fd) {
  /** @type {any} */
  let decoder;
  const stream = {
    fd,
    isTTY: false,
    /**
     * @param {unknown} chunk
     * @param {unknown[]} rest
     */
    write(chunk, ...rest) {
      const isBytes = ArrayBuffer.isView(chunk);
      print(fd, isBytes ? (decoder ??= new web.TextDecoder()).decode(chunk, { stream: true }) : String(chunk));
      const callback = rest.at(-1);
      if (typeof callback === "function") nextTick(callback);
      return true;
    },
    on: () => stream,
    once: () => stream,
    // `pipe` and `pipeline` call these.
    prependListener: () => stream,
    removeListener: () => stream,
    emit: () => false,
    end: () => stream,
  };
  return stream;
}

let isTextMode = false;
const getInputChunk = () => (isTextMode ? input : web.Buffer.from(input));

/** The whole input arrives as one chunk. @type {Record<string | symbol, any>} */
const stdin = {
  fd: 0,
  isTTY: false,
  setEncoding() {
    isTextMode = true;
    return stdin;
  },
  resume: () => stdin,
  /**
   * @param {string} event
   * @param {(chunk?: unknown) => void} listener
   */
  on(event, listener) {
    if (event === "data" && input) nextTick(() => listener(getInputChunk()));
    if (event === "end" || event === "close") nextTick(nextTick, listener);
    return stdin;
  },
  /** @type {(event: string, listener: () => void) => unknown} */
  once: (event, listener) => stdin.on(event, listener),
  async *[Symbol.asyncIterator]() {
    if (input) yield getInputChunk();
  },
};

const performance = {
  now: () => now() - startedAt,
  get timeOrigin() {
    return startedAt;
  },
};

/** @param {[number, number]} [since] */
function hrtime([seconds, nanoseconds] = [0, 0]) {
  const elapsed = performance.now() * 1e6 - (seconds * 1e9 + nanoseconds);
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}
hrtime.bigint = () => BigInt(performance.now()) * 1_000_000n;

/**
 * @param {number} [code]
 * @returns {never}
 */
function exit(code) {
  return natives.exit(Number(code ?? process.exitCode) | 0);
}

/**
 * Ignores the listener: a run has no signals, and an uncaught error always ends it.
 * @returns {object}
 */
function ignoreListener() {
  return process;
}

export const process = {
  /** @type {Record<string, string>} */
  env: {},
  argv: ["1mcp", "script.js"],
  platform: "linux",
  arch: "wasm32",
  pid: 1,
  // With no `node` in `versions`, packages choose their portable code.
  version: "",
  versions: {},
  /** @type {number | undefined} */
  exitCode: undefined,
  stdin,
  stdout: createOutputStream(1),
  stderr: createOutputStream(2),
  hrtime,
  uptime: () => performance.now() / 1000,
  cwd: () => workingDirectory,
  /** @param {string} path */
  chdir(path) {
    workingDirectory = web.require("path").resolve(path);
  },
  exit,
  nextTick,
  /** @param {unknown} warning */
  emitWarning: (warning) => print(2, `Warning: ${warning}\n`),
  on: ignoreListener,
  once: ignoreListener,
  off: ignoreListener,
};

/**
 * @param {string[]} args
 * @param {Record<string, string>} env
 * @param {string} text
 * @param {string} cwd
 */
export function applyInvocation(args, env, text, cwd) {
  for (const arg of args) process.argv.push(arg);
  Object.assign(process.env, env);
  web.args = args;
  web.stdin = input = text;
  workingDirectory = cwd || "/";
  startedAt = now();
}

defineGlobals({ process, performance, args: [], stdin: "" });
defineBuiltIn("process", process);
