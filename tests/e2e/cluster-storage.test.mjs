// A cluster whose NATS is full, empty, absent or restricted.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startNats } from "../harness/cluster.mjs";
import { createProject, waitUntil } from "../harness/relay.mjs";

const waitUntilRunSucceeds = (agent, code) => waitUntil(() => agent.runOrThrow(code).catch(() => undefined), code);

async function startReplicas(t, natsOptions, config) {
  const project = createProject(t, config);
  const nats = await startNats(project, natsOptions);
  const start = () => project.serveSingleRelay({ args: ["--cluster", nats.url] });
  return { node: nats.nodes[0], start, replicas: await Promise.all([start(), start()]) };
}

test("a write that does not fit fails with its cause, and the cluster goes on", async (t) => {
  const { replicas, start } = await startReplicas(t, { jetstream: "max_file_store: 20MB" });
  const agent = await replicas[0].connectAgent();
  await agent.runOrThrow('write("/a", "kept")');
  const failure = await agent.runOrThrow('write("/big", "x".repeat(30e6)).catch((e) => `${e.code} ${e.message}`)');
  assert.match(failure, /^ENOSPC.*JetStream storage is full/);
  await agent.runOrThrow('write("/b", "x".repeat(3e6))');
  await Promise.all(replicas.map((replica) => replica.stop("SIGKILL")));
  const code = '[await read("/a"), (await read("/b")).length, await fs.exists("/big")]';
  assert.equal(await (await (await start()).connectAgent()).runOrThrow(code), '["kept",3000000,false]');
});

test("a store that small files have filled still serves reads, and a removal frees it", async (t) => {
  const { replicas } = await startReplicas(t, { jetstream: "max_file_store: 4MB" });
  const agent = await replicas[0].connectAgent();
  const fill = 'for (let n = 0; ; n++) await write(`/d/${n}`, "x".repeat(50_000))';
  assert.match((await agent.run(fill)).text, /JetStream storage is full/);
  await replicas[0].stop("SIGKILL");
  const other = await waitUntil(() => replicas[1].connectAgent().catch(() => undefined), "the takeover");
  // If the full store could not record the first run's end, a notice of that run comes first.
  assert.match(await waitUntilRunSucceeds(other, '(await read("/d/3")).length'), /^50000$/m);
  await other.runOrThrow('await fs.remove("/d", { recursive: true }); await write("/new", "x".repeat(1e6))');
});

test("the cluster recovers when NATS returns with an empty store", async (t) => {
  const { node, replicas } = await startReplicas(t);
  const agent = await replicas[0].connectAgent();
  await agent.runOrThrow('write("/a", "old")');
  await node.stop();
  rmSync(node.store, { recursive: true });
  await node.start();
  await waitUntilRunSucceeds(agent, 'await write("/b", "new"); "done"');
  assert.equal(await (await replicas[1].connectAgent()).runOrThrow('read("/b")'), "new");
});

test("a session outlasts an outage that is longer than sessionTtlMs", async (t) => {
  const { node, replicas } = await startReplicas(t, {}, { sessionTtlMs: 5000 });
  const { sessionId } = await replicas[0].createAppSession();
  const agent = await replicas[1].connectAgent({ session: sessionId, modern: true });
  await agent.runOrThrow('write("/a", "kept")');
  await node.stop("SIGINT");
  await sleep(8000);
  await node.start();
  assert.equal(await waitUntilRunSucceeds(agent, 'read("/a")'), "kept");
});

const ACCOUNT = `accounts { A { jetstream { max_file: 100MB, max_bytes_required: true }, users: [{ user: a }] } }
  no_auth_user: a`;

for (const [name, options] of [
  ["two servers", { size: 2 }],
  ["max_bytes_required", { extra: ACCOUNT }],
  ["a max_payload of 128 KB", { extra: "max_payload: 128KB" }],
]) {
  test(`a cluster works with ${name}`, async (t) => {
    const { replicas } = await startReplicas(t, options);
    const [owner, other] = [await replicas[0].connectAgent(), await replicas[1].connectAgent()];
    assert.equal((await other.call("write", { path: "/a", content: "x".repeat(1e6) })).isError, false);
    await owner.runOrThrow('write("/b", "y")');
    await replicas[0].stop();
    assert.equal(await other.runOrThrow('(await read("/a")).length + (await read("/b"))'), "1000000y");
  });
}
