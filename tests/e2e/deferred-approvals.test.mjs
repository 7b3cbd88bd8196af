// Approvals when nobody can be asked: the run stops, the user decides later, and the model resumes it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { createLedgerProject, range } from "../harness/ledger.mjs";
import { waitUntil } from "../harness/relay.mjs";

const JOB = 'await ledger.send({ key: 0 }); await ledger.destroy({ key: 1, at: Date.now() }); return "done"';
/** `ONEMCP_JOB_SECONDS=180` gives the job its full length. */
const JOB_SECONDS = Number(process.env.ONEMCP_JOB_SECONDS ?? 6);
const ALLOW = { action: "accept", content: { decision: "allow once" } };
const resume = (agent, run, input) => agent.call("run_js", { resume: run, ...input });

function runApprovals(project, ...args) {
  return project.runCli(["approvals", ...args, ...(project.nats ? ["--cluster", project.nats.url] : [])]);
}

const listApprovals = async (project) => JSON.parse((await runApprovals(project, "--json")).stdout);
const getApprovalId = (text) => text.match(/`1mcp approvals allow (\w+)`/)[1];

test("the command in the reply allows exactly that call, once", async (t) => {
  const project = createLedgerProject(t);
  const agent = await (await project.serve()).connectAgent();
  const code = "for (let n = 0; n < 2; n++) await ledger.destroy({ key: 1 }).catch(() => {})";
  const { text, meta } = await agent.run(code);
  assert.deepEqual([meta.status, text.includes(`resume: "${meta.run}"`)], ["awaiting_approval", true]);
  assert.equal(getApprovalId((await resume(agent, meta.run)).text), getApprovalId(text));
  const unconfirmed = await runApprovals(project, "allow", getApprovalId(text));
  assert.match(unconfirmed.stdout + unconfirmed.stderr, /ledger\.destroy with {"key":1}[^]*pass --yes/);
  assert.equal((await runApprovals(project, "allow", getApprovalId(text), "--yes")).code, 0);
  assert.equal(
    (await resume(agent, meta.run, { code: "ledger.destroy({ key: 2 })" })).meta.status,
    "awaiting_approval",
  );
  assert.deepEqual(project.readKeys(), []);
  assert.equal((await resume(agent, meta.run, { code })).meta.status, "awaiting_approval");
  assert.equal((await resume(agent, meta.run)).meta.status, "awaiting_approval");
  assert.deepEqual(project.readKeys(), [1]);
});

test("a declined call fails in the resumed script", async (t) => {
  const project = createLedgerProject(t);
  const agent = await (await project.serve()).connectAgent();
  const { text, meta } = await agent.run(JOB);
  assert.equal((await runApprovals(project, "decline", getApprovalId(text))).code, 0);
  assert.match((await resume(agent, meta.run)).text, /The user declined ledger\.destroy/);
  assert.deepEqual([project.readKeys(), (await listApprovals(project)).pending], [[0], []]);
});

test("parallel calls wait together, and a saved approval can be listed and revoked", async (t) => {
  const project = createLedgerProject(t);
  const agent = await project.connectStdio();
  const code = "(await Promise.all([0, 1, 2].map((key) => ledger.destroy({ key })))).length";
  const { meta } = await agent.run(code);
  assert.equal((await runApprovals(project, "allow", meta.run, "--always", "--yes")).code, 0);
  assert.deepEqual([await agent.runOrThrow(code), project.readKeys()], ["3", range(3)]);
  await agent.runOrThrow("ledger.destroy({ key: 3 })");
  const [{ id, tool }] = (await listApprovals(project)).saved;
  assert.deepEqual([tool, (await runApprovals(project, "revoke", id)).code], ["destroy", 0]);
  assert.equal((await agent.run("ledger.destroy({ key: 4 })")).meta.status, "awaiting_approval");
  assert.match((await runApprovals(project, "revoke", id)).stderr, /no saved approval/);
});

test("a direct tool is called again after its approval", async (t) => {
  const project = createLedgerProject(t, { entry: { direct: ["destroy"] } });
  const agent = await project.connectStdio();
  await agent.client.listTools();
  const { text } = await agent.call("destroy", { key: 0 });
  await runApprovals(project, "allow", getApprovalId(text), "--yes");
  assert.equal((await agent.call("destroy", { key: 0 })).text, '{"sent":0}');
  assert.match((await agent.call("destroy", { key: 0 })).text, /requires user approval/);
});

test("the console decides for a run of another process, and shows that run", async (t) => {
  const project = createLedgerProject(t);
  const agent = await project.connectStdio({ onElicit: () => ({ action: "cancel" }) });
  const { meta } = await agent.run(JOB);
  assert.equal(meta.status, "awaiting_approval");
  const page = await (await Browser.launch("chromium", project)).openConsole(await project.serveSingleRelay());
  await page.getByRole("link", { name: /Approvals/ }).click();
  await page.getByRole("link", { name: "A script" }).click();
  await page.getByRole("status").filter({ hasText: "Awaiting approval" }).waitFor();
  await page.goBack();
  await page.getByRole("button", { name: "Allow once" }).click();
  await page.getByText("Nothing is waiting").waitFor();
  assert.deepEqual([(await resume(agent, meta.run)).text, project.readKeys()], ["done", [0, 1]]);
});

for (const transport of ["stdio", "HTTP"]) {
  test(`${transport}: a prompt that times out is withdrawn, and the run waits`, async (t) => {
    const project = createLedgerProject(t, { relay: { approvalTimeoutMs: 500 } });
    const options = { onElicit: () => new Promise(() => {}) };
    const agent = await (transport === "stdio"
      ? project.connectStdio(options)
      : (await project.serve()).connectAgent(options));
    const received = t.mock.method(agent.transport, "onmessage");
    assert.equal((await agent.run(JOB)).meta.status, "awaiting_approval");
    const find = (method) =>
      received.mock.calls.map((call) => call.arguments[0]).find((message) => message.method === method);
    assert.equal(find("notifications/cancelled").params.requestId, find("elicitation/create").id);
  });
}

for (const signal of ["SIGTERM", "SIGKILL"]) {
  test(`an answer that arrives after a restart by ${signal} continues the run`, async (t) => {
    const project = createLedgerProject(t);
    const relay = await project.serveSingleRelay();
    const onElicit = t.mock.fn(async () => {
      await relay.stop(signal);
      await project.serveSingleRelay({ port: relay.port });
      return ALLOW;
    });
    const agent = await relay.connectAgent({ modern: true, onElicit });
    assert.match(await agent.runOrThrow(JOB), /done$/);
    assert.deepEqual([project.readKeys(), onElicit.mock.callCount()], [[0, 1], 1]);
  });
}

test("a client with its default timeout finishes a long job through an approval and a restart", async (t) => {
  const project = createLedgerProject(t);
  const relay = await project.serveSingleRelay();
  const { client } = await relay.connectAgent();
  const code = `for (let key = 0; key < 6; key++) {
    await (key === 2 ? ledger.destroy : ledger.send)({ key });
    await new Promise((resolve) => setTimeout(resolve, ${(JOB_SECONDS * 1000) / 6})) } return "done"`;
  const restart = waitUntil(() => project.readKeys().includes(4), "the fifth call", 600_000)
    .then(() => new Promise((resolve) => setTimeout(resolve, 300)))
    .then(() => relay.stop("SIGKILL"))
    .then(() => project.serveSingleRelay({ port: relay.port }));
  // Like a model, this loop does only what each reply says.
  let [input, text] = [{ code, background: true }, ""];
  while (text !== "done") {
    const reply = await client.callTool({ name: "run_js", arguments: input }).catch(() => restart.then(() => null));
    if (!reply) continue;
    text = reply.content.at(-1).text;
    if (text.includes("approvals allow")) await runApprovals(project, "allow", getApprovalId(text), "--yes");
    const [, key, run] = text.match(/run_js {(\w+): "(\w+)"}/) ?? [assert.equal(text, "done")];
    input = { [key]: run };
  }
  await restart;
  assert.deepEqual(project.readKeys(), range(6));
});
