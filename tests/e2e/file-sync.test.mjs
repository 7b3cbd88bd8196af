// What moves between the relay and a tab's copy of a session's files.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { after, before, test } from "node:test";
import { Browser, readOpfsFiles } from "../harness/browser.mjs";
import { Project, servers, waitUntil } from "../harness/relay.mjs";
import { createRunner } from "../harness/runner.mjs";

const project = new Project({
  mcps: [{ ...servers.probe, shared: true }],
  policy: { filesystem: { mounts: [{ source: "docs", target: "/docs" }] }, limits: { timeoutMs: 120_000 } },
  browser: { servers: ["probe"] },
});
let relay, browser;

before(async () => {
  project.write("docs/a.txt", "mounted");
  [relay, browser] = await Promise.all([project.serve(), Browser.launch("chromium", project)]);
  await browser.openOperatorTab(relay);
});
after(() => project.close());

/**
 * Opens a visitor's tab behind a proxy that counts its traffic. `measureTraffic(action)` returns what `action`
 * caused.
 */
async function openMeteredVisitor(t, from = browser, { blocksWebSockets = false } = {}) {
  const [sockets, meter] = [new Set(), { bytes: 0, requestCount: 0 }];
  const proxy = createServer((client) => {
    const server = connect(relay.port, "127.0.0.1");
    for (const [source, target] of [
      [client, server],
      [server, client],
    ]) {
      sockets.add(source);
      source
        .on("data", (data) => (meter.bytes += data.length))
        .on("error", () => target.destroy())
        .pipe(target);
    }
    if (blocksWebSockets) client.on("data", (data) => /^upgrade: websocket/im.test(data) && client.destroy());
    client.on("data", (data) => (meter.requestCount += /^POST \S+\/files /.test(data.toString("latin1", 0, 200))));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const visitor = await from.openVisitorTab(
    { url: `http://127.0.0.1:${proxy.address().port}`, connectAgent: (options) => relay.connectAgent(options) },
    await relay.createAppSession(),
  );
  t.after(async () => {
    await visitor.page.close();
    proxy.close();
    for (const socket of sockets) socket.destroy();
  });
  const measureTraffic = async (action) => {
    Object.assign(meter, { bytes: 0, requestCount: 0 });
    const value = await action();
    return { ...meter, value };
  };
  const [run, backend] = ["browser", "backend"].map((host) => createRunner(project, visitor.agent, host));
  await run("");
  return { ...visitor, run, backend, measureTraffic };
}

/** The session's files in OPFS, as `{path: text}`. */
async function readMirroredFiles(page, sessionId) {
  const all = Object.entries(await readOpfsFiles(page)).map(([path, text]) => [
    path.split(`${sessionId}/files`)[1],
    text,
  ]);
  return Object.fromEntries(all.filter(([path]) => path));
}

for (const name of ["chromium", "firefox"]) {
  test(`OPFS holds the files under their real names, in ${name}`, async (t) => {
    const testBrowser = name === "firefox" ? await Browser.launch(name, project) : browser;
    const { page, sessionId, run, backend } = await openMeteredVisitor(t, testBrowser);
    await run(
      `await write("/out/a.txt", "a long text"); await write("/out/d/b.txt", "b"); await write("/c", "c"); await write("/e/f", "f")`,
    );
    await run(
      `await write("/out/a.txt", "a"); await fs.rename("/out", "/in"); await write("/in/d/b.txt", "+", { mode: "append" }); await fs.remove("/c")`,
    );
    assert.deepEqual(await readMirroredFiles(page, sessionId), {
      "/in/a.txt": "a",
      "/in/d/b.txt": "b+",
      "/e/f": "f",
    });
    await backend(
      `await fs.remove("/in/d", { recursive: true }); await write("/in/d", "now a file"); await fs.rename("/e", "/g")`,
    );
    assert.equal(await run(`return read("/in/d")`), "now a file");
    assert.deepEqual(await readMirroredFiles(page, sessionId), {
      "/in/a.txt": "a",
      "/in/d": "now a file",
      "/g/f": "f",
    });

    await page.evaluate(() => window.client.local.write("d/in.txt", "needle"));
    const inLocal = `
        await write("/local/d/in.txt", "!", { mode: "append" });
        await write("/local/d/e/out.txt", "needle");
        await fs.rename("/local/d", "/local/moved");
        return [await fs.readdir("/"), (await search("needle", "/local")).map((hit) => hit.path + ":" + hit.text), await getCode(read("/local/moved"))]`;
    const hits = ["/local/moved/e/out.txt:needle", "/local/moved/in.txt:needle!"];
    assert.deepEqual(await run(inLocal), [["docs", "g", "in", "local", "tools"], hits, "EISDIR"]);
    await page.evaluate(() => window.client.local.remove("/local"));
    assert.deepEqual(await run(`return fs.readdir("/local")`), []);
  });
}

test("only what changed moves, and only when needed", async (t) => {
  // The meter can count requests only when they are posted.
  const { run, backend, measureTraffic } = await openMeteredVisitor(t, browser, { blocksWebSockets: true });
  const ending = `const text = await read("/big"); return [text.length, text.slice(-8)]`;
  const assertTraffic = async (description, body, maxBytes, requestCount) => {
    const cost = await measureTraffic(() => run(body));
    t.diagnostic(`${description}: ${cost.bytes} bytes, ${cost.requestCount} file requests`);
    assert.ok(cost.bytes < maxBytes && cost.requestCount <= requestCount, `${description}: ${JSON.stringify(cost)}`);
    return cost;
  };
  await backend(`await write("/big", "0123456789".repeat(500_000)); await write("/unread", "x".repeat(1e6))`);
  await assertTraffic("no file touched", "", 10_000, 0);
  const first = await assertTraffic("first read of 5 MB", ending, 5_050_000, 3);
  assert.ok(first.bytes > 5e6 && first.requestCount > 0, "the meter sees the file move");
  await assertTraffic("second read", ending, 10_000, 0);
  await assertTraffic("append in the browser", `await write("/big", "tab", { mode: "append" })`, 10_000, 0);
  assert.deepEqual((await assertTraffic("read of its own append", ending, 10_000, 0)).value, [5_000_003, "56789tab"]);
  await backend(`await write("/big", "relay", { mode: "append" })`);
  assert.deepEqual((await assertTraffic("read after an append on the relay", ending, 20_000, 3)).value, [
    5_000_008,
    "tabrelay",
  ]);
  await assertTraffic("rename", `await fs.rename("/unread", "/moved")`, 10_000, 0);

  await assertTraffic(
    "300 small files out",
    `for (let n = 0; n < 300; n++) await write("/out/" + n, "tab")`,
    20_000,
    0,
  );
  await backend(
    `for (const name of await fs.readdir("/out")) await write("/out/" + name, (await read("/out/" + name)) + "relay")`,
  );
  assert.equal(
    (await assertTraffic("300 small files in", `return (await search("^tabrelay$", "/out")).length`, 60_000, 7)).value,
    300,
  );
});

test("a run copies 256 small files to OPFS, and another tab reads them all", async (t) => {
  const session = await relay.createAppSession();
  const first = await browser.openVisitorTab(relay, session);
  await createRunner(
    project,
    first.agent,
    "browser",
  )(`for (let n = 0; n < 600; n++) await write("/out/" + n, "file " + n)`);
  assert.equal(Object.keys(await readMirroredFiles(first.page, session.sessionId)).length, 256);
  await first.page.close();
  const { page, agent } = await browser.openVisitorTab(relay, session);
  t.after(() => page.close());
  const readAll = `let right = 0; for (let n = 0; n < 600; n++) right += (await read("/out/" + n)) === "file " + n; return right`;
  assert.equal(await createRunner(project, agent, "browser")(readAll), 600);
});

test("a copy that was changed in OPFS is never trusted", async (t) => {
  const { page, sessionId, run } = await openMeteredVisitor(t);
  await run(`await write("/a", "a".repeat(200_000))`);
  await page.evaluate(async (id) => {
    for await (const [name, directory] of await (await navigator.storage.getDirectory()).getDirectoryHandle("1mcp")) {
      if (!name.endsWith(id)) continue;
      const stream = await (await (await directory.getDirectoryHandle("files")).getFileHandle("a")).createWritable();
      await stream.write("b".repeat(200_000));
      await stream.close();
    }
  }, sessionId);
  assert.equal((await readMirroredFiles(page, sessionId))["/a"][0], "b");
  assert.equal(await run(`return (await read("/a")) === "a".repeat(200_000)`), true);
  assert.equal((await readMirroredFiles(page, sessionId))["/a"][0], "a");
});

test("a run's writes are private until its result", async () => {
  const agent = await relay.connectAgent();
  const run = createRunner(project, agent, "browser");
  const waiting = run(
    `await write("/a", "1"); await probe.count({ key: "written" }); while (!(await probe.counts()).go) await probe.wait({ ms: 20 })`,
  );
  await waitUntil(() => run(`return (await probe.counts()).written`));
  assert.deepEqual(
    [await run(`return fs.exists("/a")`), (await agent.call("read", { path: "/a" })).isError],
    [false, true],
  );
  await run(`await probe.count({ key: "go" })`);
  await waiting;
  assert.equal((await agent.call("read", { path: "/a" })).text, "1");
});

test("two tabs and the backend work on one session at once", async (t) => {
  const session = await relay.createAppSession();
  const first = await browser.openVisitorTab(relay, session);
  const action = (agent, n) =>
    createRunner(
      project,
      agent,
      n % 3 ? "browser" : "backend",
    )(`
      await write("/log", "${n};", { mode: "append" });
      await write("/shared", "${n % 10}".repeat(100_000));
      await probe.wait({ ms: 20 });
      return [(await read("/log")).split(";").includes("${n}"), new Set(await read("/shared")).size]`);
  const runs = Array.from({ length: 8 }, (_, n) => action(first.agent, n));
  const second = await browser.openVisitorTab(relay, session);
  t.after(() => Promise.all([first.page.close(), second.page.close()]));
  runs.push(...Array.from({ length: 8 }, (_, n) => action(second.agent, 8 + n)));
  assert.deepEqual(
    await Promise.all(runs),
    runs.map(() => [true, 1]),
  );
  const state = `return [(await read("/log")).split(";").length - 1, await read("/log"), (await read("/shared")).slice(-9)]`;
  const [inBrowser, onBackend] = await Promise.all(
    ["browser", "backend"].map((host) => createRunner(project, second.agent, host)(state)),
  );
  assert.deepEqual([inBrowser[0], inBrowser], [16, onBackend]);
});

test("100 MB in /local is searched and aggregated with under 100 KB of traffic", async (t) => {
  const { page, run, measureTraffic } = await openMeteredVisitor(t);
  const { bytes, value } = await measureTraffic(async () => {
    await page.evaluate(() => {
      const row = (name, amount) => `${name},${amount},`.padEnd(999, "-") + "\n";
      const megabyte = new Blob(Array.from({ length: 1000 }, (_, n) => row(n % 2 ? "odd" : "even", n)));
      return window.client.local.write("big.csv", new Blob([...Array(100).fill(megabyte), row("needle", 7)]));
    });
    return run(
      `
        const totals = {};
        for await (const line of fs.lines("/local/big.csv")) {
          const [name, amount] = line.split(",", 2);
          totals[name] = (totals[name] ?? 0) + Number(amount);
        }
        return [totals, (await search("^needle", "/local")).map((hit) => hit.line)]`,
      { policy: { limits: { memMb: 64 } } },
    );
  });
  t.diagnostic(`${bytes} bytes of traffic`);
  assert.deepEqual(value, [{ even: 24_950_000, odd: 25_000_000, needle: 7 }, [100_001]]);
  assert.ok(bytes < 100_000, `${bytes} bytes`);
});
