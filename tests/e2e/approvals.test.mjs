// Tool policy for each call: who is asked, what they can say, and what cannot widen it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { BIN, createProject, servers } from "../harness/relay.mjs";

const createConfig = (policy = {}) => ({ mcps: [servers.probe], policy });
const accept = (decision) => ({ action: "accept", content: { decision } });

/** Creates a user who returns `answers` in order. `asked` records the prompts. */
function createUser(...answers) {
  const asked = [];
  return { asked, onElicit: (params) => (asked.push(params), answers.shift()) };
}

const clients = {
  "stdio, 2025": (project, options) => project.connectStdio(options),
  "stdio, 2026": (project, options) => project.connectStdio({ ...options, modern: true }),
  "HTTP, 2025": async (project, options) => (await project.serve()).connectAgent(options),
  "HTTP, 2026": async (project, options) => (await project.serve()).connectAgent({ ...options, modern: true }),
};

for (const [name, connect] of Object.entries(clients)) {
  test(`${name}: a destructive call waits for the person, who sees it in full`, async (t) => {
    const user = createUser(accept("allow once"), { action: "decline" });
    const agent = await connect(createProject(t, createConfig()), user);
    const { text } = await agent.run(
      'await probe.count(); await probe.destroy({ key: "a" }); await probe.destroy({ key: "b" })',
    );
    assert.match(text, /declined probe\.destroy/);
    assert.deepEqual(
      user.asked.map((params) => params.message.match(/probe\.destroy.*/)[0]),
      ['probe.destroy with {"key":"a"}', 'probe.destroy with {"key":"b"}'],
    );
    assert.equal(await agent.runOrThrow("probe.counts()"), '{"":1,"a":1}');
  });
}

test("the clock stops while the person thinks", async (t) => {
  const agent = await createProject(t, createConfig()).connectStdio({
    onElicit: () => sleep(4000, accept("allow once")),
  });
  await agent.runOrThrow("probe.count()");
  assert.equal(
    await agent.runOrThrow("(await probe.destroy({ key: 'a' })).count", { policy: { limits: { timeoutMs: 3000 } } }),
    "1",
  );
});

test("with nobody to ask, the run stops, and its own policy cannot approve the call", async (t) => {
  const agent = await createProject(t, createConfig()).connectStdio();
  for (const input of [{}, { policy: { tools: { autoApprove: ["*"] } } }]) {
    assert.match((await agent.run("await probe.destroy()", input)).text, /probe\.destroy requires user approval/);
  }
  assert.equal(await agent.runOrThrow("probe.counts()"), "{}");
});

test("autoApprove covers a destructive tool, ask wins over it, and deny over both, under any spelling", async (t) => {
  const agent = await createProject(
    t,
    createConfig({ tools: { autoApprove: ["probe.*"], ask: ["probe.erase"], deny: ["probe.ex*"] } }),
  ).connectStdio();
  assert.equal(await agent.runOrThrow("(await probe.destroy()).count"), "1");
  assert.equal((await agent.run("await probe.erase()")).meta.status, "awaiting_approval");
  assert.match((await agent.run('await tools.probe["ex" + "it"].raw()')).text, /policy\.tools\.deny/);
  assert.doesNotMatch((await agent.call("search", { pattern: "probe" })).text, /exit/);
  assert.equal((await agent.call("read", { path: "/tools/mcp__probe_exit.d.ts" })).isError, true);
});

test("allowing a tool or a server from now on settles parallel calls and outlives the relay", async (t) => {
  const project = createProject(t, createConfig({ tools: { ask: ["probe.count"] } }));
  const user = createUser(accept("always allow this tool"), accept("always allow this server"));
  const agent = await project.connectStdio(user);
  await agent.runOrThrow("await Promise.all([1, 2, 3].map(() => probe.destroy()))");
  assert.equal(user.asked.length, 1);
  assert.deepEqual(
    [
      (await project.runCli(["run", "-e", "probe.destroy()"])).code,
      (await project.runCli(["run", "-e", "probe.erase()"])).code,
    ],
    [0, 1],
  );
  await agent.runOrThrow("probe.erase()");
  assert.equal((await project.runCli(["run", "-e", "await probe.erase(); await probe.count()"])).code, 0);

  project.write("1mcp.config.json", { mcps: [{ ...servers.probe, env: { ANOTHER: "program" } }] });
  assert.equal((await project.runCli(["run", "-e", "probe.destroy()"])).code, 1);
});

test("an app user's approval stays in their session, and a session's policy can only narrow", async (t) => {
  const relay = await createProject(t, createConfig()).serve();
  const open = async (sessionOptions, options) =>
    relay.connectAgent({ session: (await relay.createAppSession(sessionOptions)).sessionId, ...options });
  const first = await open({}, createUser(accept("always allow this server")));
  await first.runOrThrow("await probe.destroy(); await probe.erase()");
  const second = await open({
    policy: { tools: { autoApprove: ["*"], deny: ["probe.count"] }, limits: { timeoutMs: 1e9, calls: 2 } },
  });
  assert.match(
    (await second.run("probe.destroy()")).text,
    /no approver is available.*"autoApprove": \["probe\.destroy"\]/,
  );
  assert.match((await second.run("probe.count()")).text, /policy\.tools\.deny in the session's policy/);
  assert.match((await second.run("for (;;) await probe.echo()")).text, /2 calls.*policy\.limits\.calls/);
  assert.equal((await (await relay.connectAgent()).run("probe.destroy()")).meta.status, "awaiting_approval");
  assert.equal((await relay.fetch("/session", { json: { policy: { tool: {} } } })).status, 400);
});

test("a narrower policy that asks is not overruled by a standing approval", async (t) => {
  const user = createUser(accept("always allow this server"), { action: "decline" });
  const agent = await createProject(t, createConfig()).connectStdio(user);
  await agent.runOrThrow("probe.destroy()");
  assert.match((await agent.run("probe.destroy()", { policy: { tools: { ask: ["*"] } } })).text, /declined/);
  assert.deepEqual(user.asked[1].requestedSchema.properties.decision.enum, ["allow once", "decline"]);
});

test("1mcp run asks at the terminal", async (t) => {
  const project = createProject(t, createConfig());
  const terminal = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) >> 8)";
  const child = spawn(
    "python3",
    [
      "-c",
      terminal,
      BIN,
      ...project.flags,
      "run",
      "-e",
      'await probe.destroy({ key: "\\u202e" }); await probe.erase()',
    ],
    { env: project.env },
  );
  const answers = ["y\n", "n\n"];
  let screen = "";
  child.stdout.on("data", (text) => (screen += text).endsWith("[N]o: ") && child.stdin.write(answers.shift()));
  assert.deepEqual(await once(child, "close"), [1, null]);
  assert.match(screen, /probe\.destroy with {"key":"\\u{202e}"}[^]*declined probe\.erase/);
});
