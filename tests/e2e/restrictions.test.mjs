// Restrictions keep their meaning: in other clients' configs, across reloads, and against caches and saved approvals.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parseEnv } from "node:util";
import { createProject, servers, waitUntil } from "../harness/relay.mjs";

const { command, args } = servers.probe;
const probe = { command, args };
const acceptWith = (decision) => ({ action: "accept", content: { decision } });

/** Returns whether `probe.count` and `probe.echo` run with no approver. */
async function findRunnableTools(project, flags = []) {
  const runs = async (tool) => (await project.runCli([...flags, "run", "-e", `probe.${tool}({})`])).code === 0;
  return [await runs("count"), await runs("echo")];
}

const JSON_CASES = {
  disabledTools: [{ mcpServers: { probe: { ...probe, disabledTools: ["count"] } } }, [false, true]],
  "two lists of excluded tools": [
    { mcpServers: { probe: { ...probe, disabledTools: [], excludeTools: ["Cou*"] } } },
    [false, true],
  ],
  includeTools: [{ mcpServers: { probe: { ...probe, includeTools: ["echo"] } } }, [false, true]],
  "mcp.excluded": [{ mcpServers: { probe }, mcp: { excluded: ["probe"] } }, [false, false]],
  "mcp.allowed": [{ mcpServers: { probe }, mcp: { allowed: ["other"] } }, [false, false]],
  sandboxEnabled: [{ servers: { probe: { ...probe, sandboxEnabled: true } } }, [false, false]],
  disabledMcpServers: [{ mcpServers: { probe }, disabledMcpServers: ["probe"] }, [false, false]],
};

for (const [name, [config, expected]] of Object.entries(JSON_CASES)) {
  test(`${name} holds, read in place and imported`, async (t) => {
    const project = createProject(t);
    const path = project.write("client.json", config);
    assert.deepEqual(await findRunnableTools(project, ["-c", path]), expected);
    assert.equal((await project.runCli(["mcp", "import", path])).code, 0);
    assert.deepEqual(await findRunnableTools(project), expected);
  });
}

for (const [setting, expected] of [
  ['enabled_tools = ["echo"]', [false, true]],
  ["enabled_tools = []", [false, false]],
  ['disabled_tools = ["count"]', [false, true]],
  ['tools.count.approval_mode = "prompt"', [false, true]],
  ['default_tools_approval_mode = "prompt"', [false, false]],
]) {
  test(`Codex's ${setting} holds after an import`, async (t) => {
    const project = createProject(t);
    const entry = `command = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\n${setting}`;
    const path = project.write("config.toml", `[mcp_servers.probe]\n${entry}`);
    assert.equal((await project.runCli(["mcp", "import", path])).code, 0);
    assert.deepEqual(await findRunnableTools(project), expected);
  });
}

test("Codex's timeouts hold after an import", async (t) => {
  const project = createProject(t);
  const path = project.write(
    "config.toml",
    `[mcp_servers.probe]\ncommand = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\ntool_timeout_sec = "2.5"
    [mcp_servers.silent]\ncommand = "sleep"\nargs = ["20"]\nstartup_timeout_sec = 0.2`,
  );
  await project.runCli(["mcp", "import", path]);
  const getError = async (code) => (await project.runCli(["run", "-e", code])).stderr;
  assert.match(await getError("probe.wait({ ms: 20_000 })"), /within 2500 ms \(callTimeoutMs\).*may have taken effect/);
  assert.match(await getError("silent.any()"), /after 200 ms \(startTimeoutMs\)/);
});

test("Claude Code's permissions hold for .mcp.json and for an import", async (t) => {
  const [shared, imported] = [createProject(t), createProject(t)];
  shared.write(".mcp.json", { mcpServers: { probe } });
  shared.write(".claude/settings.json", { permissions: { deny: ["Bash(rm:*)", "mcp__other", "mcp__probe__count"] } });
  await shared.runCli(["trust", "--yes"]);
  assert.deepEqual(await findRunnableTools(shared), [false, true]);
  imported.write("claude/.claude.json", { mcpServers: { probe } });
  imported.write("claude/settings.json", { permissions: { ask: ["mcp__probe__echo"] } });
  await imported.runCli(["mcp", "import", "claude-code"], { env: { CLAUDE_CONFIG_DIR: join(imported.dir, "claude") } });
  assert.deepEqual(await findRunnableTools(imported), [true, false]);
});

test("adding a tool filter keeps an entry's consent, and removing one needs consent again", async (t) => {
  const project = createProject(t);
  project.write(".mcp.json", { mcpServers: { probe } });
  await project.runCli(["trust", "--yes"]);
  project.write(".mcp.json", { mcpServers: { probe: { ...probe, disabledTools: ["count"] } } });
  assert.deepEqual(await findRunnableTools(project), [false, true]);
  await project.runCli(["trust", "--revoke"]);
  await project.runCli(["trust", "--yes"]);
  project.write(".mcp.json", { mcpServers: { probe } });
  assert.deepEqual(await findRunnableTools(project), [false, false]);
});

test("an import converts Cursor's auth and Gemini CLI's variables", async (t) => {
  const project = createProject(t);
  const remote = { url: "http://127.0.0.1:1/mcp", auth: { CLIENT_ID: "id", CLIENT_SECRET: "${SECRET}" } };
  project.write("cursor.json", { mcpServers: { remote } });
  project.write("user/.gemini/settings.json", { mcpServers: { probe: { ...probe, env: { A: "$B/${C}/$5" } } } });
  assert.equal((await project.runCli(["mcp", "import", "cursor.json", "user/.gemini/settings.json"])).code, 0);
  const { mcpServers } = JSON.parse(readFileSync(join(project.home, "mcp.json"), "utf8"));
  assert.deepEqual(mcpServers.remote.oauth, { clientId: "id", clientSecret: "${SECRET}" });
  assert.deepEqual(mcpServers.probe.env, { A: "${B}/${C}/$5" });
});

test("an envFile has the values that Node's parseEnv gives, with any line end", async (t) => {
  const lines = ["V1=pa$sword", 'V2={"a":"b"}', "V3=C:\\Users\\me", "V4=it's", "V5=My App # note", 'export V6="a\\nb"'];
  for (const lineEnd of ["\n", "\r\n", "\r"]) {
    const project = createProject(t, { mcps: [{ ...servers.probe, envFile: ".env" }] });
    project.write(".env", lines.join(lineEnd));
    const code = "Object.fromEntries(Object.entries((await probe.state()).env).filter(([name]) => /^V\\d/.test(name)))";
    const { stdout } = await project.runCli(["run", "-e", code]);
    assert.deepEqual(JSON.parse(stdout), { ...parseEnv(lines.join("\n")) });
  }
});

test("an emptied user config keeps its rules, and a setting that needs a restart says so", async (t) => {
  const project = createProject(t);
  const config = { policy: { filesystem: { readonly: ["/"] } } };
  const path = project.write(join(project.home, "1mcp.config.json"), config);
  const relay = await project.serveSingleRelay();
  writeFileSync(path, "");
  await waitUntil(() => /is empty or missing|reloaded/.test(relay.child.err));
  assert.match((await (await relay.connectAgent()).run('write("/a", "")')).text, /PolicyError/);
  project.write(path, { sessionTtlMs: 1000 });
  await waitUntil(() => relay.child.err.includes("reloaded"));
  assert.match(relay.child.err, /sessionTtlMs takes effect only after a restart/);
});

test("trust needs --yes without a terminal, and doctor runs a script", async (t) => {
  const project = createProject(t);
  project.write(".mcp.json", { mcpServers: { probe } });
  assert.match((await project.runCli(["trust"])).stderr, /pass --yes/);
  assert.equal((await project.runCli(["trust", "--check"])).code, 1);
  assert.match((await project.runCli(["doctor"])).stdout, /ok +Scripts run/);
});

for (const annotations of [{ destructiveHint: true }, { readOnlyHint: false }]) {
  test(`a cached read-only tool that now declares ${JSON.stringify(annotations)} needs approval`, async (t) => {
    const project = createProject(t, { mcps: [{ ...servers.notes, env: { SWEEP_ANNOTATIONS: "hints.json" } }] });
    project.write("hints.json", { readOnlyHint: true });
    assert.equal((await project.runCli(["run", "-e", "notes.sweep()"])).code, 0);
    project.write("hints.json", annotations);
    assert.match((await project.runCli(["run", "-e", "notes.sweep()"])).stderr, /requires user approval/);
  });
}

test("an app session's own instance of a server decides by its live annotations too", async (t) => {
  const project = createProject(t, { mcps: [{ ...servers.notes, env: { SWEEP_ANNOTATIONS: "hints.json" } }] });
  project.write("hints.json", { readOnlyHint: true });
  assert.equal((await project.runCli(["run", "-e", "notes.sweep()"])).code, 0);
  project.write("hints.json", { destructiveHint: true });
  const relay = await project.serve();
  const agent = await relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
  assert.match((await agent.run("notes.sweep()")).text, /requires user approval/);
});

test("a stdio server's side effects go one at a time, unless its entry has a concurrency", async (t) => {
  const code = "await Promise.all([1, 2, 3, 4].map((note) => notes.add({ note }))); return notes.list()";
  const run = async (entry) =>
    JSON.parse((await createProject(t, { mcps: [entry] }).runCli(["run", "-e", code])).stdout);
  assert.deepEqual(await run(servers.notes), [1, 2, 3, 4]);
  const peak =
    "await Promise.all([1, 2, 3, 4].map(() => probe.wait({ ms: 200 }))); return (await probe.state()).maxInFlight";
  const project = createProject(t, { mcps: [{ ...servers.probe, concurrency: 2 }] });
  assert.equal((await project.runCli(["run", "-e", peak])).stdout, "2\n");
});

test("a later ask rule overrides a saved approval", async (t) => {
  const project = createProject(t, { mcps: [servers.probe] });
  const agent = await project.connectStdio({
    onElicit: (params) => acceptWith(params.requestedSchema.properties.decision.enum[2]),
  });
  await agent.runOrThrow("probe.destroy()");
  assert.equal((await project.runCli(["run", "-e", "probe.erase()"])).code, 0);
  project.write("1mcp.config.json", { mcps: [servers.probe], policy: { tools: { ask: ["probe.erase"] } } });
  assert.match((await project.runCli(["run", "-e", "probe.erase()"])).stderr, /requires user approval/);
  assert.equal((await project.runCli(["run", "-e", "probe.destroy()"])).code, 0);
});

test("approvals that several processes save at once are all kept", async (t) => {
  const mcps = Array.from({ length: 6 }, (_, index) => ({ ...servers.probe, name: `probe${index}` }));
  const project = createProject(t, { mcps });
  let promptCount = 0;
  const { promise: allPrompted, resolve } = Promise.withResolvers();
  async function onElicit(params) {
    if (++promptCount === mcps.length) resolve();
    await allPrompted;
    return acceptWith(params.requestedSchema.properties.decision.enum[1]);
  }
  await Promise.all(
    mcps.map(async ({ name }) => (await project.connectStdio({ onElicit })).runOrThrow(`${name}.destroy()`)),
  );
  assert.equal(JSON.parse(readFileSync(join(project.home, "approvals.json"), "utf8")).allowed.length, mcps.length);
});

test("an approval does not cover an entry that changed while the user was asked", async (t) => {
  const project = createProject(t);
  const path = project.write(join(project.home, "mcp.json"), { mcpServers: { probe } });
  const relay = await project.serveSingleRelay();
  async function onElicit() {
    project.write(path, { mcpServers: { probe: { command, args: [...args, "--other"] } } });
    while (!relay.child.err.includes("reloaded")) await sleep(20);
    return acceptWith("allow once");
  }
  const agent = await relay.connectAgent({ onElicit });
  assert.match((await agent.run("probe.destroy()")).text, /entry of probe changed/);
  assert.equal(await agent.runOrThrow("probe.counts()"), "{}");
});
