// What only a cluster does. scripts/test also runs other files' tests against one.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { connect } from "node:http2";
import { join } from "node:path";
import { test } from "node:test";
import { convertTo1MCP } from "@onemcp/ai-sdk";
import { Browser } from "../harness/browser.mjs";
import { Cluster, createCertificate, startNats } from "../harness/cluster.mjs";
import { TOKEN, createProject, servers, waitUntil } from "../harness/relay.mjs";

const config = { mcps: [{ ...servers.probe, shared: true }], browser: { servers: ["probe"] } };
const waitUntilRunSucceeds = (agent, code) => waitUntil(() => agent.runOrThrow(code).catch(() => undefined), code);

/** An app session that the replica at `index` owns, and an agent that reaches it through `via`. */
async function createSessionOnReplica(cluster, index, via = cluster) {
  const credentials = await cluster.replicas[index].createAppSession();
  return { credentials, agent: await via.connectAgent({ session: credentials.sessionId, modern: true }) };
}

test("under load, killing each replica and a NATS server loses no acknowledged file and repeats no side effect", async (t) => {
  const project = createProject(t, config);
  const cluster = await Cluster.start(project, { natsSize: 3 });
  const callLog = project.write("ledger", "");
  const sessions = await Promise.all([0, 1, 2].map((index) => createSessionOnReplica(cluster, index)));
  const page = await (await Browser.launch("chromium", project)).openSite(cluster);
  await page.evaluate((credentials) => window.attach(credentials), sessions[0].credentials);
  const agents = [...sessions.map(({ agent }) => agent), await cluster.connectAgent()];
  const acknowledged = agents.map(() => []);
  const load = new AbortController();
  t.after(() => load.abort());
  const workers = agents.map(async (agent, worker) => {
    for (let n = 0; !load.signal.aborted && n < 20_000; n++) {
      const code = `await probe.record({ file: ${JSON.stringify(callLog)}, line: "${worker}-${n}" }); await probe.wait({ ms: 20 }); await write("/f/${n}", "${n}")`;
      await agent.runOrThrow(code).then(
        () => acknowledged[worker].push(n),
        () => new Promise((resolve) => setTimeout(resolve, 50)),
      );
    }
  });
  const waitForProgress = async () => {
    const before = acknowledged.map((list) => list.length);
    await waitUntil(
      () => acknowledged.every((list, worker) => list.length > before[worker] + 3),
      "every session to be served",
      120_000,
    );
  };
  await waitForProgress();
  for (const injectFailure of [0, 1, 2]
    .map((index) => () => cluster.replace(index))
    .toSpliced(2, 0, () => project.nats.nodes[0].stop())) {
    await injectFailure();
    await waitForProgress();
  }
  load.abort();
  await Promise.all(workers);

  const sent = readFileSync(callLog, "utf8").trim().split("\n");
  assert.equal(new Set(sent).size, sent.length);
  for (const [worker, agent] of agents.entries()) {
    const code = `Promise.all(${JSON.stringify(acknowledged[worker])}.map(async (n) => Number(await read("/f/" + n))))`;
    assert.deepEqual(JSON.parse(await agent.runOrThrow(code, { runtime: "backend" })), acknowledged[worker]);
    assert.ok(acknowledged[worker].every((n) => sent.includes(`${worker}-${n}`)));
  }
  await waitUntil(async () => (await agents[0].run("1")).meta?.runtime === "browser", "the tab to attach again");
});

test("a run whose replica dies fails with the calls it had sent, and its files open elsewhere", async (t) => {
  const project = createProject(t, config);
  const cluster = await Cluster.start(project);
  const callLog = project.write("ledger", "");
  const { agent } = await createSessionOnReplica(cluster, 0, cluster.replicas[1]);
  await agent.runOrThrow(`
    for (let i = 0; i < 12; i++) await write("/big", String(i).padEnd(700_000, "x"));
    for (const line of ["a", "b", "c"]) await write("/d/log", line, { mode: "append" });
    await fs.rename("/d", "/e"); await fs.mkdir("/empty"); await write("/gone", ""); await fs.remove("/gone")`);
  const running = agent.run(
    `await probe.record({ file: ${JSON.stringify(callLog)}, line: "once" }); await new Promise((r) => setTimeout(r, 50_000))`,
  );
  await waitUntil(() => readFileSync(callLog, "utf8"));
  await cluster.replicas[0].stop("SIGKILL");
  assert.match((await running).text, /disconnected[^]*probe\.record\(/);
  const files = await agent.runOrThrow(
    `[(await fs.readdir("/")).filter((n) => n !== "tools"), await read("/e/log"), (await read("/big")).slice(0, 3), (await fs.stat("/big")).size]`,
  );
  assert.match(files, /^\[The reply to run [^]*probe\.record\([^]*run_js {resume:/);
  assert.equal(files.split("\n").at(-1), '[["big","e","empty"],"abc","11x",700000]');
  assert.equal(readFileSync(callLog, "utf8"), "once\n");
});

test("a replica that was paused while its session moved does not act for it again", async (t) => {
  const project = createProject(t, config);
  const cluster = await Cluster.start(project);
  const callLog = project.write("ledger", "");
  const { credentials, agent: direct } = await createSessionOnReplica(cluster, 0, cluster.replicas[0]);
  const record = (line) => `await probe.record({ file: ${JSON.stringify(callLog)}, line: "${line}" });`;
  const stale = direct.run(
    `${record("early")} await new Promise((r) => setTimeout(r, 2500)); await write("/a", "stale"); ${record("late")}`,
  );
  await waitUntil(() => readFileSync(callLog, "utf8"));
  cluster.replicas[0].child.kill("SIGSTOP");
  const other = await cluster.replicas[1]
    .connectAgent({ session: credentials.sessionId, modern: true })
    .finally(() => cluster.replicas[0].child.kill("SIGCONT"));
  await other.runOrThrow('await write("/a", "fresh")');
  assert.equal((await stale).isError, true);
  assert.equal(await waitUntilRunSucceeds(direct, 'read("/a")'), "fresh");
  assert.equal(readFileSync(callLog, "utf8"), "early\n");
});

test("an app's tools and approvals, and a busy replica's computing, cross replicas", async (t) => {
  const project = createProject(t, config);
  const cluster = await Cluster.start(project, { env: { ONEMCP_LOG: "onemcp=debug" } });
  const { client, cleanup } = await convertTo1MCP(
    { twice: { execute: ({ n }) => n * 2 } },
    { relayUrl: cluster.url, token: TOKEN, onApproval: () => true },
  );
  t.after(cleanup);
  const run = async (n) => {
    const code = `console.log("n"); await probe.destroy(); await probe.wait({ ms: 200 }); await write("/${n}", "${n}"); tools.twice({ n: Number(await read("/${n}")) })`;
    assert.equal((await client.callTool({ name: "run_js", arguments: { code } })).content[0].text, `n\n${n * 2}`);
  };
  await waitUntil(async () => {
    await Promise.all(Array.from({ length: 100 }, (_, n) => run(n)));
    return cluster.replicas.filter((replica) => replica.child.err.includes("hosting an engine")).length === 2;
  }, "both other replicas to host engines");
});

test("a session expires in JetStream, and the console sees every replica's runs", async (t) => {
  const cluster = await Cluster.start(createProject(t, { sessionTtlMs: 4000 }));
  const sessions = [];
  for (const index of [0, 1, 2]) {
    const { credentials, agent } = await createSessionOnReplica(cluster, index);
    await agent.runOrThrow('write("/a", "x")');
    sessions.push(credentials.sessionId);
  }
  await waitUntil(async () => {
    let seen = "";
    const stop = AbortSignal.timeout(1000);
    await (
      await cluster.fetch("/api/events", { signal: stop })
    ).body
      .pipeTo(new WritableStream({ write: (bytes) => void (seen += Buffer.from(bytes)) }))
      .catch(() => {});
    return sessions.every((id) => seen.includes(id));
  }, "all three runs in one stream");
  const stored = async () =>
    (await (await fetch(cluster.project.nats.nodes[0].streams)).json()).account_details[0].stream_detail.find((s) =>
      s.name.endsWith("files"),
    ).state.messages;
  await waitUntil(async () => (await stored()) === 0, "the sessions' files to be purged");
  assert.equal((await cluster.fetch(`/session/${sessions[0]}/mcp`, { json: {} })).status, 404);
});

test("SIGTERM drains: the replica is not ready, its run finishes, and new ones wait for the next owner", async (t) => {
  const project = createProject(t, config);
  const cluster = await Cluster.start(project);
  const { agent } = await createSessionOnReplica(cluster, 0, cluster.replicas[1]);
  const gate = join(project.root, "gate");
  const running = agent.runOrThrow(`await probe.wait({ file: ${JSON.stringify(gate)} }); await write("/a", "done")`);
  await waitUntil(async () => (await agent.runOrThrow("(await probe.state()).maxInFlight")) === "1");
  const stopped = cluster.replicas[0].stop();
  await waitUntil(async () => (await cluster.replicas[0].fetch("/readyz")).status === 503);
  // They are retried until the session moves, so some are on their way to the replica when it exits.
  const waiting = Array.from({ length: 30 }, () => agent.runOrThrow('read("/a")'));
  project.write(gate, "");
  assert.deepEqual(await Promise.all(waiting), Array(30).fill("done"));
  await running;
  assert.equal(await stopped, 0);
});

test("with NATS unreachable requests get a retryable error, and the relay recovers by itself", async (t) => {
  const project = createProject(t);
  const cluster = await Cluster.start(project);
  const agent = await cluster.connectAgent();
  await agent.runOrThrow('write("/a", "kept")');
  await project.nats.nodes[0].stop("SIGINT");
  await waitUntil(async () => (await cluster.replicas[0].fetch("/readyz")).status === 503);
  const refused = await cluster.fetch("/session/default/mcp", { json: {} });
  assert.deepEqual([refused.status, refused.headers.get("retry-after")], [503, "1"]);
  assert.match((await refused.json()).error, /NATS is unreachable/);
  await project.nats.nodes[0].start();
  assert.equal(await waitUntilRunSucceeds(agent, 'read("/a")'), "kept");
});

test("the documented proxy config serves HTTP/2 over TLS and does not buffer events", async (t) => {
  const cluster = await Cluster.start(createProject(t));
  const { sessionId, attachToken } = await cluster.createAppSession();
  const connection = connect(cluster.secureUrl, { ca: readFileSync(cluster.tls.ca) });
  const events = connection.request({
    ":path": `/session/${sessionId}/events`,
    authorization: `Bearer ${attachToken}`,
  });
  let text = "";
  events.on("data", (chunk) => (text += chunk));
  await waitUntil(() => text.includes('"hello"'));
  await once(connection.close() ?? events.close() ?? connection, "close");
});

test("credentials and TLS work, a mismatch is refused at start-up, and keys rotate with an overlap", async (t) => {
  const project = createProject(t, {});
  const { ca, cert, key } = createCertificate(project);
  const { url } = await startNats(project, {
    extra: `tls { cert_file: "${cert}", key_file: "${key}" }\nauthorization { user: relay, password: "p@ss" }`,
  });
  const [args, env] = [["--cluster", url.replace("nats://", "tls://relay:p%40ss@")], { NATS_CA: ca }];
  const getStartupError = async (extraArgs, extraEnv) =>
    (await project.runCli(["serve", "--port", "0", ...extraArgs], { env: { ...env, ...extraEnv } })).stderr;
  assert.match(await getStartupError(["--cluster", url]), /cannot connect to NATS.*authorization/);
  const createKeyIn = async (directory) => (
    project.write("1mcp.config.json", { signingKeyPath: directory }),
    (await project.runCli(["key"])).stdout.trim()
  );
  const [oldKey, newKey] = [await createKeyIn("old"), await createKeyIn("new")];
  const configure = (signingKeyPath, trustedKeys) =>
    (project.flags = ["-c", project.write(`${signingKeyPath}.json`, { signingKeyPath, relay: { trustedKeys } })]);

  configure("old", [newKey]);
  const first = await project.serveSingleRelay({ args, env });
  assert.match(await getStartupError(args, { ONEMCP_TOKEN: "another" }), /different API token/);
  configure("new", []);
  assert.match(await getStartupError(args), /different signing key/);
  configure("new", [oldKey]);
  const second = await project.serveSingleRelay({ args, env });
  await (await first.connectAgent()).runOrThrow('write("/a", "kept")');
  await first.stop();
  rmSync(join(project.dir, "old"), { recursive: true });
  assert.equal(await (await second.connectAgent()).runOrThrow('read("/a")'), "kept");
});
