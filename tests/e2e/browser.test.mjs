// Scripts in a real browser: the operator's tab, a visitor's tab, and the client that attaches them.
import assert from "node:assert/strict";
import { createPrivateKey, createHash, generateKeyPairSync, sign } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Browser, readOpfsFiles } from "../harness/browser.mjs";
import { Project, createProject, servers, waitUntil } from "../harness/relay.mjs";

let browser;
before(async () => (browser = await Browser.launch()));
after(() => browser.close());

/** A relay for the tests of one `describe`. */
function useSharedRelay(config) {
  const shared = {};
  before(async () => {
    shared.project = new Project({});
    shared.project.write("1mcp.config.json", config(shared.project));
    shared.relay = await shared.project.serve();
  });
  after(() => shared.project.close());
  return shared;
}

async function openVisitor(t, relay, options) {
  const visitor = await browser.openVisitorTab(relay, options);
  t.after(() => visitor.page.close());
  return visitor;
}

async function openSite(t, relay, options) {
  const page = await browser.openSite(relay, options);
  t.after(() => page.close());
  return page;
}

/** Runs `code` in the browser and returns its text. Fails if the run fails or falls back. */
async function runInBrowser(agent, code, input) {
  const { text, meta, isError } = await agent.run(code, input);
  assert.deepEqual([isError, meta.runtime, meta.fallback], [false, "browser", undefined], text);
  return text;
}

const getClientState = (page) => page.evaluate(() => window.client.state);

describe("the operator's tab", () => {
  const shared = useSharedRelay(({ dir }) => ({ mcps: [servers.everything, servers.filesystem(dir), servers.probe] }));
  let page, agent;
  before(async () => {
    page = await browser.openOperatorTab(shared.relay);
    agent = await shared.relay.connectAgent();
  });

  test("an endless loop ends with 124 and keeps its output and files, while another session is answered", async () => {
    const spin = `console.log("before"); await write("/kept.txt", "kept"); await probe.count({ key: "spin" }); while (true) {}`;
    const cancel = new AbortController();
    const spinning = agent.run(spin, {}, { signal: cancel.signal }).catch(() => "cancelled");
    const other = await shared.relay.connectAgent({ session: "other" });
    await waitUntil(async () => (await runInBrowser(other, "return (await probe.counts()).spin ?? 0")) === "1");
    cancel.abort();
    assert.equal(await spinning, "cancelled");

    // Longer than the relay waits for a silent tab.
    const { text, meta } = await other.run(spin, { policy: { limits: { timeoutMs: 5000 } } });
    assert.deepEqual([meta.runtime, meta.exitCode], ["browser", 124], text);
    assert.match(text, /^before\n[^]*timeoutMs/);
    assert.equal(await other.runOrThrow(`read("/kept.txt")`, { runtime: "backend" }), "kept");
    assert.equal(await runInBrowser(other, "1 + 1"), "2");
  });

  test("runaway allocation ends with 137, even inside try, and the next run works", async () => {
    const allocate = `const all = []; try { for (;;) all.push(new Uint8Array(1 << 20)) } catch {} return all.length`;
    const { text, meta } = await agent.run(allocate, { policy: { limits: { memMb: 32 } } });
    assert.deepEqual([meta.runtime, meta.exitCode], ["browser", 137], text);
    assert.equal(await runInBrowser(agent, "new Uint8Array(64 << 20).length"), String(64 << 20));
  });

  test("a flood of output ends at the limit", async () => {
    const { text, meta } = await agent.run(`for (;;) console.log("line")`, {
      policy: { limits: { stdoutBytes: 100_000 } },
    });
    assert.deepEqual([meta.runtime, meta.exitCode], ["browser", 1]);
    assert.match(text, /100000 characters[^]*stdoutBytes/);
  });

  test("a script sees no host file, nothing of the browser, and nothing of the last run", async () => {
    const secret = shared.project.write("secret.txt", "secret");
    await runInBrowser(agent, "globalThis.left = 1");
    const seen = `[await fs.exists(${JSON.stringify(secret)}), ...["left", "postMessage", "indexedDB"].map((name) => name in globalThis)]`;
    assert.equal(await runInBrowser(agent, seen), "[false,false,false,false]");
  });

  test("runs go on at once, and so do the calls of each", async () => {
    const rendezvous = `await probe.count({ key: "met" });
      while ((await probe.counts()).met < 4) await new Promise((wake) => setTimeout(wake, 20));
      const echoes = await Promise.all(Array.from({ length: 100 }, (_, n) => probe.echo({ n })));
      return echoes.every(({ n }, index) => n === index)`;
    assert.deepEqual(
      await Promise.all([1, 2, 3, 4].map(() => runInBrowser(agent, rendezvous, { runtime: "browser" }))),
      Array(4).fill("true"),
    );
  });

  test("it does not serve an app's session", async () => {
    const { sessionId } = await shared.relay.createAppSession();
    const { meta } = await (await shared.relay.connectAgent({ session: sessionId })).run("1");
    assert.deepEqual([meta.runtime, meta.fallback], ["backend", undefined]);
  });

  test("a script chains two servers and writes to OPFS; once the tab closes, the backend has the file", async () => {
    const path = shared.project.write("note.txt", "from the host");
    const chain = `const { content } = await filesystem.readTextFile({ path: ${JSON.stringify(path)} });
      const echoed = await everything.echo({ message: content });
      await write("/out/echo.txt", echoed);
      return echoed.length`;
    assert.equal(await runInBrowser(agent, chain), "19");
    assert.ok(Object.values(await readOpfsFiles(page)).some((text) => text.includes("Echo: from the host")));
    await page.close();
    const { text, meta } = await agent.run(`read("/out/echo.txt")`);
    assert.deepEqual([text, meta.runtime], ["Echo: from the host", "backend"]);
    assert.match((await agent.run("1", { runtime: "browser" })).text, /No browser is attached/);
  });
});

describe("a visitor's tab, on another origin under a strict CSP", () => {
  const shared = useSharedRelay(({ dir }) => {
    mkdirSync(join(dir, "docs"));
    const mounts = [{ source: "docs", target: "/docs" }];
    const mcps = [servers.probe, { ...servers.probe, name: "vault" }];
    return { mcps, policy: { filesystem: { mounts } }, browser: { servers: ["probe"] }, signingKeyPath: "keys" };
  });

  test("it reports its state, its runs and their output while they run", async (t) => {
    const { page, agent, sessionId } = await openVisitor(t, shared.relay);
    const waits = `console.log("out"); console.error("err"); while (!(await fs.exists("/local/go"))) await probe.wait({ ms: 20 })`;
    const running = runInBrowser(agent, waits);
    await page.waitForFunction(() => window.events.some((event) => event.text === "err\n"));
    await page.evaluate(() => window.client.local.write("go", ""));
    await running;
    await page.waitForFunction(() => window.events.at(-1).status === "finished");
    await page.evaluate(() => window.client.disconnect());
    const events = await page.evaluate(() => window.events);
    const summary = events.map((event) => event.state ?? event.status ?? `${event.stream}: ${event.text}`);
    assert.deepEqual(summary, [
      "connecting",
      "attached",
      "started",
      "stdout: out\n",
      "stderr: err\n",
      "finished",
      "detached",
    ]);
    assert.deepEqual([events[5].sessionId, events[5].exitCode], [sessionId, 0]);
    assert.equal((await agent.run("1")).meta.runtime, "backend");
  });

  test("a script that needs more than the tab may reach goes to the backend, and a grant lets it stay", async (t) => {
    shared.project.write("docs/a.txt", "mounted");
    const needs = {
      servers: "(await vault.echo({ a: 1 })).a",
      mounts: `read("/docs/a.txt")`,
      network: `fetch("${shared.relay.url}").catch((error) => error.name)`,
    };
    const { agent } = await openVisitor(t, shared.relay);
    const granted = await shared.relay.createAppSession({
      browser: { servers: ["vault"], mounts: ["/docs"], network: true },
    });
    const trusted = await openVisitor(t, shared.relay, granted);
    for (const [key, code] of Object.entries(needs)) {
      const { text, meta } = await agent.run(code);
      assert.equal(meta.runtime, "backend");
      assert.match(meta.fallback, new RegExp(`browser.${key}`));
      assert.match((await agent.run(code, { runtime: "browser" })).text, /Nothing was run/);
      assert.equal(await runInBrowser(trusted.agent, code), text);
    }
  });

  test("the page puts files into /local and takes them out", async (t) => {
    const { page, agent } = await openVisitor(t, shared.relay);
    await page.evaluate(() => window.client.local.write("in.csv", new File(["1,2,3"], "in.csv")));
    await runInBrowser(
      agent,
      `await write("/local/sum.txt", String((await read("/local/in.csv")).split(",").reduce((a, b) => +a + +b)))`,
    );
    const taken = await page.evaluate(async ({ local } = window.client) => {
      await local.remove("in.csv");
      return [await (await local.read("sum.txt")).text(), await local.list()];
    });
    assert.deepEqual(taken, ["6", [{ path: "/local/sum.txt", size: 1 }]]);
  });

  test("scripts call the page's own tools, from either host", async (t) => {
    const page = await openSite(t, shared.relay);
    const session = await page.evaluate(() =>
      window.attach({
        tools: {
          title: { execute: ({ suffix }) => document.title + suffix },
          broken: { execute: () => Promise.reject(new Error("no such element")) },
          slow: { execute: (_, { abortSignal }) => new Promise(() => (window.signal = abortSignal)) },
        },
      }),
    );
    const agent = await shared.relay.connectAgent({ session });
    const code = `[await tools.title({ suffix: "!" }), await tools.broken().catch((error) => error.message)]`;
    assert.match(await runInBrowser(agent, code), /^\["A site!",".*no such element"]$/);
    assert.match(await agent.runOrThrow(code, { runtime: "backend" }), /^\["A site!"/);
    await agent.run(`tools.slow(); await tools.title({}); throw new Error("enough")`);
    await page.waitForFunction(() => window.signal?.aborted);
  });

  test("onCapsule, executeInWorker and sendResult do what the default does", async (t) => {
    const { page, agent } = await openVisitor(t, shared.relay);
    await page.evaluate(({ client, sdk } = window) =>
      client.onCapsule(async (capsule) => client.sendResult((window.result = await sdk.executeInWorker(capsule)))),
    );
    await waitUntil(
      async () =>
        (await runInBrowser(agent, `console.log("seen"); 7`)) === "seen\n7" && page.evaluate(() => window.result),
    );
    assert.deepEqual(await page.evaluate(() => [window.result.exitCode, window.result.stdout]), [0, "seen\n"]);
  });

  test("a capsule with changed code, policy, session or expiry, or from another key, is refused", async (t) => {
    const { page, agent } = await openVisitor(t, shared.relay);
    const relayKey = createPrivateKey(readFileSync(join(shared.project.dir, "keys/signing.key")));
    const signed = (manifest, key) =>
      sign(
        null,
        Buffer.concat([Buffer.from("1mcp capsule\0"), createHash("sha256").update(manifest).digest()]),
        key,
      ).toString("hex");
    let change, key;
    await page.exposeFunction("tamper", (capsule) => {
      const manifest = JSON.stringify({ ...JSON.parse(capsule.manifest), ...change });
      return { ...capsule, manifest, signature: key ? signed(manifest, key) : capsule.signature };
    });
    await page.evaluate(async ({ client, sdk, tamper } = window) => {
      client.onCapsule(async (capsule) => client.sendResult(await sdk.executeInWorker(await tamper(capsule))));
      await client.local.list();
    });
    const program = { main: `async () => "changed"`, modules: {} };
    const cases = [
      [{ program }, relayKey, /^changed$/],
      [{ program }, null, /signature/],
      [{ policy: { base: { limits: { memMb: 999 } } } }, null, /signature/],
      [{ session: "other" }, null, /signature/],
      [{ expiresAt: 2 ** 50 }, null, /signature/],
      [{}, generateKeyPairSync("ed25519").privateKey, /signature/],
      [{ session: "other" }, relayKey, /another session/],
      [{ run: "other" }, relayKey, /another run/],
      [{ engine: "0".repeat(64) }, relayKey, /another build/],
      [{ expiresAt: 1 }, relayKey, /expired/],
    ];
    for (const [index, entry] of cases.entries()) {
      [change, key] = entry;
      const { text, meta } = await agent.run(`await probe.count({ key: "tampered" })`, { runtime: "browser" });
      assert.match(text, entry[2], `case ${index}`);
      assert.equal(meta.calls, 0);
    }
  });

  test("a pinned key that is not the relay's, or a wrong token, stops it attaching", async (t) => {
    const page = await openSite(t, shared.relay);
    const made = await shared.relay.createAppSession();
    const otherKey = Buffer.from(
      generateKeyPairSync("ed25519").publicKey.export({ format: "jwk" }).x,
      "base64url",
    ).toString("hex");
    const attach = (options) => page.evaluate((attachOptions) => window.attach(attachOptions), options);
    await assert.rejects(attach({ ...made, attachToken: "wrong" }), /token is wrong/);
    await assert.rejects(attach({ ...made, publicKey: otherKey }), /not the pinned/);
    assert.equal(await getClientState(page), "detached");
    assert.equal(await attach({ ...made, publicKey: [otherKey, made.publicKey] }), made.sessionId);
  });

  test("a clock that is a day ahead neither expires capsules nor shows in scripts", async (t) => {
    const page = await openSite(t, shared.relay);
    await page.route("**/worker.js", async (route) => {
      const response = await route.fetch();
      await route.fulfill({
        response,
        body: `{ const { now } = Date; Date.now = () => now() + 864e5; }${await response.text()}`,
      });
    });
    const agent = await shared.relay.connectAgent({ session: await page.evaluate(() => window.attach()) });
    assert.ok(Math.abs(Number(await runInBrowser(agent, "Date.now()")) - Date.now()) < 36e5);
  });

  test("after a reload it attaches to the same session, with /local as it was", async (t) => {
    const { page, agent, sessionId } = await openVisitor(t, shared.relay);
    await page.evaluate(() => window.client.local.write("a.txt", "still here"));
    await page.reload();
    assert.equal(await page.evaluate(() => window.attach()), sessionId);
    assert.equal(await runInBrowser(agent, `read("/local/a.txt")`), "still here");
  });

  test("it renews its attach token while it stays attached", async (t) => {
    const page = await openSite(t, shared.relay);
    await page.clock.install();
    const agent = await shared.relay.connectAgent({ session: await page.evaluate(() => window.attach()) });
    const [renewal] = await Promise.all([page.waitForResponse("**/token"), page.clock.fastForward("10:00")]);
    const { attachToken } = await renewal.json();
    const sent = [];
    page.on("request", (request) => sent.push(request.headers().authorization));
    await waitUntil(async () => (await runInBrowser(agent, "1")) && sent.includes(`Bearer ${attachToken}`));
  });

  test("ten tabs on one origin all run scripts at once", async (t) => {
    const visitors = [];
    while (visitors.length < 10) visitors.push(await openVisitor(t, shared.relay));
    const texts = await Promise.all(
      visitors.map(({ agent }, n) => runInBrowser(agent, `await write("/n", "${n}"); read("/n")`)),
    );
    assert.deepEqual(texts, [..."0123456789"]);
    await visitors[9].page.close();
    assert.equal((await visitors[9].agent.run(`read("/n")`)).meta.runtime, "backend");
  });

  test("without OPFS, or under a CSP that forbids its worker, it says so and the backend runs the scripts", async (t) => {
    const { url } = shared.relay;
    const noFiles = await openSite(t, shared.relay);
    await noFiles.evaluate(() => delete StorageManager.prototype.getDirectory);
    const noWorker = await openSite(t, shared.relay, {
      policy: `script-src 'self' ${url} 'wasm-unsafe-eval'; worker-src 'none'`,
    });
    for (const [page, reason] of [
      [noFiles, /OPFS/],
      [noWorker, /worker-src/],
    ]) {
      const agent = await shared.relay.connectAgent({ session: await page.evaluate(() => window.attach()) });
      const last = await page.evaluate(() => window.events.at(-1));
      assert.equal(last.state, "unavailable");
      assert.match(last.reason, reason);
      assert.equal((await agent.run("1")).meta.runtime, "backend");
    }
  });

  test("Firefox runs scripts too", async () => {
    const firefox = await Browser.launch("firefox", shared.project);
    const { agent } = await firefox.openVisitorTab(shared.relay);
    assert.equal(
      await runInBrowser(agent, `await write("/a", JSON.stringify(await probe.echo({ a: 1 }))); read("/a")`),
      `{"a":1}`,
    );
    assert.equal((await agent.run("for (;;);", { policy: { limits: { timeoutMs: 300 } } })).meta.exitCode, 124);
    assert.equal(
      await agent.runOrThrow(`const down = () => 1 + down(); try { down() } catch (error) { return error.name }`),
      "RangeError",
    );
  });
});

test("a tab attaches again when its relay comes back", async (t) => {
  const made = createProject(t, {});
  const first = await made.serve();
  const { page, sessionId } = await openVisitor(t, first);
  await first.stop("SIGKILL");
  await waitUntil(async () => (await getClientState(page)) === "reconnecting");
  const second = await made.serve({ port: first.port });
  await waitUntil(async () => (await getClientState(page)) === "attached");
  assert.equal(await runInBrowser(await second.connectAgent({ session: sessionId }), "1"), "1");
});

test("an expired session's files leave OPFS, but its /local and a live session's files stay", async (t) => {
  const relay = await createProject(t, { sessionTtlMs: 4000 }).serve();
  const openSessionWithFile = async (text) => {
    const page = await openSite(t, relay);
    const sessionId = await page.evaluate(() => window.attach());
    const agent = await relay.connectAgent({ session: sessionId });
    await runInBrowser(agent, `write("/a.txt", "${text}")`);
    await agent.client.close();
    await page.evaluate((content) => window.client.local.write("a.txt", `/local ${content}`), text);
    return { page, sessionId };
  };
  const [staying, leaving] = [
    await openSessionWithFile("of the live session"),
    await openSessionWithFile("of the expired session"),
  ];
  await leaving.page.close();
  // Replicas other than the owner go by the stored expiry, which runs a little later.
  for (const each of relay.replicas ?? [relay]) {
    await waitUntil(async () => !(await (await fetch(`${each.url}/session/${leaving.sessionId}/alive`)).json()));
  }
  await openSessionWithFile("of a new session");
  const texts = async () => Object.values(await readOpfsFiles(staying.page).catch(() => ["of the expired session"]));
  await waitUntil(async () => !(await texts()).includes("of the expired session"));
  assert.ok((await texts()).includes("of the live session"));
  assert.ok((await texts()).includes("/local of the expired session"));
});
