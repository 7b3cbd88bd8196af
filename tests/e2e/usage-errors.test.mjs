// Usage errors outside a script. Those inside one are in tests/corpus/errors/hint-*.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createProject, servers } from "../harness/relay.mjs";

test("search takes `query`, and read finds a stub by its camelCase name unless the tool is denied", async (t) => {
  const agent = await createProject(t, {
    mcps: [servers.everything],
    policy: { tools: { deny: ["everything.get-env"] } },
  }).connectStdio();
  assert.match((await agent.call("search", { query: "sum of two numbers" })).text, /everything\.getSum\(/);
  const read = (tool) => agent.call("read", { path: `/tools/mcp__everything_${tool}.d.ts` });
  const { text, isError } = await read("getSum");
  assert.deepEqual([text, isError], [(await read("get-sum")).text, false]);
  assert.match((await read("getEnv")).text, /^ENOENT/);
  assert.doesNotMatch((await agent.run("await getEnv()")).text, /everything/);
});

test("a field in the wrong case style is refused, not ignored", async (t) => {
  const agent = await createProject(t, { mcps: [servers.everything] }).connectStdio();
  const { text, meta } = await agent.run(
    'await everything.getAnnotatedMessage({ messageType: "debug", include_image: true })',
  );
  assert.match(text, /write include_image as includeImage/);
  assert.equal(meta.calls, 0);
});

test("`mcp list` says what to do about a server that is slow to start", async (t) => {
  const slow = { name: "slow", command: process.execPath, args: ["-e", "process.stdin.resume()"] };
  const { stdout } = await createProject(t, { mcps: [slow], relay: { serverStartMs: 300 } }).runCli(["mcp", "list"]);
  assert.match(stdout, /^slow .* starting [^]*`1mcp doctor` waits/m);
});
