import assert from "node:assert/strict";

/** In a script, `getCode(promise)` resolves to "ok" or the error's code, and `getMessage(promise)` to its message. */
const PRELUDE = `
  const getCode = (promise) => promise.then(() => "ok", (error) => error.code);
  const getMessage = (promise) => promise.then(() => "ok", (error) => error.message);`;

/** Creates a function that runs a script body on `runtime` and returns its value. */
export const createRunner = (project, agent, runtime) => async (body, input) => {
  const code = `${PRELUDE} return JSON.stringify(await (async () => { ${body} })() ?? null)`;
  const { text, isError, meta } = await agent.run(code, { runtime, ...input });
  assert.deepEqual([isError, meta?.runtime], [false, runtime], text);
  assert.ok(!text.includes(project.root), `a host path in: ${text}`);
  return JSON.parse(text);
};
