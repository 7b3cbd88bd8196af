// The main job on the backend: the four tools, over both transports, to clients of both eras.
import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Project, TOKEN, createProject, servers, waitUntil } from "../harness/relay.mjs";

const clients = {
  "stdio, 2025": (project) => project.connectStdio(),
  "stdio, 2026": (project) => project.connectStdio({ modern: true }),
  "HTTP, 2025": async (project) => (await project.serve()).connectAgent(),
  "HTTP, 2026": async (project) => (await project.serve()).connectAgent({ modern: true }),
};

for (const [name, connect] of Object.entries(clients)) {
  test(`${name}: a script chains two published servers, and the next run sees its file but not its variables`, async (t) => {
    const project = createProject(t, {});
    const note = project.write("shared/note.txt", "hello from the host");
    project.write("1mcp.config.json", { mcps: [servers.everything, servers.filesystem(join(project.dir, "shared"))] });
    const agent = await connect(project);
    assert.deepEqual((await agent.client.listTools()).tools.map((tool) => tool.name).toSorted(), [
      "read",
      "run_js",
      "search",
      "write",
    ]);
    const first = await agent.run(`
      const { content }: { content: string } = await filesystem.readTextFile({ path: ${JSON.stringify(note)} });
      globalThis.echoed = await everything.echo({ message: content });
      await write("/out/echo.txt", echoed);
      console.log("saved");
      return { length: echoed.length };`);
    assert.equal(first.text, 'saved\n{"length":25}');
    assert.deepEqual([first.meta.runtime, first.meta.exitCode, first.meta.calls], ["backend", 0, 2]);
    assert.match(first.meta.capsule, /^[0-9a-f]{64}$/);
    assert.equal(
      await agent.runOrThrow(`[await read("/out/echo.txt"), typeof echoed]`),
      '["Echo: hello from the host","undefined"]',
    );
  });

  test(`${name}: progress passes through, and a cancelled run cancels its call`, async (t) => {
    const agent = await connect(createProject(t, { mcps: [servers.everything, servers.probe] }));
    const seen = [];
    await agent.run(
      "await everything.triggerLongRunningOperation({ duration: 0.3, steps: 3 })",
      {},
      { onprogress: (project) => seen.push(project.progress) },
    );
    assert.deepEqual(seen.slice(0, 2), [1, 2]);
    const abort = new AbortController();
    const waiting = agent.run("await probe.wait({ ms: 600000 })", {}, { signal: abort.signal });
    await waitUntil(async () => (await agent.runOrThrow("(await probe.state()).inFlight")) === "1");
    abort.abort();
    await assert.rejects(waiting);
    await waitUntil(async () => (await agent.runOrThrow("(await probe.state()).cancelled")) === "1");
  });
}

describe("on one relay", () => {
  let project, agent;
  before(async () => {
    project = new Project({ mcps: [{ ...servers.probe, direct: ["echo"] }] });
    agent = await project.connectStdio();
  });
  after(() => project.close());

  test("write, read and search work on the session's files", async () => {
    await agent.call("write", { path: "/notes/a.txt", content: "one\ntwo\n" });
    await agent.call("write", { path: "/notes/a.txt", content: "dGhyZWUK", mode: "append", encoding: "base64" });
    assert.equal((await agent.call("write", { path: "/notes/a.txt", content: "", mode: "create" })).isError, true);
    assert.equal(
      (
        await agent.call("write", {
          path: "/notes/a.txt",
          edits: [
            { old: "one", new: "1" },
            { old: "absent", new: "" },
          ],
        })
      ).isError,
      true,
    );
    await agent.call("write", { path: "/notes/a.txt", edits: [{ old: "two", new: "2" }] });
    assert.equal((await agent.call("read", { path: "/notes/a.txt" })).text, "one\n2\nthree\n");
    assert.equal((await agent.call("read", { path: "/notes/a.txt", offset: 1, limit: 1 })).text, "2\n");
    assert.equal(
      (await agent.call("read", { path: "/notes/a.txt", encoding: "base64" })).text,
      btoa("one\n2\nthree\n"),
    );
    assert.match((await agent.call("read", { path: "/notes/a.txt", maxBytes: 6 })).text, /^one\n2\n\[.*offset: 2\]$/);
    assert.equal(
      (await agent.call("search", { pattern: "**/*.txt", type: "files", path: "/notes" })).text,
      "/notes/a.txt",
    );
    assert.equal((await agent.call("search", { pattern: "THR.E", path: "/notes" })).text, "/notes/a.txt:3: three");
  });

  test("a host file is out of reach", async () => {
    for (const path of [project.flags[1], `/../../..${project.flags[1]}`, "/etc/passwd", "../session.json"]) {
      assert.equal((await agent.call("read", { path })).isError, true, path);
      assert.match((await agent.run(`await read(${JSON.stringify(path)})`)).text, /^Error/, path);
    }
  });

  test("a script gets the call's args, env, stdin and cwd, and nothing of the host's", async () => {
    const input = { args: ["a", 2], env: { ONLY: "this" }, stdin: "in", cwd: "/work" };
    const text = await agent.runOrThrow(
      `await write("x", "y"); [process.argv.slice(-2), process.env, stdin, await read("/work/x")]`,
      input,
    );
    assert.deepEqual(JSON.parse(text), [["a", "2"], { ONLY: "this" }, "in", "y"]);
  });

  test("a wrong input is named", async () => {
    assert.match((await agent.call("run_js", {})).text, /missing field `code`/);
    assert.match((await agent.run("1", { runtime: "cloud" })).text, /runtime.*`auto`, `browser`, `backend`/);
    assert.match((await agent.run("1", { runtime: "browser" })).text, /no browser/i);
    assert.match((await agent.run("1", { policy: { limits: { timeout: 1 } } })).text, /timeoutMs/);
  });

  test("a failed run keeps its output, shows the line and the shape, and lists its calls", async () => {
    const { text, isError } = await agent.run(
      'console.log("so far");\nconst r = await probe.count({ key: "k" });\nreturn r.items.length;',
    );
    assert.equal(isError, true);
    assert.match(
      text,
      /^so far\nTypeError: .*\n {2}at line 3,[^]*return r\.items\.length;[^]*probe\.count returned: .*count: number[^]*1\. probe\.count\({"key":"k"}\) ok\n.*run_js {resume: "\w+"}.*$/,
    );
  });

  test("an unknown server or tool is caught before any call", async () => {
    for (const [call, nearest] of [
      ["probe.cuont()", /probe\.count/],
      ["proeb.count()", /probe/],
      ['tools["prob"].count()', /probe/],
    ]) {
      const { text, meta } = await agent.run(`await probe.count({ key: "early" });\nawait ${call}`);
      assert.match(text, nearest);
      assert.match(text, /line 2/);
      assert.equal(meta.calls, 0);
    }
  });

  test("a tool picked as the script runs is callable", async () => {
    assert.equal(
      await agent.runOrThrow(
        'const [s, t] = ["pro" + "be", "ec" + "ho"]; [await tools[s][t]({ a: 1 }), await probe[t]({ b: 2 })]',
      ),
      '[{"a":1},{"b":2}]',
    );
  });

  test("oversized output goes to a file, and the reply shows its start and shape", async () => {
    const { text } = await agent.run("Array.from({ length: 5000 }, (_, id) => ({ id, name: 'row' }))");
    assert.ok(text.length <= 20_000 && text.startsWith('[{"id":0,'));
    assert.match(text, /id: number/);
    assert.equal(await agent.runOrThrow(`JSON.parse(await read("${text.match(/is in (\S+):/)[1]}")).length`), "5000");
  });

  test("files and stubs are resources", async () => {
    await agent.call("write", { path: "/a b/é.txt", content: "text" });
    const { resources } = await agent.client.listResources();
    const contents = async (name) =>
      (await agent.client.readResource({ uri: resources.find((r) => r.name === name).uri })).contents[0].text;
    assert.equal(await contents("/a b/é.txt"), "text");
    assert.match(await contents("/tools/mcp__probe_echo.d.ts"), /echo/);
  });

  test("run_js names the config's packages", async (t) => {
    const { client } = await createProject(t, { npm: { dependencies: { lodash: "^4", zod: "^4" } } }).connectStdio();
    assert.match((await client.listTools()).tools[0].description, /npm packages: lodash, zod, yaml, /);
  });

  test("a direct tool is listed and called beside the four", async () => {
    assert.ok((await agent.client.listTools()).tools.some((tool) => tool.name === "echo"));
    assert.equal((await agent.call("echo", { session: "data" })).text, '{"session":"data"}');
  });
});

describe("sessions", () => {
  test("a stateless call gets a session, whose handle the text names once it holds files", async (t) => {
    const agent = await (await createProject(t).serve()).connectAgent({ session: null, modern: true });
    const empty = await agent.run("1");
    assert.equal(empty.text, "1");
    assert.equal(await agent.runOrThrow("2", { session: empty.meta.session }), "2");
    const { text, meta } = await agent.run('await write("/a", "kept"); 1');
    assert.ok(text.includes(meta.session));
    assert.equal(await agent.runOrThrow('await read("/a")', { session: meta.session }), "kept");
    assert.equal(await agent.runOrThrow('await fs.exists("/a")'), "false");
    assert.match((await agent.run("1", { session: "guess" })).text, /no session guess/);
  });

  test("a session in the URL cannot be left, and two older clients do not share one", async (t) => {
    const relay = await createProject(t).serve();
    const [one, two] = [await relay.connectAgent({ session: null }), await relay.connectAgent({ session: null })];
    const { meta } = await one.run('await write("/a", "x")');
    assert.deepEqual(
      [await one.runOrThrow('await fs.exists("/a")'), await two.runOrThrow('await fs.exists("/a")')],
      ["true", "false"],
    );
    assert.match((await (await relay.connectAgent()).run("1", { session: meta.session })).text, /one session/);
  });

  test("files and connected clients last across a restart", async (t) => {
    const project = createProject(t);
    const relay = await project.serve();
    const agents = [await relay.connectAgent({ session: "named" }), await relay.connectAgent({ session: null })];
    for (const agent of agents) await agent.runOrThrow('await write("/a", "kept")');
    await relay.stop("SIGKILL");
    await project.serve({ port: relay.port });
    for (const agent of agents) assert.equal(await agent.runOrThrow('await read("/a")'), "kept");
  });

  test("an idle temporary session expires with its files; a named or a connected one does not", async (t) => {
    const project = createProject(t, { sessionTtlMs: 3000 });
    const relay = await project.serveSingleRelay();
    const [stateless, named, connected] = await Promise.all(
      [{ session: null, modern: true }, { modern: true }, { session: null }].map((o) => relay.connectAgent(o)),
    );
    for (const agent of [named, connected]) await agent.runOrThrow('await write("/a", "kept")');
    const { session } = (await stateless.run('await write("/a", "x")')).meta;
    await waitUntil(() => !existsSync(join(project.home, "sessions", session)));
    assert.match((await stateless.run("1", { session })).text, /expired/);
    assert.equal((await relay.fetch(`/session/${session}/mcp`, { json: {} })).status, 404);
    for (const agent of [named, connected]) assert.equal(await agent.runOrThrow('await read("/a")'), "kept");
  });
});

describe("HTTP", () => {
  const getStatus = (relay, path, headers, method = "POST") =>
    new Promise((resolve) =>
      request(relay.url + path, { method, headers }, (response) => resolve(response.resume().statusCode)).end(),
    );

  test("the token, the Host and the Origin are checked", async (t) => {
    const relay = await createProject(t, {
      browser: { allowedOrigins: ["https://app.example"] },
      relay: { sessionsPerMinute: 2 },
    }).serveSingleRelay();
    const authorization = `Bearer ${TOKEN}`;
    for (const path of ["/mcp", "/session/default/mcp", "/session", "/session/default/app"]) {
      assert.equal(await getStatus(relay, path, {}), 401, path);
      assert.equal(await getStatus(relay, path, { authorization: "Bearer wrong" }), 401, path);
      assert.equal(await getStatus(relay, path, { authorization, host: "rebound.example" }), 403, path);
      assert.equal(await getStatus(relay, path, { authorization, origin: "https://other.example" }), 403, path);
    }
    assert.equal(await getStatus(relay, "/healthz", {}, "GET"), 200);
    assert.equal(await getStatus(relay, "/healthz", { host: "rebound.example" }, "GET"), 403);
    const { sessionId, attachToken } = await relay.createAppSession();
    assert.equal(await getStatus(relay, `/session/${sessionId}/mcp`, { authorization: `Bearer ${attachToken}` }), 401);
    const fromPage = [];
    for (let i = 0; i < 5; i++) fromPage.push(await getStatus(relay, "/session", { origin: "https://app.example" }));
    assert.equal(fromPage[0], 200);
    assert.ok(fromPage.includes(429));
  });

  test("behind a proxy, the address that the proxy adds is the one that is rate-limited", async (t) => {
    const relay = await createProject(t, { relay: { sessionsPerMinute: 1, behindProxy: true } }).serveSingleRelay();
    const from = (addresses) =>
      getStatus(relay, "/session", { origin: "http://localhost", "x-forwarded-for": addresses });
    assert.ok((await Promise.all([1, 2, 3].map((n) => from(`192.0.2.${n}, 192.0.2.9`)))).includes(429));
    assert.equal(await from("192.0.2.10"), 200);
  });

  test("--no-auth works on loopback only, and not for a page on another origin", async (t) => {
    const project = createProject(t);
    assert.match((await project.runCli(["serve", "--no-auth", "--bind", "0.0.0.0"])).stderr, /loopback only/);
    const relay = await project.serve({ args: ["--no-auth"] });
    assert.equal(await getStatus(relay, "/session", {}), 200);
    assert.equal(await getStatus(relay, "/mcp", { origin: "http://localhost:1" }), 401);
  });

  test("SIGTERM lets a run in flight finish", async (t) => {
    const relay = await createProject(t, { mcps: [servers.probe] }).serve();
    const agent = await relay.connectAgent();
    const running = agent.runOrThrow('(await probe.wait({ ms: 1500, value: "done" })).value');
    await waitUntil(async () => (await agent.runOrThrow("(await probe.state()).maxInFlight")) === "1");
    const stopped = relay.stop();
    assert.equal(await running, "done");
    assert.equal(await stopped, 0);
  });
});

describe("the command line", () => {
  test("run takes a file, stdin or code, and exits with the script's code", async (t) => {
    const project = createProject(t);
    assert.deepEqual(
      await project.runCli(["run", project.write("a.ts", "console.error('e'); const n: number = 2; n * 21")]),
      { code: 0, stdout: "42\n", stderr: "e\n" },
    );
    assert.equal((await project.runCli(["run", "-"], { input: "'piped'" })).stdout, "piped\n");
    assert.equal(
      (await project.runCli(["run", "--stdin", "-e", "stdin + process.argv.at(-1)", "b"], { input: "a" })).stdout,
      "ab\n",
    );
    const failed = await project.runCli(["run", "--json", "-e", "console.log(1); throw new Error('no')"]);
    assert.partialDeepStrictEqual(
      [failed.code, JSON.parse(failed.stdout)],
      [1, { exitCode: 1, output: "1\n", runtime: "backend" }],
    );
    assert.deepEqual(readdirSync(join(project.home, "sessions")), []);
  });

  test("a flag beats the environment, which beats the config", async (t) => {
    const project = createProject(t, { policy: { limits: { timeoutMs: 70 } } });
    const spin = ["run", "-e", "for (;;);"];
    const env = { TIMEOUT_MS: "80" };
    for (const [ms, result] of [
      [70, await project.runCli(spin)],
      [80, await project.runCli(spin, { env })],
      [90, await project.runCli([...spin, "--timeout", "90"], { env })],
    ]) {
      assert.equal(result.code, 124);
      assert.match(result.stderr, new RegExp(`after ${ms} ms`));
    }
  });

  test("the key and the token are made once, for their owner alone", async (t) => {
    const project = createProject(t, undefined, { env: { ONEMCP_TOKEN: "" } });
    const keys = await Promise.all([1, 2, 3].map(() => project.runCli(["key"])));
    assert.equal(new Set(keys.map((key) => key.stdout)).size, 1);
    assert.match(keys[0].stdout, /^[0-9a-f]{64}\n$/);
    assert.equal((await project.runCli(["token"])).stdout, readFileSync(join(project.home, "token"), "utf8"));
    for (const file of ["token", "keys/signing.key"])
      assert.equal(statSync(join(project.home, file)).mode & 0o777, 0o600);
    assert.match((await project.runCli(["completions", "bash"])).stdout, /--max-memory/);
  });

  test("mcp serve answers what was piped in, with no handshake, then exits", async (t) => {
    const requests = [
      { method: "initialize", params: { capabilities: {} } },
      { method: "tools/list" },
      {
        method: "tools/call",
        params: { name: "run_js", arguments: { code: "await new Promise((r) => setTimeout(r, 5500)); 'late'" } },
      },
    ];
    const project = createProject(t);
    const pipeRequests = async (some) => {
      const { code, stdout } = await project.runCli(["mcp", "serve"], {
        input: some.map((r, id) => `${JSON.stringify({ jsonrpc: "2.0", id, ...r })}\n`).join(""),
      });
      assert.equal(code, 0);
      return stdout
        .trim()
        .split("\n")
        .map(JSON.parse)
        .toSorted((a, b) => a.id - b.id)
        .map((reply) => reply.result);
    };
    const [initialized, listing, late] = await pipeRequests(requests);
    assert.deepEqual([initialized.serverInfo.name, listing.tools.length, late.content[0].text], ["1mcp", 4, "late"]);
    assert.equal((await pipeRequests([requests[1]]))[0].tools.length, 4);
  });
});
