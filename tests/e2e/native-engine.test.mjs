// A script on the browser's own engine: what confines it, what stops it, and when QuickJS runs it instead.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, describe, test } from "node:test";
import { Browser, buildStrictCsp } from "../harness/browser.mjs";
import { startProxy } from "../harness/proxy.mjs";
import { Project, servers, waitUntil } from "../harness/relay.mjs";

const project = new Project({ mcps: [{ ...servers.probe, shared: true }], browser: { servers: ["probe"] } });
after(() => project.close());
const relay = await project.serve();
const operator = await relay.connectAgent();

const listener = Object.assign(
  createServer((_, response) => response.end("reached")),
  { connectionCount: 0 },
);
listener.on("connection", () => listener.connectionCount++);
await once(listener.listen(0, "127.0.0.1"), "listening");
after(() => listener.close().closeAllConnections());
const listenerUrl = `http://127.0.0.1:${listener.address().port}`;

async function runNatively(agent, code, input) {
  const { text, meta, isError } = await agent.run(code, input);
  assert.deepEqual([isError, meta.runtime, meta.engine], [false, "browser", "native"], text);
  return text;
}

/** Tries each of a worker's own APIs, and returns the names of those that succeed. */
async function listWorkingApis(api, url) {
  const waitForEvent = (target, success) =>
    new Promise((resolve, reject) => Object.assign(target, { [`on${success}`]: resolve, onerror: reject }));
  const attempts = {
    fetch: () => api.fetch(url, { mode: "no-cors" }),
    import: () => api.import(url),
    importScripts: () => api.importScripts(url),
    XMLHttpRequest() {
      const request = new api.XMLHttpRequest();
      request.open("GET", url, false);
      request.send();
    },
    WebSocket: () => waitForEvent(new api.WebSocket(url.replace("http", "ws")), "open"),
    EventSource: () => waitForEvent(new api.EventSource(url), "open"),
    Worker: () => waitForEvent(new api.Worker(url), "message"),
    FontFace: () => new api.FontFace("font", `url(${url})`).load(),
    opfs: () => api.storage.getDirectory(),
    indexedDB: () => waitForEvent(api.indexedDB.open("database"), "success"),
    caches: () => api.caches.open("cache"),
    control: () => api.Blob.name,
  };
  const names = [];
  for (const [name, attempt] of Object.entries(attempts))
    await Promise.try(attempt).then(
      () => names.push(name),
      () => {},
    );
  return [api.origin, ...names];
}

/** Precedes the engine's source, so that a script has the APIs that the engine removes, and only the frame confines it. */
const KEEP_APIS = `{
  const api = { origin, storage: navigator.storage, import: (url) => import(url) };
  for (const name of ["XMLHttpRequest", "WebSocket", "EventSource", "Worker", "FontFace", "Blob", "indexedDB", "caches"])
    try { api[name] = self[name] } catch {}
  for (const name of ["fetch", "importScripts"]) api[name] = self[name].bind(self);
  Object.defineProperty(self, "api", { value: api });
}`;

for (const browserName of ["chromium", "firefox"]) {
  describe(browserName, () => {
    let browser;
    before(async () => (browser = await Browser.launch(browserName)));
    after(() => browser.close());

    async function openTab(t, target = relay, siteOptions = undefined) {
      const page = await browser.openSite(target, siteOptions);
      t.after(() => page.close().catch(() => {}));
      const session = await page.evaluate(() => window.attach({ engine: "native" }));
      return { page, agent: await relay.connectAgent({ session }) };
    }

    test("a script reaches no loopback server and no storage, even with the browser's own APIs", async (t) => {
      const proxy = await startProxy(t, relay, {
        forwardResponse(path, upstream, response) {
          const { "content-length": _, ...headers } = upstream.headers;
          response.writeHead(upstream.statusCode, headers).flushHeaders();
          if (path === "/native.js") response.write(KEEP_APIS);
          upstream.on("error", () => {}).pipe(response);
        },
      });
      const { agent } = await openTab(t, proxy);
      assert.equal(
        await runNatively(agent, `setInterval(() => {}, 10); (${listWorkingApis})(globalThis.api, args[0])`, {
          args: [listenerUrl],
        }),
        '["null","control"]',
      );
      assert.equal(listener.connectionCount, 0);
    });

    test("a script sees no page, no browser API, and nothing of an earlier run", async (t) => {
      const { agent } = await openTab(t);
      await runNatively(agent, "globalThis.left = Array.prototype.left = 1");
      const names = [
        "left",
        "self",
        "parent",
        "document",
        "postMessage",
        "navigator",
        "indexedDB",
        "BroadcastChannel",
        "Worker",
        "XMLHttpRequest",
        "importScripts",
      ];
      assert.equal(
        await runNatively(agent, `args.filter((name) => name in globalThis || name in [])`, { args: names }),
        "[]",
      );
      // Firefox rejects in a later task, and the timer keeps the run alive until then.
      const viaEval = `const timer = setTimeout(() => {}, 20_000);
        return (0, eval)("import(args[0])").then(() => "loaded", () => "rejected").finally(() => clearTimeout(timer))`;
      assert.equal(await runNatively(agent, viaEval, { args: [listenerUrl] }), "rejected");
      assert.equal(listener.connectionCount, 0);
    });

    test("a spinning script and a flood of output are stopped, and the next run works", async (t) => {
      const { agent } = await openTab(t);
      const spinning = await agent.run(`console.log("before"); for (;;);`, { policy: { limits: { timeoutMs: 1000 } } });
      assert.deepEqual(
        [spinning.meta.exitCode, spinning.meta.engine, spinning.text.split("\n")[0]],
        [124, "native", "before"],
      );
      const flood = await agent.run(`for (;;) console.log("line")`, { policy: { limits: { stdoutBytes: 100_000 } } });
      assert.match(flood.text, /100000 characters[^]*stdoutBytes/);
      assert.equal(await runNatively(agent, "1 + 1"), "2");
    });

    test("when its tab closes mid-run, QuickJS replays it and repeats no side effect", async (t) => {
      const { page, agent } = await openTab(t);
      const running = agent.run(`
        const keys = [];
        for (let index = 0; index < 10; index++) {
          await new Promise((resolve) => setTimeout(resolve, 2));
          const parts = [Math.random(), crypto.randomUUID(), Date.now(), new Date().toLocaleString("de-DE")];
          keys.push((await probe.count({ key: ["${browserName}", ...parts].join(" ") })).key);
        }
        console.log("counted");
        while (!(await probe.counts())["closed ${browserName}"]) await probe.wait({ ms: 20 });
        return keys`);
      await waitUntil(() => page.evaluate(() => window.events.some((event) => event.type === "output")));
      await page.close();
      await operator.runOrThrow(`probe.count({ key: "closed ${browserName}" })`);
      const { text, meta } = await running;
      assert.deepEqual([meta.runtime, meta.engine, meta.exitCode], ["backend", "quickjs", 0], text);
      const counts = Object.entries(JSON.parse(await operator.runOrThrow("probe.counts()"))).filter(([key]) =>
        key.startsWith(browserName),
      );
      assert.deepEqual(
        counts,
        JSON.parse(text.split("\n")[1]).map((key) => [key, 1]),
      );
    });

    test("session modules and packages load, and errors name their lines", async (t) => {
      const { agent } = await openTab(t);
      await agent.call("write", {
        path: "/lib/base ü.js",
        content:
          "export const rate = await Promise.resolve(2);\nexport let count = 0; export const add = () => count++;",
      });
      await agent.call("write", {
        path: "/lib/top.ts",
        content: `import { rate } from "./base ü.js"; export * from "./base ü.js";\nexport const fail = () => { "é"; throw new Error("at " + rate) };`,
      });
      const imports = `import _ from "lodash"; import { add, count, fail } from "/lib/top.ts";`;
      assert.equal(
        await runNatively(agent, `${imports} add(); [count, _.sum([1, 2]), (await import("node:" + "path")).sep]`),
        '[1,3,"/"]',
      );
      assert.match((await agent.run(`${imports} fail()`)).text, /^Error: at 2\n.*\/lib\/top.ts:2:40/);
    });

    test("the CSV parser gives the rows that QuickJS gives for seeded input", async (t) => {
      const { agent } = await openTab(t);
      const code = `
        let seed = 7;
        const pick = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
        const hash = require("crypto").createHash("sha256");
        for (const length of [...Array(100).fill(30), 600_000]) {
          await write("/a.csv", Array.from({ length }, () => pick(["a", "é漢", " ", ",", ",", '"', '""', "\\n", "\\r", "\\r\\n"])).join(""));
          const rows = [];
          try { for await (const row of fs.csv("/a.csv", { header: false, delimiter: "," })) rows.push(row) } catch (error) { rows.push(error.message) }
          hash.update(JSON.stringify(rows));
        }
        return hash.digest("hex")`;
      assert.equal(await runNatively(agent, code), await agent.runOrThrow(code, { runtime: "backend" }));
    });

    test("QuickJS runs a script with a low memory limit or cyclic modules, or whose page allows no frame", async (t) => {
      const { agent } = await openTab(t);
      const limited = await agent.run("new Uint8Array(64 << 20).length", { policy: { limits: { memMb: 32 } } });
      assert.deepEqual([limited.meta.runtime, limited.meta.engine, limited.meta.exitCode], ["browser", "quickjs", 137]);
      await agent.call("write", { path: "/a.js", content: `import "/b.js"; export default 1` });
      await agent.call("write", { path: "/b.js", content: `import "/a.js"` });
      const frameless = await openTab(t, relay, { policy: buildStrictCsp(relay.url).replace(/frame-src [^;]*/, "") });
      for (const { text, meta } of [await agent.run(`import a from "/a.js"; a`), await frameless.agent.run("1")])
        assert.deepEqual([text, meta.runtime, meta.engine], ["1", "browser", "quickjs"]);
    });

    test("a frame that the page removes is replaced", async (t) => {
      const { page, agent } = await openTab(t);
      await page.evaluate(() => document.querySelector("iframe").remove());
      for (let index = 0; index < 3; index++) assert.equal(await agent.runOrThrow("1"), "1");
      await waitUntil(async () => (await agent.run("1")).meta.engine === "native");
    });
  });
}
