// The modules that are not files: Node's built-ins, and the packages that layers define.

import { defineLibrary } from "./libraries.js";

// These match the constants of `onemcp_protocol::modules`.
const LIBRARY_PREFIX = "library:";
const REQUIRE_PREFIX = "require:";

/** @typedef {{value: any, isEsModule: boolean, namespace?: object}} ModuleRecord */

/** @type {Map<string, ModuleRecord>} */
const builtIns = new Map();
/** @type {Map<string, ModuleRecord>} */
const packages = new Map();

/**
 * @param {string} name Without `node:`.
 * @param {unknown} value
 */
export function defineBuiltIn(name, value) {
  builtIns.set(name, { value, isEsModule: false });
}

/**
 * @param {string} specifier
 * @param {unknown} value
 * @param {boolean} isEsModule
 */
export function definePackage(specifier, value, isEsModule) {
  if (specifier.startsWith(LIBRARY_PREFIX)) defineLibrary(specifier.slice(LIBRARY_PREFIX.length), value);
  else packages.set(specifier, { value, isEsModule });
}

/** @param {string} specifier */
function findModule(specifier) {
  const name = String(specifier);
  const record = packages.get(name) ?? packages.get(REQUIRE_PREFIX + name) ?? builtIns.get(name.replace(/^node:/, ""));
  if (record) return record;
  let hint = `The built-in modules are: ${[...builtIns.keys()].toSorted().join(", ")}.`;
  if (/^\.{0,2}\//.test(name)) hint = "Import a file by a string literal, in a later run than the one that writes it.";
  else if (/^(node:)?stream/.test(name)) hint = "It is loaded only for a script that imports it by a string literal.";
  else if (!name.startsWith("node:"))
    hint += " A package must be named in a string literal, and be a standard one or in npm.dependencies.";
  throw Object.assign(new Error(`Cannot find module '${name}'. ${hint}`), { code: "MODULE_NOT_FOUND" });
}

/** @param {string} specifier */
export const require = (specifier) => (packages.get(REQUIRE_PREFIX + specifier) ?? findModule(specifier)).value;

/**
 * Returns a module's namespace. A CommonJS value is the default export, and its properties are the named exports.
 * @param {string} specifier
 * @returns {object}
 */
export function importModule(specifier) {
  const record = findModule(specifier);
  const { value } = record;
  const isNamespace = record.isEsModule || value?.__esModule;
  if (isNamespace && "default" in value) return value;
  // Uses a proxy, because copying a package's hundreds of exports would slow down every run.
  record.namespace ??= new Proxy(
    { default: value },
    {
      get: (target, key) => (key === "default" ? target.default : value?.[key]),
      has: (target, key) => key === "default" || key in Object(value),
      ownKeys: () => [...new Set([...Object.keys(value ?? {}), "default"])],
      getOwnPropertyDescriptor(target, key) {
        if (key === "default") return Reflect.getOwnPropertyDescriptor(target, key);
        return Object.hasOwn(Object(value), key)
          ? { value: value[key], enumerable: true, configurable: true }
          : undefined;
      },
    },
  );
  return record.namespace;
}

/**
 * Generates an ES module that re-exports a built-in or a package, for an `import()` with a computed specifier.
 * @param {string} specifier
 */
export function generateModuleSource(specifier) {
  const names = Object.keys(importModule(specifier)).map((name) => JSON.stringify(name));
  const exports = names.map((name, index) => `const e${index} = m[${name}]; export { e${index} as ${name} };`);
  return `const m = __onemcp.import(${JSON.stringify(specifier)}); ${exports.join(" ")}`;
}
