// The objects through which a script calls tools. Every name is sent to the broker, which resolves or rejects it.

import natives from "onemcp:engine";
import { ToolError } from "./errors.js";
import { defineGlobals, sendRequest } from "./host.js";
import { stringifyArguments } from "./json.js";
import { encodeBlobs, hasBlobs } from "./uploads.js";

/** Must match `APP_SERVER` in the protocol crate. */
const APP_SERVER = "tools";

/** Names that the language and libraries probe for on any object. */
const PROBED_NAMES = new Set([
  "then",
  "toJSON",
  "inspect",
  "__esModule",
  ...Object.getOwnPropertyNames(Object.prototype),
]);

/** @typedef {{signal?: import("./host.js").Signal}} Options */

/**
 * @param {string} server
 * @param {string} tool
 */
function createToolFunction(server, tool) {
  /** @type {(raw: boolean) => (args?: unknown, options?: Options) => Promise<unknown>} */
  const createCaller = (raw) => (args, options) => {
    /** @param {unknown} value */
    const send = (value) =>
      sendRequest(() => natives.tool(server, tool, stringifyArguments(value ?? {}) ?? "{}", raw), options?.signal);
    return hasBlobs(args) ? encodeBlobs(args).then(send) : send(args);
  };
  return Object.assign(Object.defineProperty(createCaller(false), "name", { value: tool }), {
    raw: createCaller(true),
  });
}

/**
 * Creates an object that lists `getNames()`, and creates a member for any name on first access.
 * @param {() => string[]} getNames
 * @param {(name: string) => unknown} createMember
 * @returns {object}
 */
function createDynamicObject(getNames, createMember, hidesThen = false) {
  const members = new Map();
  /** @param {string | symbol} key */
  const isListed = (key) => typeof key === "string" && getNames().includes(key);
  /** @type {(target: object, key: string | symbol) => unknown} */
  const get = (target, key) => {
    if (members.has(key)) return members.get(key);
    if (typeof key === "symbol" || (PROBED_NAMES.has(key) && !isListed(key)) || (hidesThen && key === "then"))
      return Reflect.get(target, key);
    if (key === "then") {
      const tool = /** @type {Function} */ (createMember(key));
      // `await` passes a callback, which gets the same object without this member.
      /** @type {(first: unknown, ...rest: unknown[]) => unknown} */
      const callOrResolve = (first, ...rest) =>
        typeof first === "function" ? first(createDynamicObject(getNames, createMember, true)) : tool(first, ...rest);
      return Object.assign(callOrResolve, tool);
    }
    return members.set(key, createMember(key)).get(key);
  };
  return new Proxy(
    {},
    {
      get,
      set: (_, key, value) => Boolean(members.set(key, value)),
      has: (target, key) => isListed(key) || key in target,
      ownKeys: () => [...new Set(getNames())],
      getOwnPropertyDescriptor: (target, key) =>
        isListed(key) ? { value: get(target, key), writable: true, enumerable: true, configurable: true } : undefined,
    },
  );
}

/** The granted servers, by name and by global. @type {Map<string, object>} */
const servers = new Map();
/** The granted servers' names, and the app's tools. @type {string[]} */
const listedNames = [];

/**
 * `tools.KEY` is an app tool. If the script uses it as a server, the broker reports the unknown server.
 * @param {string} key
 */
const createAppToolOrServer = (key) =>
  new Proxy(createToolFunction(APP_SERVER, key), {
    get: (target, name) =>
      typeof name === "symbol" || name in target || PROBED_NAMES.has(name)
        ? Reflect.get(target, name)
        : createToolFunction(key, name),
  });

/**
 * @param {string} server
 * @param {string[]} globals
 * @param {string[]} tools
 */
export function grantServer(server, globals, tools) {
  if (server === APP_SERVER) {
    for (const tool of tools) listedNames.push(tool);
    return;
  }
  const object = createDynamicObject(
    () => tools,
    (tool) => createToolFunction(server, tool),
  );
  listedNames.push(server);
  servers.set(server, object);
  for (const name of globals) {
    if (!servers.has(name)) servers.set(name, object);
    defineGlobals({ [name]: object });
  }
}

const tools = createDynamicObject(
  () => listedNames,
  (key) => servers.get(key) ?? createAppToolOrServer(key),
);
defineGlobals({ tools, ToolError });
