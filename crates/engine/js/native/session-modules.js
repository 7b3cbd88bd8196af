// Loads a program's ES modules from blob URLs. `IMPORT_MARKER` in crates/compiler/src/link.rs marks their imports.
import { defineMembers } from "../members.js";
import { importModule } from "../modules.js";
import { browser } from "./browser.js";
import { registerSource } from "./stack-frames.js";

const STATIC_IMPORT =
  /((?:import\*as [\w$]+ |import\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}|export\*)from)\/\*@1mcp\*\/("(?:[^"\\]|\\.)*")/g;
const DYNAMIC_IMPORT = "import/*@1mcp*/";
/** It is as long as `DYNAMIC_IMPORT`, so that columns do not move. */
const LOADER_NAME = "__importModule_";

/** By path. `undefined` while its imports are being linked. @type {Map<string, string | undefined>} */
const urls = new Map();
/** The imports that the browser is still fetching, which a step waits for. @type {Set<Promise<void>>} */
export const pendingFetches = new Set();
/** @type {{onFetched(): void, onEvaluated(namespace: object): void}[]} */
const importCallbacks = [];

/** @param {string} source @returns {string} */
const createUrl = (source) => browser.URL.createObjectURL(new browser.Blob([source], { type: "text/javascript" }));

/** Returns `code` with its dynamic imports redirected. @param {string} file @param {string} code @param {string} [source] */
export function prepareSource(file, code, source = code) {
  const loader = `function ${LOADER_NAME}(specifier) { return __onemcp.load(specifier, ${JSON.stringify(file)}); }`;
  return `${code.replaceAll(DYNAMIC_IMPORT, LOADER_NAME)}\n;${loader}${registerSource(file, source)}`;
}

/**
 * Returns false if the modules import each other in a cycle. A blob's content cannot name a URL that is created later.
 * @param {Record<string, string>} modules
 */
export function linkModules(modules) {
  /** @param {string} path @returns {string | undefined} */
  function link(path) {
    if (urls.has(path)) return urls.get(path);
    urls.set(path, undefined);
    let [imports, isLinked] = ["", true];
    // Imports are hoisted, so at the end of the module they keep their effect and move no column.
    const code = modules[path].replace(STATIC_IMPORT, (statement, head, specifier) => {
      const url = link(JSON.parse(specifier));
      isLinked &&= url !== undefined;
      imports += `\n;${head}"${url}"`;
      return " ".repeat(statement.length);
    });
    return isLinked
      ? urls.set(path, createUrl(prepareSource(path, code + imports, modules[path]))).get(path)
      : undefined;
  }
  return Object.keys(modules).every((path) => link(path) !== undefined);
}

/** @param {unknown} specifier @param {string} importer */
async function load(specifier, importer) {
  const { dirname, resolve: resolvePath } = /** @type {any} */ (importModule("path"));
  const name = /^\.\.?\//.test(`${specifier}`) ? resolvePath("/", dirname(importer), specifier) : `${specifier}`;
  if (!urls.has(name)) return importModule(name);
  const { promise, resolve, reject } = Promise.withResolvers();
  /** @type {PromiseWithResolvers<void>} */
  const fetched = Promise.withResolvers();
  pendingFetches.add(fetched.promise);
  const onFetched = () => (pendingFetches.delete(fetched.promise), fetched.resolve());
  const callbacks = `__onemcp.importCallbacks[${importCallbacks.push({ onFetched, onEvaluated: resolve }) - 1}]`;
  // A module may await a call, so a step waits only for the fetch. That has ended when the first import is evaluated.
  const entry = `import "${createUrl(`${callbacks}.onFetched()`)}"; import * as namespace from "${urls.get(name)}"; ${callbacks}.onEvaluated(namespace)`;
  import(createUrl(entry)).catch((error) => (onFetched(), reject(error)));
  return promise;
}

export const installLoader = () => defineMembers(/** @type {any} */ (globalThis).__onemcp, { load, importCallbacks });
