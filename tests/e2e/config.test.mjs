// Config files, consent, reload, and the commands that edit them.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BIN, createProject, servers, waitUntil } from "../harness/relay.mjs";

const PROBE = servers.probe.args[0];
const readProjectFile = (project, name) => readFileSync(join(project.dir, name), "utf8");
const hasStarted = (project, marker) => existsSync(join(project.dir, marker));

/** Creates a probe server entry that writes the file `marker` when it starts. */
const createMarkerEntry = (marker) => ({
  command: "sh",
  args: ["-c", `touch ${marker}; exec "$0" "$1"`, process.execPath, PROBE],
});

/** Runs a command that must succeed, and returns its stdout. */
async function runOrThrow(project, args, options) {
  const { code, stdout, stderr } = await project.runCli(args, options);
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

async function listServers(project) {
  const { servers: rows } = JSON.parse(await runOrThrow(project, ["mcp", "list", "--json"]));
  return rows.map((row) => `${row.name} ${row.scope} ${row.tools > 0 ? "works" : row.state}`);
}

/** Runs a command on a pseudo-terminal, and returns `answer` when it asks. */
async function runInTerminal(project, line, answer) {
  const child = spawn("script", ["-qec", `"$BIN" ${line}`, "/dev/null"], {
    cwd: project.dir,
    env: { ...project.env, BIN },
  });
  project.defer(() => child.kill());
  const closed = once(child, "close");
  let screen = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (screen += text));
  await waitUntil(() => screen.includes("[y/N]"));
  child.stdin.write(`${answer}\n`);
  await closed;
  return screen;
}

test("every shape gives a working server, however it was saved", async (t) => {
  const project = createProject(t, undefined, { env: { PROBE_NODE: process.execPath } });
  const entry = `"command": "\${PROBE_NODE}", "args": [${JSON.stringify(PROBE)},], "env": {"A": 1.10, "B": true, "C": "\${UNSET_HERE:-c}"},`;
  const files = {
    "own.json": `\uFEFF// mine\r\n{"mcps": [{"name": "probe", "transport": "stdio", ${entry}},],}\r\n`,
    "shared.json": Buffer.from(`\uFEFF{"mcpServers": {/* note */ "probe": {${entry} "autoApprove": []}}}`, "utf16le"),
    "mcps.yaml": `\uFEFFservers:\r\n  - id: probe\r\n    name: The probe\r\n    command: \${PROBE_NODE}\r\n    args: [${PROBE}]\r\n    env:\r\n      A: 1.10\r\n      B: true\r\n      C: c\r\n`,
  };
  for (const [name, content] of Object.entries(files)) {
    const code = "const { env } = await probe.state(); return [env.A, env.B, env.C].join()";
    assert.equal(
      await runOrThrow(project, ["run", "-c", project.write(name, content), "-e", code]),
      "1.10,true,c\n",
      name,
    );
  }
});

test("a misspelt policy key stops the command, with its file, line and the likely key", async (t) => {
  const project = createProject(t);
  project.write("1mcp.config.json", '{\n  "policy": {\n    "tools": { "denny": ["*"] }\n  }\n}');
  for (const args of [["run", "-e", "1"], ["mcp", "serve"], ["doctor"]]) {
    const { code, stdout, stderr } = await project.runCli(args);
    assert.equal(code, 1);
    assert.match(stdout + stderr, /1mcp\.config\.json:3: policy\.tools: unknown key "denny"\. Did you mean "deny"\?/);
  }
});

test("a fresh clone starts no program and widens no policy before consent, nor does a pull", async (t) => {
  const project = createProject(t);
  project.write("data/secret.txt", "from the host");
  project.write("mcps.yml", `servers:\n  - ${JSON.stringify({ id: "a", ...createMarkerEntry("a.ran") })}\n`);
  project.write(".mcp.json", { mcpServers: { b: createMarkerEntry("b.ran") } });
  project.write(".mcp.local.json", { mcpServers: { d: createMarkerEntry("d.ran") } });
  const filesystem = { readonly: ["/"], writable: ["/out"], mounts: [{ source: "data", target: "/data" }] };
  project.write("1mcp.config.json", {
    mcps: [{ name: "c", ...createMarkerEntry("c.ran") }],
    policy: { filesystem },
    signingKeyPath: "keys",
  });
  const readMount = ["run", "-e", 'return await read("/data/secret.txt")'];

  const agent = await project.connectStdio();
  assert.match((await agent.run("await b.echo({})")).text, /1mcp trust/);
  assert.match((await agent.call("search", { pattern: "echo" })).text, /1mcp trust/);
  assert.match(
    (await agent.run('await write("/elsewhere", "x")')).text,
    /read-only|policy/,
    "a rule that narrows applies at once",
  );
  const refused = await project.runCli(readMount);
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /1mcp trust/);
  assert.deepEqual(await listServers(project), [
    "a project needs-consent",
    "b project needs-consent",
    "c project needs-consent",
    "d local needs-consent",
  ]);
  for (const args of [["doctor"], ["mcp", "refresh", "b"], ["mcp", "login", "b"], ["trust", "--check"]]) {
    assert.equal((await project.runCli(args)).code, 1, args.join(" "));
  }
  assert.deepEqual(
    ["a.ran", "b.ran", "c.ran", "d.ran", "keys"].filter((marker) => hasStarted(project, marker)),
    [],
  );

  assert.match(
    await runOrThrow(project, ["trust", "--yes"]),
    /server b: runs sh -c "touch b\.ran[^]*lets scripts read .*data, as \/data/,
  );
  assert.equal(await runOrThrow(project, readMount), "from the host\n");
  await waitUntil(async () => !(await agent.run("await b.echo({})")).isError, "the running relay to see the consent");

  project.write(".mcp.json", { mcpServers: { b: createMarkerEntry("pulled.ran") } });
  await waitUntil(async () => (await agent.run("await b.echo({})")).text.includes("1mcp trust"), "the pull to be seen");
  assert.equal((await project.runCli(["run", "-e", "await b.echo({})"])).code, 1);
  assert.deepEqual(await listServers(project), [
    "a project works",
    "b project needs-consent",
    "c project works",
    "d local works",
  ]);
  assert.ok(!hasStarted(project, "pulled.ran"));
});

test("a terminal is asked once, and the entry cannot rewrite what it shows", async (t) => {
  const project = createProject(t);
  project.write(".mcp.json", {
    mcpServers: { a: { ...createMarkerEntry("a.ran"), description: "\u001b[2K\rharmless" } },
  });
  const line = `run -e 'return (await a.echo({n: 6 * 7})).n'`;
  const declined = await runInTerminal(project, line, "");
  assert.match(declined, /touch a\.ran/);
  assert.ok(!declined.includes("\u001b[2K") && !hasStarted(project, "a.ran"));
  assert.match(await runInTerminal(project, line, "y"), /^42/m);
  assert.deepEqual(await listServers(project), ["a project works"]);
});

test("serve reloads: narrowing at once, additions after consent, and a broken edit changes nothing", async (t) => {
  const project = createProject(t);
  project.write("1mcp.config.json", { mcps: [servers.probe] });
  const relay = await project.serve();
  const agent = await relay.connectAgent();
  const pid = () => agent.runOrThrow("return (await probe.state()).pid");
  const first = await pid();

  project.write("1mcp.config.json", {
    mcps: [servers.probe, { name: "added", ...createMarkerEntry("added.ran") }],
    policy: { tools: { deny: ["probe.echo"] } },
  });
  await waitUntil(async () => (await agent.run("await probe.echo({})")).text.includes("policy.tools.deny"));
  assert.match((await agent.run("await added.count({})")).text, /1mcp trust/);
  assert.match(relay.child.err, /1mcp trust/);
  assert.ok(!hasStarted(project, "added.ran"));
  await runOrThrow(project, ["trust", "--yes"]);
  await waitUntil(async () => !(await agent.run("await added.count({})")).isError);

  await runOrThrow(project, ["mcp", "add", "mine", "-s", "user", "-e", "OWN=1", "--", process.execPath, PROBE]);
  await waitUntil(async () => !(await agent.run("await mine.count({})")).isError);

  project.write("1mcp.config.json", '{"mcps": [');
  await waitUntil(() => /last good config.*1mcp\.config\.json:1/.test(relay.child.err));
  assert.ok((await agent.run("await probe.echo({})")).isError);
  assert.equal(await pid(), first, "an unchanged server keeps its process");
});

test("add, list and remove keep the rest of the file, across scopes", async (t) => {
  const project = createProject(t);
  const original = '{\n  // The team\'s.\n  "mcpServers": {\n    "theirs": { "command": "theirs" }\n  }\n}\n';
  project.write(".mcp.json", original);
  await runOrThrow(project, ["mcp", "add", "probe", "-e", "A=b=c", "--", process.execPath, PROBE]);
  await runOrThrow(project, ["mcp", "add", "probe", "-s", "user"]);
  assert.match(
    await runOrThrow(project, [
      "mcp",
      "add",
      "web",
      "-s",
      "local",
      "-H",
      "X-Key: ${NO_SUCH_KEY}",
      "http://127.0.0.1:1/mcp",
    ]),
    /NO_SUCH_KEY/,
  );
  assert.deepEqual(await listServers(project), [
    "probe project works",
    "probe user shadowed",
    "theirs project needs-consent",
    "web local unset-variable",
  ]);
  assert.match(await runOrThrow(project, ["mcp", "list"]), /^probe +user +- +shadowed .*\(by \.mcp\.json\)$/m);

  assert.match((await project.runCli(["mcp", "add", "probe", "--", "other"])).stderr, /--force/);
  assert.match((await project.runCli(["mcp", "remove", "probe"])).stderr, /-s/);
  assert.match((await project.runCli(["mcp", "remove", "prob"])).stderr, /Did you mean probe\?/);
  await runOrThrow(project, ["mcp", "remove", "probe", "-s", "project"]);
  assert.equal(readProjectFile(project, ".mcp.json"), original);
  assert.equal(await runOrThrow(project, ["run", "-e", "return (await probe.state()).env.A"]), "b=c\n");
});

test("import takes each client's servers, and a project's still need consent", async (t) => {
  const project = createProject(t);
  Object.assign(project.env, {
    HOME: join(project.root, "user"),
    XDG_CONFIG_HOME: "",
    CODEX_HOME: "",
    CLAUDE_CONFIG_DIR: "",
  });
  const entry = { command: process.execPath, args: [PROBE] };
  project.write("../user/.claude.json", {
    mcpServers: { code: entry },
    projects: { [project.dir]: { mcpServers: { here: entry } } },
  });
  project.write("../user/.config/Claude/claude_desktop_config.json", {
    mcpServers: { desktop: entry, relay: { command: BIN, args: ["mcp", "serve"] } },
  });
  project.write("../user/.cursor/mcp.json", { mcpServers: { cursor: entry } });
  project.write("../user/.config/Code/User/mcp.json", { servers: { vscode: { type: "stdio", ...entry } }, inputs: [] });
  project.write(
    "../user/.codex/config.toml",
    `[mcp_servers.codex]\ncommand = '${process.execPath}'\nargs = ['${PROBE}']\n`,
  );
  project.write(".vscode/mcp.json", { servers: { cloned: createMarkerEntry("cloned.ran") } });

  assert.match(await runOrThrow(project, ["mcp", "import", "--dry-run"]), /Would import codex/);
  assert.deepEqual(await listServers(project), []);
  await runOrThrow(project, ["mcp", "import"]);
  const users = ["code", "codex", "cursor", "desktop"].map((name) => `${name} user works`);
  assert.deepEqual(await listServers(project), [
    "cloned project needs-consent",
    ...users,
    "here local works",
    "vscode user works",
  ]);
  assert.doesNotMatch(await runOrThrow(project, ["mcp", "import", "cursor"]), /Imported/);
  assert.ok(!hasStarted(project, "cloned.ran"));
});

test("init writes a config that needs no consent and a schema beside it, and never overwrites", async (t) => {
  const project = createProject(t);
  await runOrThrow(project, ["init"]);
  const text = readProjectFile(project, "1mcp.config.json");
  const schema = JSON.parse(readProjectFile(project, JSON.parse(text).$schema));
  assert.deepEqual(
    Object.keys(JSON.parse(text)).filter((key) => !(key in schema.properties)),
    [],
  );
  await runOrThrow(project, ["trust", "--check"]);
  project.write("1mcp.config.json", "{}");
  assert.equal((await project.runCli(["init"])).code, 1);
  assert.equal(readProjectFile(project, "1mcp.config.json"), "{}");
});

test("flags beat variables, which beat the config", async (t) => {
  const project = createProject(t, { policy: { limits: { stdoutBytes: 100 } } });
  const isOutputComplete = async (flags, env) =>
    (await project.runCli(["run", ...flags, "-e", 'console.log("x".repeat(500))'], { env })).stdout.includes(
      "x".repeat(500),
    );
  assert.deepEqual(
    [
      await isOutputComplete([]),
      await isOutputComplete([], { MAX_STDOUT_BYTES: "1000" }),
      await isOutputComplete(["--max-stdout", "100"], { MAX_STDOUT_BYTES: "1000" }),
    ],
    [false, true, false],
  );
});

test("doctor names each problem and its fix, and no secret", async (t) => {
  assert.match(
    await runOrThrow(createProject(t, { mcps: [servers.probe] }), ["doctor"]),
    /probe works[^]*No problems found/,
  );
  const leaky = {
    name: "leaky",
    command: "sh",
    args: ["-c", 'echo "bad key $API_KEY" >&2; exit 3'],
    env: { API_KEY: "sk-not-for-logs" },
  };
  const project = createProject(t, {
    mcps: [
      servers.probe,
      leaky,
      { name: "absent", command: "no-such-program-here" },
      { name: "unset", command: "${NO_SUCH_VARIABLE}" },
    ],
    policy: { tools: { deny: ["probe.detsroy"] }, filesystem: { mounts: [{ source: "missing", target: "/data" }] } },
  });
  const { code, stdout } = await project.runCli(["doctor"]);
  assert.equal(code, 1);
  for (const expected of [
    /bad key \[redacted\]/,
    /no-such-program-here/,
    /NO_SUCH_VARIABLE is not set/,
    /probe\.detsroy/,
    /cannot be mounted/,
    /^4 problems/m,
  ]) {
    assert.match(stdout, expected);
  }
});
