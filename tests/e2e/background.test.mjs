// Runs that outlast a request: `background`, `wait`, heartbeats and MCP tasks.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createLedgerProject } from "../harness/ledger.mjs";
import { waitUntil } from "../harness/relay.mjs";

const GATED = 'await ledger.send({ key: 0 }); await ledger.read({ key: "gate" }); return "done"';
const sleepFor = (ms) => `await new Promise((resolve) => setTimeout(resolve, ${ms}));`;
const waitForEnd = (agent, run, input) => agent.call("run_js", { wait: run, ...input });

/** Starts `code` in the background, and returns its final reply. */
async function runInBackground(agent, code, input) {
  const reply = await agent.run(code, { background: true, ...input });
  return reply.meta.status === "running" ? waitForEnd(agent, reply.meta.run) : reply;
}

/** Sends a request of revision 2026-07-28 from a client that accepts tasks and prompts. */
function sendRequest(relay, method, params) {
  const capabilities = { extensions: { "io.modelcontextprotocol/tasks": {} }, elicitation: { form: {} } };
  const meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": { name: "test", version: "1" },
    "io.modelcontextprotocol/clientCapabilities": params.capabilities ?? capabilities,
  };
  const headers = {
    accept: "application/json, text/event-stream",
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": method,
    "mcp-name": params.name ?? params.taskId,
  };
  const json = { jsonrpc: "2.0", id: 1, method, params: { ...params, capabilities: undefined, _meta: meta } };
  return relay.fetch("/session/default/mcp", { json, headers });
}

test("only computation counts against timeoutMs, unless a narrower policy sets it", async (t) => {
  const project = createLedgerProject(t, { policy: { limits: { timeoutMs: 1000, backgroundTimeoutMs: 6000 } } });
  const agent = await (await project.serve()).connectAgent();
  const [waiting, narrowed, endless] = await Promise.all([
    runInBackground(agent, `console.log("a"); ${sleepFor(2000)} return "b"`),
    runInBackground(agent, sleepFor(5000), { policy: { limits: { timeoutMs: 1500 } } }),
    runInBackground(agent, sleepFor(60_000)),
  ]);
  assert.deepEqual([waiting.text, waiting.meta.status], ["a\nb", "succeeded"]);
  assert.match(narrowed.text, /^Timed out after 1500 ms/);
  assert.match(endless.text, /^Timed out after 6000 ms \(policy\.limits\.backgroundTimeoutMs/);
  assert.match(
    (await runInBackground(agent, "for (;;);")).text,
    /^Timed out after 1000 ms \(policy\.limits\.timeoutMs/,
  );
});

test("another process can wait for a run, cancel it and resume it", async (t) => {
  const project = createLedgerProject(t);
  const [first, second] = [await project.connectStdio(), await project.connectStdio()];
  const release = project.inject("hold", "gate");
  const { text, meta, isError } = await first.run(GATED, { background: true });
  assert.deepEqual([meta.status, isError, text.includes(`wait: "${meta.run}"`)], ["running", false, true]);
  await project.waitForKey(0);
  assert.equal((await waitForEnd(second, meta.run, { cancel: true })).meta.status, "cancelled");
  assert.equal((await second.call("run_js", { resume: meta.run })).meta.status, "running");
  release();
  assert.deepEqual([(await waitForEnd(first, meta.run)).text, project.readKeys()], ["done", [0]]);
});

test("a wait that ends first gives only the new output, and a slow run sends heartbeats and keep-alives", async (t) => {
  const project = createLedgerProject(t);
  const relay = await project.serve();
  const agent = await relay.connectAgent();
  const code = `console.log("old"); ${sleepFor(3000)} console.log("new"); ${sleepFor(100_000)}`;
  const started = await agent.run(code, { background: true });
  const progress = [];
  const [waited, slow, response] = await Promise.all([
    waitForEnd(agent, started.meta.run),
    agent.run(`${sleepFor(16_000)} 1`, {}, { onprogress: (update) => progress.push(update.progress) }),
    sendRequest(relay, "tools/call", {
      name: "run_js",
      arguments: { code: `${sleepFor(16_000)} 2` },
      capabilities: {},
    }),
  ]);
  const lines = `${started.text}\n${waited.text}`.split("\n");
  assert.deepEqual([lines.filter((line) => !line.startsWith("[")), waited.meta.status], [["old", "new"], "running"]);
  assert.ok(slow.text === "1" && progress.length >= 2 && progress[1] > progress[0], progress.join());
  assert.match(await response.text(), /^\n+{.*"text":"2"/);
  await waitForEnd(agent, started.meta.run, { cancel: true });
});

test("inputs that contradict each other are named", async (t) => {
  const agent = await createLedgerProject(t).connectStdio();
  for (const [input, expected] of [
    [{}, /missing field `code`/],
    [{ cancel: true }, /`cancel` needs `wait`/],
    [{ wait: "a", code: "1" }, /`wait` runs no `code`/],
    [{ wait: "a", resume: "a" }, /either `resume` or `wait`/],
  ]) {
    assert.match((await agent.call("run_js", input)).text, expected);
  }
  assert.equal(await agent.runOrThrow("1", { resume: "", wait: null, cancel: false }), "1");
});

test("a client that accepts tasks polls a slow run, answers its prompt, and can cancel it", async (t) => {
  const project = createLedgerProject(t);
  const relay = await project.serve();
  const request = async (method, params) => (await (await sendRequest(relay, method, params)).json()).result;
  const start = (code) => request("tools/call", { name: "run_js", arguments: { code } });
  const waitForStatus = (taskId, status) =>
    waitUntil(() => request("tasks/get", { taskId }).then((task) => task.status === status && task), status);
  const release = project.inject("hold", "gate");
  const { taskId, resultType } = await start('await ledger.read({ key: "gate" }); ledger.destroy({ key: 0 })');
  const cancelled = await start('ledger.read({ key: "gate" })');
  assert.equal(resultType, "task");
  await request("tasks/cancel", { taskId: cancelled.taskId });
  await waitForStatus(cancelled.taskId, "cancelled");
  release();
  const [key] = Object.keys((await waitForStatus(taskId, "input_required")).inputRequests);
  await request("tasks/update", { taskId, inputResponses: { [key]: { action: "accept", content: {} } } });
  assert.equal((await waitForStatus(taskId, "completed")).result.content[0].text, '{"sent":0}');
});

for (const transport of ["stdio", "HTTP"]) {
  test(`${transport}: a client of 2025-11-25 asks for a task, answers its prompt, and can cancel it`, async (t) => {
    const project = createLedgerProject(t);
    const user = { onElicit: () => ({ action: "accept", content: {} }) };
    const agent = await (transport === "stdio"
      ? project.connectStdio(user)
      : (await project.serve()).connectAgent(user));
    const { tasks } = agent.client.experimental;
    await agent.client.listTools();
    const start = (code) => tasks.callToolStream({ name: "run_js", arguments: { code } });
    const [created, , { result }] = await Array.fromAsync(start("6 * 7"));
    assert.deepEqual([created.type, result.content[0].text], ["taskCreated", "42"]);
    await assert.rejects(tasks.cancelTask(created.task.taskId), /its status is "completed"/);
    assert.match((await Array.fromAsync(start('throw new Error("no")')))[1].task.statusMessage, /Error: no/);

    const release = project.inject("hold", "gate");
    const { taskId } = (await start(GATED).next()).value.task;
    await project.waitForKey(0);
    const cancelled = await tasks.cancelTask(taskId);
    assert.deepEqual([cancelled.status, /ledger\.send/.test(cancelled.statusMessage)], ["cancelled", true]);
    release();
    const messages = await Array.fromAsync(start("ledger.destroy({ key: 1 })"));
    assert.deepEqual(
      [messages.at(-2).task.status, messages.at(-1).result.content[0].text],
      ["input_required", '{"sent":1}'],
    );
    await assert.rejects(tasks.getTask("unknown"), { code: -32602 });
  });
}
