/**
 * Defines properties as the language defines its own: writable and not enumerable.
 * @param {object} target
 * @param {Record<string, unknown>} members
 */
export function defineMembers(target, members) {
  for (const [name, value] of Object.entries(members)) {
    Object.defineProperty(target, name, { value, writable: true, configurable: true });
  }
}
