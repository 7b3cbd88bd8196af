// `resume`: a run goes on from its record, and repeats no side effect.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { blockFileWrites, createLedgerProject, range } from "../harness/ledger.mjs";
import { waitUntil } from "../harness/relay.mjs";

const SEND_FIVE = "for (let key = 0; key < 5; key++) await ledger.send({ key });";
const resume = (agent, run, input) => agent.call("run_js", { resume: run, ...input });

/** Runs `code` while the call with `key` fails. */
async function runUntilFailure(project, agent, code, key, input) {
  const repair = project.inject("fail", key);
  const reply = await agent.run(code, input);
  repair();
  assert.equal(reply.meta.status, "failed", reply.text);
  return reply;
}

async function connect(t, config) {
  const project = createLedgerProject(t, config);
  const relay = await project.serve();
  return { project, relay, agent: await relay.connectAgent() };
}

for (const runtime of ["backend", "browser"]) {
  test(`a run that failed in the ${runtime} goes on with its seed, clock, reads and files`, async (t) => {
    const { project, relay, agent } = await connect(t);
    if (runtime === "browser") await (await Browser.launch("chromium", project)).openOperatorTab(relay);
    await agent.runOrThrow('write("/count", "0")');
    const code = `const values = [Math.random(), Date.now(), (await ledger.read({})).count];
      console.log(values.join());
      for (let key = 0; key < 5; key++) {
        await write("/count", String(Number(await read("/count")) + 1));
        await write("/log", String(key), { mode: "append" });
        await ledger.send({ key, values, at: Date.now() });
      }
      return [await read("/count"), await read("/log")]`;
    const { text, meta } = await runUntilFailure(project, agent, code, 3, { runtime });
    assert.equal(meta.runtime, runtime);
    assert.match(text, new RegExp(`3 was rejected[^]*File changes already made: 8[^]*resume: "${meta.run}"`));
    const resumed = await resume(agent, meta.run);
    assert.equal(resumed.text, `${text.split("\n")[0]}\n["5","01234"]`);
    assert.deepEqual([resumed.meta.run, resumed.meta.status, project.readKeys()], [meta.run, "succeeded", range(5)]);
    assert.equal((await resume(agent, meta.run)).text, resumed.text);
    assert.deepEqual(project.readKeys(), range(5));
  });
}

test("when the 27th of 50 parallel writes fails, those sent finish and all are accounted for", async (t) => {
  const { project, agent } = await connect(t);
  const code = "(await Promise.all(Array.from({ length: 50 }, (_, key) => ledger.send({ key, ms: 300 })))).length";
  const { text, meta } = await runUntilFailure(project, agent, code, 26);
  const sentCount = project.readKeys().length;
  assert.match(text, new RegExp(`\\(${sentCount + 1}\\): ${sentCount} ok; 1 failed\n[^]*27\\. .*"key":26.* failed`));
  const list = await agent.call("read", { path: text.match(/listed in (\S+)\./)[1] });
  assert.equal(list.text.trim().split("\n").length, sentCount + 1);
  assert.equal((await resume(agent, meta.run)).text, "50");
  assert.deepEqual(
    project.readKeys().toSorted((a, b) => a - b),
    range(50),
  );
});

test("a corrected script reuses matching calls, and stops before one that replaces them", async (t) => {
  const { project, agent } = await connect(t);
  const build = (input) => `for (let key = 0; key < 5; key++) await ledger.send(${input}); return "done"`;
  const { meta } = await runUntilFailure(project, agent, build('{ key, text: "a" }'), 3);
  const conflict = await resume(agent, meta.run, { code: build('{ key, text: "b" }') });
  assert.match(
    conflict.text,
    /made: ledger\.send\({"key":0,"text":"a"}\)\n.*make: ledger\.send\({"key":0,"text":"b"}\)/,
  );
  assert.match((await resume(agent, meta.run, { code: "syntax error(" })).text, /SyntaxError[^]*resume: /);
  const corrected = await resume(agent, meta.run, { code: build('{ text: key < 3 ? "a" : "b", key }') });
  assert.deepEqual([corrected.text, project.readCalls().map(({ text }) => text)], ["done", [..."aaabb"]]);
  assert.match((await resume(agent, meta.run, { code: "1" })).text, /this `code` was not run/);
});

test("a resumed run does not overwrite a file that has changed since it read it", async (t) => {
  const { project, agent } = await connect(t);
  await agent.runOrThrow('write("/todo", "a")');
  const code = `const todo = await read("/todo"); ${SEND_FIVE} await write("/todo", todo + "b")`;
  const { meta } = await runUntilFailure(project, agent, code, 3);
  await agent.runOrThrow('write("/todo", "ac")');
  assert.match((await resume(agent, meta.run)).text, /ESTALE/);
  await resume(agent, meta.run);
  assert.equal(await agent.runOrThrow('read("/todo")'), "acb");
});

test("a run that timed out keeps its finished reads", async (t) => {
  const { project, agent } = await connect(t);
  await agent.runOrThrow("ledger.read({})");
  const release = project.inject("hold", "slow");
  const code = '[(await ledger.read({})).count, (await ledger.read({ key: "slow" })).count > 2]';
  const { meta } = await agent.run(code, { policy: { limits: { timeoutMs: 2000 } } });
  assert.equal(meta.exitCode, 124);
  release();
  assert.equal((await resume(agent, meta.run)).text, "[2,true]");
});

test("a failed POST is sent again, and one that succeeded is not", async (t) => {
  const received = [];
  const server = createServer(({ url }, response) => response.writeHead(received.push(url) === 2 ? 503 : 200).end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const network = { allowedDomains: ["127.0.0.1"], denyIpLiterals: false, blockPrivateRanges: false };
  const { agent } = await connect(t, { policy: { network } });
  const { meta } = await agent.run(`for (const path of "abc") {
    if (!(await fetch("http://127.0.0.1:${server.address().port}/" + path, { method: "POST" })).ok) throw 1 }`);
  assert.equal((await resume(agent, meta.run)).meta.status, "succeeded");
  assert.deepEqual(received, ["/a", "/b", "/b", "/c"]);
});

test("a run's record is hidden from other sessions", async (t) => {
  const { project, relay, agent } = await connect(t);
  const { meta } = await runUntilFailure(project, agent, SEND_FIVE, 3);
  for (const session of ["other", (await relay.createAppSession()).sessionId, null]) {
    const other = await relay.connectAgent({ session });
    for (const input of [{ resume: meta.run }, { wait: meta.run }, { wait: "*" }]) {
      assert.match((await other.call("run_js", input)).text, /This session has no run/);
    }
  }
  assert.deepEqual(project.readKeys(), range(3));
});

test("a client without a session resumes with its files", async (t) => {
  const { project, relay } = await connect(t);
  const agent = await relay.connectAgent({ session: null, modern: true });
  const { meta } = await runUntilFailure(project, agent, `await write("/a", "kept"); ${SEND_FIVE} read("/a")`, 3);
  assert.match((await resume(agent, meta.run)).text, /^kept\n.*pass session/);
});

test("of racing resumes from several processes, one goes on and all get its result", async (t) => {
  const project = createLedgerProject(t);
  const agents = await Promise.all(range(3).map(() => project.connectStdio()));
  const { meta } = await runUntilFailure(project, agents[0], `${SEND_FIVE} return Math.random()`, 1);
  const replies = await Promise.all([...agents, ...agents].map((agent) => resume(agent, meta.run)));
  assert.deepEqual(new Set(replies.map((reply) => `${reply.meta.status} ${reply.text}`)).size, 1);
  assert.deepEqual(project.readKeys(), range(5));
});

for (const [tool, expected] of [
  ["send", [0, 1, 2, 3, 4]],
  ["put", [0, 1, 2, 2, 3, 4]],
]) {
  test(`after kill -9, an unanswered ${tool} is sent again only if it is idempotent`, async (t) => {
    const project = createLedgerProject(t);
    const release = project.inject("hold", 2);
    const build = (suffix) => `for (let key = 0; key < 5; key++) await ledger.${tool}({ key })${suffix}; return "done"`;
    const child = project.spawn(["run", "--session", "work", "-e", build("")]);
    await project.waitForKey(2);
    child.kill("SIGKILL");
    await child.exited;
    release();
    const [{ id, status }] = JSON.parse((await project.runCli(["runs", "--json"])).stdout);
    const { calls } = JSON.parse((await project.runCli(["runs", id, "--json"])).stdout);
    assert.deepEqual([status, calls.map(({ outcome }) => outcome)], ["failed", ["ok", "ok", "outcome unknown"]]);
    if (tool === "send") {
      const agent = await project.connectStdio({ args: ["--session", "work"] });
      for (const _ of range(2))
        assert.match((await resume(agent, id)).text, /^OutcomeUnknownError: ledger\.send\({"key":2}\)/);
    }
    const correction = tool === "send" ? ["-e", build(".catch(() => {})")] : [];
    assert.equal((await project.runCli(["run", "--resume", id, ...correction])).stdout, "done\n");
    assert.deepEqual(project.readKeys(), expected);
    assert.match((await project.runCli(["runs", id])).stdout, /succeeded[^]*5\. ledger\.\w+\({"key":4}\) ok/);
  });
}

test("on a full disk no side effect is sent, and the reply still lists those that were", async (t) => {
  const project = createLedgerProject(t);
  const agent = await project.connectStdio();
  const release = project.inject("hold", 1);
  const running = agent.run(`${SEND_FIVE} return "done"`);
  await project.waitForKey(1);
  const unblock = blockFileWrites(agent.transport.pid);
  release();
  const { text, meta } = await running;
  assert.match(
    text,
    /ledger\.send was not called: cannot write runs\.db[^]*2\. ledger\.send\({"key":1}\) ok\nTo go on/,
  );
  assert.deepEqual(project.readKeys(), range(2));
  unblock();
  assert.deepEqual([(await resume(agent, meta.run)).text, project.readKeys()], ["done", range(5)]);
});

test("a run that meets the relay's memory limit after a side effect says how to resume", async (t) => {
  const { project, agent } = await connect(t, { relay: { maxMemoryMb: 32 } });
  const { text, meta } = await agent.run("await ledger.send({ key: 0 }); new Uint8Array(60 << 20)");
  assert.match(text, /maxMemoryMb\)\.\nCalls already made[^]*resume: /);
  assert.equal((await resume(agent, meta.run, { code: "(await ledger.send({ key: 0 })).sent" })).text, "0");
  assert.deepEqual(project.readKeys(), [0]);
});

test("a direct call that returns an error is recorded as a failure", async (t) => {
  const project = createLedgerProject(t, { entry: { direct: ["send"] } });
  project.inject("fail", 0);
  const agent = await project.connectStdio();
  await agent.client.listTools();
  assert.equal((await agent.call("send", { key: 0 })).text, "0 was rejected");
  const listRuns = async () => JSON.parse((await project.runCli(["runs", "--json"])).stdout);
  assert.equal(await waitUntil(async () => (await listRuns())[0]?.status), "failed");
});
