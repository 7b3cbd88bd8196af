// Files that several runs and processes use at once: no acknowledged change is lost.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Browser } from "../harness/browser.mjs";
import { createProject, servers, waitUntil } from "../harness/relay.mjs";

function createMountedProject(t) {
  const mounts = [{ source: "work", target: "/work", readonly: false }];
  const project = createProject(t, { mcps: [servers.probe], policy: { filesystem: { mounts } } });
  mkdirSync(join(project.dir, "work"));
  return project;
}

const range = (length) => Array.from({ length }, (_, index) => index);

test("parallel edits to a mounted file all apply, across processes", async (t) => {
  const project = createMountedProject(t);
  const path = project.write(
    "work/lines.txt",
    range(100)
      .map((index) => `old ${index};`)
      .join(""),
  );
  const agents = await Promise.all([project.connectStdio(), project.connectStdio()]);
  const edit = (index) =>
    agents[index % 2].call("write", {
      path: "/work/lines.txt",
      edits: [{ old: `old ${index};`, new: `new ${index};` }],
    });
  await Promise.all(range(100).map(edit));
  assert.equal(
    readFileSync(path, "utf8"),
    range(100)
      .map((index) => `new ${index};`)
      .join(""),
  );
});

for (const runtime of ["backend", "browser"]) {
  test(`overwriting a file that changed since the run read it fails with ESTALE (${runtime})`, async (t) => {
    const project = createMountedProject(t);
    const relay = await project.serve();
    if (runtime === "browser") await (await Browser.launch("chromium", project)).openOperatorTab(relay);
    const agent = await relay.connectAgent();
    const getCount = async (key) => JSON.parse(await agent.runOrThrow("probe.counts()"))[key];
    /** Runs `before` and `after`, and overwrites `path` from outside the run between the two. */
    async function runAroundChange(key, path, before, after) {
      await agent.call("write", { path, content: "a" });
      const pause = `await probe.count({ key: "${key}" }); while ((await probe.counts())["${key}"] < 2) await probe.wait({ ms: 20 });`;
      const result = agent.run(`const path = "${path}"; ${before}; ${pause} await probe.wait({ ms: 30 }); ${after}`, {
        runtime,
      });
      await waitUntil(() => getCount(key));
      await agent.call("write", { path, content: "ab" });
      await agent.runOrThrow(`probe.count({ key: "${key}" })`);
      const { text, meta } = await result;
      assert.equal(meta.runtime, runtime);
      return [text, (await agent.call("read", { path })).text];
    }
    for (const path of ["/todo.txt", "/work/todo.txt"]) {
      const retry = `const code = await write(path, text + "c").catch((error) => error.code);
        await write(path, (await read(path)) + "c"); await write(path, "abcd"); return code;`;
      assert.deepEqual(await runAroundChange(`retry ${path}`, path, "const text = await read(path)", retry), [
        "ESTALE",
        "abcd",
      ]);
      const rename = `await write(path + ".new", "c"); await fs.rename(path + ".new", path);`;
      const [error, content] = await runAroundChange(`rename ${path}`, path, "await read(path)", rename);
      assert.match(error, /ESTALE/);
      assert.equal(content, "ab");
      const blind = await runAroundChange(`blind ${path}`, path, "", `await write(path, "c"); return "written"`);
      assert.deepEqual(blind, ["written", "c"]);
    }
    if (runtime === "browser") {
      const before = `await write(path, (await read(path)) + "c")`;
      const [error, content] = await runAroundChange("commit", "/todo.txt", before, "");
      assert.match(error, /ESTALE.*None of this run's changes/);
      assert.equal(content, "ab");
    }
  });
}

test("runs that follow one another never conflict, on either host", async (t) => {
  const project = createMountedProject(t);
  const relay = await project.serve();
  await (await Browser.launch("chromium", project)).openOperatorTab(relay);
  const agent = await relay.connectAgent();
  const random = createRandom(7);
  const steps = [
    'await write(path, (await read(path).catch(() => "")) + "x")',
    'await fs.exists(path); await write(path, "x", { mode: "append" })',
    'await write(path + ".new", (await read(path).catch(() => "")) + "x"); await fs.rename(path + ".new", path)',
    'const text = await read(path).catch(() => ""); if (text) await fs.remove(path); await write(path, text + "x")',
  ];
  const lengths = { "/a": 0, "/d/b": 0, "/work/c": 0 };
  for (const index of range(60)) {
    const blocks = range(1 + random(4)).map(() => {
      const path = Object.keys(lengths)[random(3)];
      lengths[path]++;
      return `{ const path = "${path}"; ${steps[random(4)]} }`;
    });
    await agent.runOrThrow(blocks.join(""), { runtime: index % 5 === 4 ? "backend" : "browser" });
  }
  for (const [path, length] of Object.entries(lengths)) {
    assert.equal(await agent.runOrThrow(`read("${path}")`), "x".repeat(length));
  }
});

/** Returns a seeded generator of integers below a bound. */
function createRandom(seed) {
  return (bound) => ((seed = (Math.imul(seed, 1_103_515_245) + 12_345) >>> 0) >>> 8) % bound;
}

test("no acknowledged change is lost under overlapping writes, edits, appends and kills", async (t) => {
  const project = createMountedProject(t);
  const paths = ["/ledger.txt", "/work/ledger.txt"];
  const connect = () => project.connectStdio({ args: ["--session", "shared"] });
  const agents = await Promise.all(range(3).map(connect));
  for (const path of paths) await agents[0].call("write", { path, content: "start;" });
  const operations = [
    (agent, path, entry) => agent.call("write", { path, content: entry, mode: "append" }),
    (agent, path, entry) => agent.call("write", { path, edits: [{ old: "start;", new: `start;${entry}` }] }),
    (agent, path, entry) => agent.run(`await write("${path}", (await read("${path}")) + "${entry}")`),
  ];
  // The model: an acknowledged entry is stored once, a rejected one never, and an interrupted one at most once.
  const outcomes = [];
  async function runWorker(workerIndex) {
    const random = createRandom(workerIndex + 1);
    for (const step of range(60)) {
      const [agentIndex, path, entry] = [random(3), paths[random(2)], `${workerIndex}.${step};`];
      const reply = operations[random(3)](agents[agentIndex], path, entry).catch(() => null);
      if (workerIndex === 0 && step % 10 === 5) {
        process.kill(agents[agentIndex].transport.pid, "SIGKILL");
        agents[agentIndex] = await connect();
      }
      outcomes.push({ path, entry, result: await reply });
    }
  }
  await Promise.all(range(8).map(runWorker));
  for (const path of paths) {
    const stored = (await agents[0].call("read", { path })).text.match(/[^;]*;|.+/g).slice(1);
    const attempts = outcomes.filter((outcome) => outcome.path === path);
    assert.ok(attempts.some(({ result }) => result?.isError === false));
    for (const { entry, result } of attempts) {
      if (result?.isError) assert.match(result.text, /ESTALE/);
      const allowedCounts = result ? [result.isError ? 0 : 1] : [0, 1];
      const count = stored.filter((other) => other === entry).length;
      assert.ok(allowedCounts.includes(count), `${entry} is in ${path} ${count} times`);
    }
    assert.deepEqual(
      stored.filter((entry) => !attempts.some((attempt) => attempt.entry === entry)),
      [],
    );
  }
});

test("a suspended relay's session is swept only after that relay has ended", async (t) => {
  const project = createProject(t, { sessionTtlMs: 400 });
  const relay = await project.serveSingleRelay();
  const owner = await relay.connectAgent({ session: null });
  await project.connectStdio();
  await owner.runOrThrow('write("/a", "kept")');
  const { pid } = relay.child;
  process.kill(pid, "SIGSTOP");
  await sleep(2000).finally(() => process.kill(pid, "SIGCONT"));
  assert.equal(await owner.runOrThrow('read("/a")'), "kept");
  process.kill(pid, "SIGKILL");
  await waitUntil(() => readdirSync(join(project.home, "sessions")).length === 0);
});

test("mcp serve keeps a session for its directory, which `sessions` lists and removes", async (t) => {
  const project = createProject(t);
  for (const [content, args] of [
    ["kept", []],
    ["dropped", ["--ephemeral"]],
  ]) {
    const agent = await project.connectStdio({ args });
    await agent.runOrThrow(`write("/a", "${content}")`);
    await agent.client.close();
  }
  const agent = await project.connectStdio();
  const { text, meta } = await agent.run('read("/a")');
  assert.equal(text, "kept");
  const { stdout } = await project.runCli(["sessions"]);
  assert.deepEqual(stdout.trim().split(/\s+/), ["SESSION", "FILES", "BYTES", meta.session, "1", "4"]);
  assert.equal((await project.runCli(["sessions", "remove", ".."])).code, 1);
  assert.equal((await project.runCli(["sessions", "remove", meta.session])).code, 0);
  assert.match((await agent.run('read("/a")')).text, /ENOENT/);
});

test("a long session name may start like a generated ID", async (t) => {
  const { stdout } = await createProject(t).runCli(["run", "--session", "a-very-long-project-name", "-e", "1"]);
  assert.equal(stdout, "1\n");
});
