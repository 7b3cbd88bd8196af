// Scoped tokens: what a holder can reach, and what a cluster shares.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startProtectedServer } from "../fixtures/upstreams/protected.mjs";
import { startNats } from "../harness/cluster.mjs";
import { createProject, servers, waitUntil } from "../harness/relay.mjs";

const mcps = [{ ...servers.everything, direct: ["echo", "get-env"] }, servers.probe];

async function runOrThrow(project, args, options) {
  const { code, stdout, stderr } = await project.runCli(args, options);
  assert.equal(code, 0, stderr);
  return stdout;
}
const createToken = async (project, ...args) => (await runOrThrow(project, ["token", "create", ...args])).trimEnd();

test("two holders work at once, and neither sees or calls what the other can", async (t) => {
  const project = createProject(t, { mcps, policy: { filesystem: { mounts: [{ source: "data", target: "/data" }] } } });
  project.write("data/private.txt", "mounted");
  const tokens = [
    await createToken(project, "alpha", "--allow", "everything"),
    await createToken(project, "beta", "--allow", "probe.wait"),
  ];
  assert.match(tokens[0], /^\S+$/);
  assert.ok(!readFileSync(join(project.home, "tokens.json"), "utf8").includes(tokens[0].slice(5)));
  const relay = await project.serve();
  const operator = await relay.connectAgent();
  await operator.runOrThrow(
    `await write("/own.txt", "operator"); await write("/routines/shared.ts", "/** Mentions giraffes. */ export const x = 1")`,
  );

  for (const options of [{}, { modern: true }, { session: null }, { session: null, modern: true }]) {
    const [alpha, beta] = await Promise.all(tokens.map((token) => relay.connectAgent({ token, ...options })));
    const [first, second] = await Promise.all([
      alpha.run(`await write("/own.txt", "alpha"); everything.echo({ message: "hi" })`),
      beta.run(`await probe.wait({ ms: 1 }); await write("/other.txt", "beta"); fs.exists("/own.txt")`),
    ]);
    assert.match(first.text, /^Echo: hi/);
    assert.match(second.text, /^false/);

    const visible = JSON.stringify([
      await beta.client.listTools(),
      await beta.client.listPrompts(),
      await beta.client.listResources(),
      await beta.client.listResourceTemplates(),
      await beta.call("search", { pattern: "echo a message, record giraffes" }),
      await beta.call("search", { pattern: "" }),
      await beta.run("[Object.keys(tools), Object.keys(probe), await fs.readdir('/tools')]"),
    ]);
    assert.doesNotMatch(
      visible.replaceAll("echo a message, record giraffes", ""),
      /everything|demo:|probe.record|giraffes|\/data/,
    );
    for (const code of [
      `everything.echo({ message: "" })`,
      `tools["every" + "thing"].echo({ message: "" })`,
      `probe.record({})`,
    ])
      assert.match((await beta.run(code)).text, /is not (a tool|defined)/);
    for (const path of [
      "/data/private.txt",
      "/routines/shared.ts",
      "demo://resource/dynamic/text/1",
      "/tools/mcp__everything_echo.d.ts",
    ])
      assert.ok((await beta.call("read", { path })).isError, path);
    await assert.rejects(beta.call("echo", { message: "" }), /no tool/);
    await assert.rejects(beta.client.getPrompt({ name: "simple-prompt" }), /no prompt/);

    for (const session of [first.meta.session, "default"])
      assert.ok((await beta.call("read", { path: "/own.txt", session })).isError, session);
    await assert.rejects(
      relay
        .connectAgent({ token: tokens[1], session: first.meta.session })
        .then((agent) => agent.runOrThrow(`read("/own.txt")`)),
    );
    for (const key of ["wait", "resume"])
      assert.match((await beta.call("run_js", { [key]: first.meta.run })).text, /has no run/);
    assert.equal((await alpha.call("read", { path: "/own.txt", session: first.meta.session })).text, "alpha");
  }
  assert.equal(await operator.runOrThrow(`read("/own.txt")`), "operator");

  const headers = { authorization: `Bearer ${tokens[1]}` };
  for (const path of ["/api/servers", "/api/events", "/metrics", "/session/default/listing", "/session/default/events"])
    assert.equal((await relay.fetch(path, { headers })).status, 401, path);
  for (const path of ["/session/default/runs", "/session/default/approvals/x", "/session/default/app"])
    assert.equal((await relay.fetch(path, { headers, json: {} })).status, 401, path);
});

test("a run records its token, and only the operator approves its calls", async (t) => {
  const project = createProject(t, { mcps, policy: { tools: { ask: ["probe.*"] } } });
  const token = await createToken(project, "alpha");
  const onElicit = t.mock.fn(() => ({ action: "accept", content: {} }));
  const agent = await (await project.serveSingleRelay()).connectAgent({ token, onElicit });
  const { meta } = await agent.run("probe.wait({ ms: 1 })");
  assert.deepEqual([meta.status, onElicit.mock.callCount()], ["awaiting_approval", 0]);
  assert.match(await runOrThrow(project, ["approvals", "allow", meta.run, "--yes"]), /of the token alpha/);
  assert.equal((await agent.call("run_js", { resume: meta.run })).meta.status, "succeeded");
  assert.equal(JSON.parse(await runOrThrow(project, ["runs", meta.run, "--json"])).token, "alpha");
});

test("a revoked or expired token is refused at once, and its runs stop", async (t) => {
  const project = createProject(t, { mcps });
  const relay = await project.serve();
  const token = await createToken(project, "alpha", "--expires", "30d");
  assert.match((await project.runCli(["token", "create", "alpha"])).stderr, /already named alpha/);
  assert.match(
    (await project.runCli(["token", "create", "b", "--expires", "30"])).stderr,
    /whole number with s, m, h, d/,
  );
  const agent = await relay.connectAgent({ token });
  const { meta } = await agent.run(
    `await write("/a", ""); await new Promise((resolve) => setTimeout(resolve, 600_000))`,
    { background: true },
  );
  assert.match(await runOrThrow(project, ["token", "list"]), /alpha +20\d\d-.*\*\.\*/);
  await runOrThrow(project, ["token", "revoke", "alpha"]);
  await assert.rejects(agent.run("1"), /revoked/);
  await waitUntil(
    async () =>
      (await (await relay.fetch(`/session/${meta.session}/runs/${meta.run}`)).json()).summary.ending?.status ===
      "cancelled",
  );

  const successor = await relay.connectAgent({ token: await createToken(project, "alpha") });
  assert.equal(await successor.runOrThrow(`fs.exists("/a")`), "false");
  const headers = { authorization: `Bearer ${await createToken(project, "brief", "--expires", "1s")}` };
  await waitUntil(async () => (await relay.fetch("/mcp", { headers, json: {} })).status === 401);
});

test("replicas with separate home directories share tokens, saved approvals and logins", async (t) => {
  const vault = await startProtectedServer(t);
  const config = {
    mcps: [{ name: "vault", url: vault.url }],
    policy: { tools: { ask: ["vault.*"] } },
    signingKeyPath: "keys",
  };
  const project = createProject(t, config);
  const earlierToken = await createToken(project, "earlier");
  const args = ["--cluster", (await startNats(project)).url];
  const otherHome = { ONEMCP_HOME: join(project.root, "other-home") };
  const first = await project.serveSingleRelay({ args });
  const second = await project.serveSingleRelay({ args, env: otherHome });

  const login = project.spawn(["mcp", "login", "vault"]);
  await fetch(await waitUntil(() => (login.out + login.err).match(/(http\S+response_type=code\S+)\s/)?.[1]));
  assert.equal(await login.exited, 0);
  const operator = await first.connectAgent({
    onElicit: () => ({ action: "accept", content: { decision: "always allow this tool" } }),
  });
  assert.equal(await operator.runOrThrow("vault.open()"), "opened");
  const laterToken = await createToken(project, "later");
  await runOrThrow(project, ["token", "revoke", "earlier"], { env: otherHome });
  await first.stop();

  vault.access.clear();
  assert.equal(await (await second.connectAgent({ token: laterToken })).runOrThrow("vault.open()"), "opened");
  const restarted = await project.serveSingleRelay({ args });
  await assert.rejects(restarted.connectAgent({ token: earlierToken }), /revoked/);
  await second.stop();
  assert.equal(await (await restarted.connectAgent()).runOrThrow("vault.open()"), "opened");
  assert.equal(vault.refreshes, 1);
});
