// The pinned packages that implement a part of the platform. The relay gives a run those that its source may use.

/** @type {Map<string, any>} */
const loadedPackages = new Map();
/** @type {Map<string, (exports: any) => void>} */
const installers = new Map();

/**
 * Calls `install` if a layer provides the package `name`.
 * @param {string} name
 * @param {(exports: any) => void} install
 */
export function onLibraryLoad(name, install) {
  installers.set(name, install);
}

/**
 * @param {string} name
 * @param {unknown} exports
 */
export function defineLibrary(name, exports) {
  loadedPackages.set(name, exports);
  installers.get(name)?.(exports);
}

/** Returns the exports of the package `name`, or `undefined` if this run lacks it. @param {string} name */
export const findLibrary = (name) => loadedPackages.get(name);

/**
 * @param {string} name
 * @param {string} trigger What a script writes to get the package.
 */
export function getLibrary(name, trigger) {
  if (loadedPackages.has(name)) return loadedPackages.get(name);
  throw new Error(
    `This API needs the package ${name}, which this run lacks. Write ${trigger} in the script, ` +
      "and the relay will download it or say why it cannot.",
  );
}
