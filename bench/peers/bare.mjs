/** A script for a bare engine, whose `call(name, json)` returns a promise of JSON. It resolves to JSON too. */
export const bareScript = (source, call) => `(async () => {
  const up = new Proxy({}, { get: (_, name) => async (input) => JSON.parse(await (${call})(name, JSON.stringify(input))) });
  return JSON.stringify(await (async () => { ${source} })());
})()`;
