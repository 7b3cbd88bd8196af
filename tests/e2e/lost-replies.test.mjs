// A reply that never reaches its client is reported, and sending the same script again repeats no side effect.
import assert from "node:assert/strict";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { createLedgerProject, range } from "../harness/ledger.mjs";
import { waitUntil } from "../harness/relay.mjs";

const SEND_SIX = `for (let key = 0; key < 6; key++) {
  await ledger.send({ key }); if (key === 2) await ledger.read({ key: "gate" }) } return "done"`;

/** Starts `SEND_SIX`, and calls `interrupt` after its third side effect. */
async function loseReply(project, agent, interrupt) {
  const [release, abort] = [project.inject("hold", "gate"), new AbortController()];
  const running = agent.run(SEND_SIX, {}, { signal: abort.signal });
  await project.waitForKey(2);
  await Promise.all([assert.rejects(running), interrupt ? interrupt() : abort.abort()]);
  return release;
}

const clients = {
  stdio: (project) => project.connectStdio(),
  "HTTP, 2025": async (project) => (await project.serve()).connectAgent(),
  "HTTP, 2026": async (project) => (await project.serve()).connectAgent({ modern: true }),
  "HTTP, 2026, no session": async (project) => (await project.serve()).connectAgent({ modern: true, session: null }),
};

/** Waits until the relay has seen the cancellation. */
const waitForNotice = (agent) =>
  waitUntil(async () => (await agent.run("1")).text.match(/^\[The reply to run[^]*/)?.[0], "the notice");

for (const [name, connect] of Object.entries(clients)) {
  test(`${name}: a cancelled run is reported once, and the same script continues it`, async (t) => {
    const project = createLedgerProject(t);
    const agent = await connect(project);
    const release = await loseReply(project, agent);
    assert.match(await waitForNotice(agent), /did not finish[^]*3\. ledger\.send\({"key":2}\) ok[^]*resume: .*\]\n1$/);
    assert.equal(await agent.runOrThrow("1"), "1");
    release();
    assert.match(await agent.runOrThrow(SEND_SIX), /^\[The same request was sent before.*\]\ndone$/);
    assert.deepEqual(project.readKeys(), range(6));
    assert.equal(await agent.runOrThrow(SEND_SIX), "done");
    assert.equal(project.readKeys().length, 12);
  });
}

test("a request that could not be checked against the stored runs has no side effect", async (t) => {
  const project = createLedgerProject(t);
  const code = `await ledger.read({ key: "start" }); ${SEND_SIX}`;
  const first = await project.serveSingleRelay();
  const openGate = project.inject("hold", "gate");
  const lost = (await first.connectAgent({ modern: true })).run(code);
  await project.waitForKey(2);
  await Promise.all([assert.rejects(lost), first.stop("SIGKILL")]);
  openGate();

  using database = new DatabaseSync(join(project.home, "runs.db"));
  database.exec("PRAGMA user_version = 99");
  const [relay, start] = [await project.serveSingleRelay(), project.inject("hold", "start")];
  const agent = await relay.connectAgent();
  const repeated = agent.run(code);
  await waitUntil(() => relay.child.err.includes("ledger.read"));
  database.exec("PRAGMA user_version = 1");
  start();
  assert.match((await repeated).text, /ledger\.send was not called: the relay could not check .*version 99/);
  assert.deepEqual(project.readKeys(), range(3));
});

test("a script that is sent again at once waits for the call in flight", async (t) => {
  const project = createLedgerProject(t);
  const [agent, abort] = [await project.connectStdio(), new AbortController()];
  const code = "for (let key = 0; key < 6; key++) await ledger.send({ key, ms: 200 })";
  const running = agent.run(code, {}, { signal: abort.signal }).catch(() => agent.run(code));
  await project.waitForKey(2);
  abort.abort();
  assert.deepEqual([(await running).meta.status, project.readKeys()], ["succeeded", range(6)]);
});

test("a cancellation that crosses its reply makes that reply count as lost", async (t) => {
  const project = createLedgerProject(t);
  for (const agent of [await project.connectStdio(), await (await project.serveSingleRelay()).connectAgent()]) {
    const sent = t.mock.method(agent.transport, "send");
    const first = await agent.runOrThrow("[await ledger.send({ key: 0 }), Math.random()]");
    const params = { requestId: sent.mock.calls[0].arguments[0].id };
    await agent.client.notification({ method: "notifications/cancelled", params });
    assert.ok((await agent.runOrThrow("[await ledger.send({ key: 0 }), Math.random()]")).endsWith(`]\n${first}`));
  }
  assert.deepEqual(project.readKeys(), [0, 0]);
});

test("the next process reports a run that was killed, in the reply of any tool", async (t) => {
  const project = createLedgerProject(t);
  const first = await project.connectStdio();
  (await loseReply(project, first, () => process.kill(first.transport.pid, "SIGKILL")))();
  const { content } = await (await project.connectStdio()).call("search", { pattern: "send" });
  assert.match(content[0].text, /^\[The reply to run \w+ .* It did not finish[^]*2\. ledger\.send\({"key":1}\) ok/);
  assert.match(content[1].text, /ledger\.send/);
});

test("a 2025 client's run goes on when its connection drops", async (t) => {
  const project = createLedgerProject(t);
  const relay = await project.serve();
  const first = await relay.connectAgent();
  const release = await loseReply(project, first, () => first.client.close());
  const agent = await relay.connectAgent();
  const [, run] = (await waitForNotice(agent)).match(/It is still running[^]*wait: "(\w+)"/);
  release();
  assert.deepEqual([(await agent.call("run_js", { wait: run })).text, project.readKeys()], ["done", range(6)]);
});

test("equal scripts whose clients both wait are separate runs", async (t) => {
  const project = createLedgerProject(t);
  const agent = await project.connectStdio();
  const release = project.inject("hold", 0);
  const runs = [agent.runOrThrow("ledger.send({ key: 0 })")];
  await project.waitForKey(0);
  runs.push(agent.runOrThrow("ledger.send({ key: 0 })"));
  await waitUntil(() => project.readKeys().length === 2);
  release();
  assert.deepEqual(await Promise.all(runs), ['{"sent":0}', '{"sent":0}']);
});
