// The start of every layer's entry point. The relay adds one call of `provide` for each specifier.

/**
 * Registers a package with the engine.
 * @param {string} specifier
 * @param {any} value Its CommonJS value, or its namespace.
 */
export function provide(specifier, value) {
  const isEsModule = Boolean(value?.["__esModule"]);
  if (isEsModule && defaultHasAllExports(value)) globalThis["__onemcp"].define(specifier, value.default, false);
  else globalThis["__onemcp"].define(specifier, value, isEsModule);
}

/**
 * Returns true if the default export has every named export. It can then replace the namespace, so that
 * `require("axios").get` works as with the package's CommonJS build.
 * @param {Record<string, any>} namespace
 */
function defaultHasAllExports({ default: main, ...named }) {
  if (Object(main) !== main) return false;
  const properties = new Map(Object.entries(main));
  return Object.entries(named).every(([name, value]) => properties.get(name) === value);
}
