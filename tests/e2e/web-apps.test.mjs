// What a web app relies on in each browser: `/local` lasts and is consistent, and runs reach the right tab.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { convertTo1MCP, createSession } from "@onemcp/ai-sdk";
import { Browser } from "../harness/browser.mjs";
import { startProxy } from "../harness/proxy.mjs";
import { Project, TOKEN, createProject, servers, waitUntil } from "../harness/relay.mjs";

const CONFIG = { mcps: [servers.probe, { ...servers.probe, name: "vault" }], browser: { servers: ["probe"] } };
const project = new Project(CONFIG);
after(() => project.close());
const relay = await project.serve();
const address = { relayUrl: relay.url, token: TOKEN };

const attach = (page, options) => page.evaluate((attachOptions) => window.attach(attachOptions), options);
const readLocal = (page, path) => page.evaluate(async (name) => (await window.client.local.read(name)).text(), path);
const writeLocal = (page, path, text) =>
  page.evaluate(([name, data]) => window.client.local.write(name, data), [path, text]);

async function connect(t, session, tools = {}, config = {}) {
  const { client, cleanup } = await convertTo1MCP(tools, { ...address, session, ...config });
  t.after(cleanup);
  return client;
}

for (const browserName of ["chromium", "firefox"]) {
  describe(browserName, () => {
    let browser;
    before(async () => (browser = await Browser.launch(browserName)));
    after(() => browser.close());

    async function openSite(t, target = relay) {
      const page = await browser.openSite(target);
      t.after(() => page.close().catch(() => {}));
      return page;
    }

    /** Opens a tab on a new session, and connects the app's server to that session. */
    async function openApp(t, { tools, sessionOptions } = {}) {
      const session = await createSession({ ...address, ...sessionOptions });
      const [page, ticket] = [await openSite(t), await session.ticket()];
      await attach(page, ticket);
      return { page, session, ticket, client: await connect(t, session.id, tools) };
    }

    test("a named /local outlasts its session and its relay, until the page clears it", async (t) => {
      const local = { name: "user/1 ü" };
      const { page, session, ticket } = await openApp(t);
      await writeLocal(page, "before.txt", "from before the name");
      await page.reload();
      await attach(page, { ...ticket, local });
      await writeLocal(page, "a.txt", "kept");
      await session.delete();
      await page.close();

      const redeployed = await createProject(t, {}).serve();
      const returning = await openSite(t, redeployed);
      const agent = await redeployed.connectAgent({ session: await attach(returning, { local }) });
      assert.equal(
        await agent.runOrThrow(`[await read("/local/a.txt"), await read("/local/before.txt")].join()`),
        "kept,from before the name",
      );
      const other = await openSite(t, redeployed);
      await attach(other, { local: { name: "user/2" } });
      assert.deepEqual(await other.evaluate(() => window.client.local.list()), []);
      assert.deepEqual(
        await returning.evaluate(({ local: files } = window.client) => files.clear().then(() => files.list())),
        [],
      );
    });

    test("a page's own session keeps its /local when it is replaced, and a closed tab's is a leftover", async (t) => {
      const page = await openSite(t);
      const firstId = await attach(page);
      await writeLocal(page, "a.txt", "unnamed");
      await relay.fetch(`/session/${firstId}`, { method: "DELETE" });
      await waitUntil(() =>
        page.evaluate((id) => window.client.state === "attached" && window.client.sessionId !== id, firstId),
      );
      assert.equal(await readLocal(page, "a.txt"), "unnamed");
      await page.close();

      const later = await openSite(t);
      await attach(later);
      const findLeftover = async () =>
        (await later.evaluate(() => window.client.local.listLeftovers())).find(({ size }) => size === 7);
      const { id } = await waitUntil(findLeftover);
      await later.evaluate((leftover) => window.client.local.adoptLeftover(leftover), id);
      assert.equal(await readLocal(later, "a.txt"), "unnamed");
      await later.evaluate((leftover) => window.client.local.removeLeftover(leftover), id);
      assert.equal(await findLeftover(), undefined);
    });

    test("a reader of a replaced file gets one version or ESTALE", async (t) => {
      const replace = { execute: () => app.page.evaluate(() => window.client.local.write("rows", "2\n".repeat(3e6))) };
      const app = await openApp(t, { tools: { replace } });
      await app.page.evaluate(() => window.client.local.write("rows", "1\n".repeat(3e6)));
      const code = `const seen = new Set();
        for await (const line of fs.lines("/local/rows")) { if (seen.size === 0) await tools.replace(); seen.add(line) }
        return [...seen]`;
      await assert.rejects(app.client.run(code), /ESTALE/);
    });

    test("chunks of a large file have the requested size and range", async (t) => {
      const { page, client } = await openApp(t);
      await page.evaluate(() =>
        window.client.local.write(
          "bytes",
          Uint8Array.from({ length: 9e6 }, (_, index) => index % 251),
        ),
      );
      const code = `const chunks = [];
        for await (const chunk of fs.chunks("/local/bytes", { position: 7, length: 8.5e6, size: 1e6 }))
          chunks.push([chunk[0], chunk.length]);
        return chunks`;
      const expected = Array.from({ length: 9 }, (_, index) => [(7 + index * 1e6) % 251, index < 8 ? 1e6 : 5e5]);
      assert.deepEqual((await client.run(code)).value, expected);
    });

    test("a written file appears only when it is whole, and a stream's bytes are stored", async (t) => {
      const { page, ticket } = await openApp(t);
      const sizes = await page.evaluate(async ({ local } = window.client) => {
        await local.write("stream", new Blob(["streamed"]).stream());
        const seen = new Set();
        const writing = local.write("large", new Uint8Array(30e6)).then(() => true);
        while (!(await Promise.race([writing, false])))
          seen.add(
            await local.read("large").then(
              ({ size }) => size,
              ({ code }) => code,
            ),
          );
        void local.write("interrupted", new Uint8Array(60e6));
        await new Promise((resolve) => setTimeout(resolve, 30));
        return [...seen];
      });
      assert.deepEqual(
        sizes.filter((size) => size !== 30e6),
        ["ENOENT"],
      );
      await page.reload();
      await attach(page, ticket);
      assert.equal(await readLocal(page, "stream"), "streamed");
      const files = await page.evaluate(() => window.client.local.list());
      assert.deepEqual(
        files.filter(({ size }) => size !== 60e6).map(({ path }) => path),
        ["/local/large", "/local/stream"],
      );
    });

    test("a worker that hangs as it starts is replaced", async (t) => {
      const page = await openSite(t);
      await page.evaluate(() => {
        const { postMessage } = Worker.prototype;
        let firstWorker;
        Worker.prototype.postMessage = function (...message) {
          if ((firstWorker ??= this) !== this) postMessage.apply(this, message);
        };
      });
      const agent = await relay.connectAgent({ session: await attach(page) });
      assert.equal((await agent.run("1")).meta.runtime, "browser");
    });

    test("eight runs in two tabs append to one file, and no line is lost", async (t) => {
      const { page, ticket, client } = await openApp(t);
      const second = await openSite(t);
      await attach(second, ticket);
      const tabs = await Promise.all([page, second].map((each) => each.evaluate(() => window.client.tabId)));
      const code = `for (let line = 0; line < 20; line++) await fs.appendFile("/local/log", args[0] + ":" + line + "\\n")`;
      await Promise.all(
        Array.from({ length: 8 }, (_, index) => client.run(code, { args: [index], tab: tabs[index % 2] })),
      );
      const lines = (await readLocal(page, "log")).trim().split("\n");
      assert.deepEqual([lines.length, new Set(lines).size], [160, 160]);
    });

    test("a run goes to its request's tab, else the visible one, else another", async (t) => {
      const session = await createSession(address);
      const [client, pages] = [await connect(t, session.id), {}];
      for (const name of ["visible", "hidden"]) {
        pages[name] = await openSite(t);
        await pages[name].evaluate(
          ([tabName, ticket]) => {
            Object.defineProperty(document, "hidden", { value: tabName === "hidden" });
            return window.attach({ ...ticket, tools: { getName: { execute: () => tabName } } });
          },
          [name, await session.ticket()],
        );
      }
      const locateRun = async (options) => {
        const { value, run } = await client.run("tools.getName()", options);
        for (const [name, page] of Object.entries(pages))
          if (await page.evaluate((id) => window.events.some((event) => event.run === id), run)) return [name, value];
      };
      assert.deepEqual(await locateRun(), ["visible", "visible"]);
      assert.deepEqual(await locateRun({ tab: await pages.hidden.evaluate(() => window.client.tabId) }), [
        "hidden",
        "hidden",
      ]);
      await pages.visible.goto("about:blank");
      delete pages.visible;
      assert.deepEqual(await locateRun(), ["hidden", "hidden"]);
    });

    test("a run that needs /local waits through a reload, and repeats no call", async (t) => {
      let chargeCount = 0;
      const reload = async () => (await app.page.reload(), attach(app.page, app.ticket));
      const charge = { execute: async () => (chargeCount++, await reload(), "charged") };
      const app = await openApp(t, { tools: { charge } });
      await writeLocal(app.page, "a.txt", "local");
      const midRun = await app.client.run(
        `[await read("/local/a.txt"), await tools.charge(), await read("/local/a.txt")].join()`,
      );
      assert.deepEqual([midRun.value, midRun.runtime, chargeCount], ["local,charged,local", "browser", 1]);

      await app.page.reload();
      const arriving = await app.client.run(`read("/local/a.txt")`, {
        onStart: () => setTimeout(() => attach(app.page, app.ticket), 300),
      });
      assert.equal(arriving.value, "local");
    });

    test("the file tools work on /local, and a long reply from it stays there", async (t) => {
      const { page, session, client } = await openApp(t);
      const agent = await relay.connectAgent({ session: session.id });
      assert.match((await client.tools()).read.description, /\/local/);
      assert.equal(
        (await agent.call("write", { path: "/local/notes/a.txt", content: "one\nneedle\n" })).isError,
        false,
      );
      assert.equal(await readLocal(page, "notes/a.txt"), "one\nneedle\n");
      assert.match((await agent.call("read", { path: "/local/notes/a.txt" })).text, /one\nneedle/);
      assert.match(
        (await agent.call("search", { pattern: "needle", type: "content", path: "/local" })).text,
        /\/local\/notes\/a.txt:2/,
      );

      await writeLocal(page, "long.txt", `${"row\n".repeat(20_000)}private end`);
      const reply = await agent.runOrThrow(`read("/local/long.txt")`);
      assert.match(await readLocal(page, reply.match(/\/local\/\.replies\/[\w.-]+\.txt/)[0]), /private end$/);
      assert.deepEqual([reply.includes("private end"), await client.files.list()], [false, []]);
    });

    test("page tools follow the contract of server-side tools, and asking the visitor pauses the timeout", async (t) => {
      const session = await createSession({ ...address, policy: { limits: { timeoutMs: 3000 } } });
      const page = await openSite(t);
      await page.evaluate(
        (ticket) => {
          const tools = {
            stream: {
              async *execute() {
                yield "first";
                yield "last";
              },
            },
            collections: { execute: () => [new Map([["a", 1]]), Uint8Array.of(1, 2)] },
            increment: { execute: ({ id }) => id + 1n },
            pay: { needsApproval: true, execute: () => "paid" },
          };
          const onApproval = ({ args }) => new Promise((resolve) => setTimeout(resolve, args.delayMs, args.isApproved));
          return window.attach({ ...ticket, tools, onApproval });
        },
        await session.ticket(),
      );
      const onServer = { execute: () => [new Map([["a", 1]]), Uint8Array.of(1, 2)] };
      const client = await connect(t, session.id, { onServer });
      const { value } = await client.run(
        `[await tools.stream(), await tools.increment({ id: 2n ** 60n }), await tools.collections(), await tools.onServer()]`,
      );
      assert.deepEqual(value, ["last", 2n ** 60n + 1n, value[3], [{ a: 1 }, [1, 2]]]);
      assert.equal((await client.run("tools.pay({ delayMs: 3500, isApproved: true })")).value, "paid");
      await assert.rejects(client.run("tools.pay({ delayMs: 0, isApproved: false })"), /declined/);
    });

    test("the page runs scripts, reads their files and cancels them, within what its tab may reach", async (t) => {
      const runInPage = (page, code, options) =>
        page.evaluate(
          ([source, runOptions]) =>
            window.client.run(source, runOptions).then(
              ({ value }) => value,
              (error) => `${error.code}: ${error.message}`,
            ),
          [code, options],
        );
      assert.match(await runInPage((await openApp(t)).page, "1"), /^FORBIDDEN.*allowPageRuns/);
      const { page } = await openApp(t, {
        sessionOptions: { browser: { allowPageRuns: true, limits: { memMb: 32 } } },
      });
      assert.match(await runInPage(page, "new Uint8Array(64 << 20).length"), /^RUN_FAILED/);
      for (const runtime of ["browser", "backend"]) {
        assert.deepEqual(
          await runInPage(page, `await write("/out.txt", args[0]); probe.echo({ a: 1 })`, { runtime, args: [runtime] }),
          { a: 1 },
        );
        assert.equal(await page.evaluate(async () => (await window.client.files.read("/out.txt")).text()), runtime);
        assert.match(await runInPage(page, "vault.echo({})", { runtime }), /^RUN_FAILED.*vault/s);
        const cancelled = await page.evaluate((host) => {
          const onOutput = ({ run }) => window.client.cancel(run);
          return window.client
            .run(`console.log("started"); for (;;) await probe.wait({ ms: 20 })`, { runtime: host, onOutput })
            .catch(({ code }) => code);
        }, runtime);
        assert.equal(cancelled, "RUN_CANCELLED");
      }
    });

    test("a page that navigates away detaches at once, and one that mounts twice raises no error", async (t) => {
      const page = await openSite(t);
      const sessionId = await page.evaluate(() => {
        addEventListener("unhandledrejection", ({ reason }) =>
          window.events.push({ type: "unhandled", reason: String(reason) }),
        );
        void window.attach();
        void window.client.disconnect();
        return window.attach();
      });
      const client = await connect(t, sessionId);
      assert.equal((await client.run("1")).runtime, "browser");
      assert.deepEqual(await page.evaluate(() => window.events.filter(({ type }) => type === "unhandled")), []);
      await page.goto(`${relay.url}/health`);
      const { runtime, fallback = "" } = await client.run("1");
      assert.equal(runtime, "backend");
      assert.doesNotMatch(fallback, /respond|silent|heartbeat/);
    });

    test("behind a proxy that buffers responses, it attaches through a WebSocket", async (t) => {
      const proxy = await startProxy(t, relay, {
        async forwardResponse(_, upstream, response) {
          const chunks = await upstream.toArray().catch(() => []);
          response.writeHead(upstream.statusCode, upstream.headers).end(Buffer.concat(chunks));
        },
      });
      const client = await connect(t, await attach(await openSite(t, proxy)));
      assert.equal((await client.run("1")).runtime, "browser");
    });

    test("files work in a browser without createWritable", async (t) => {
      const proxy = await startProxy(t, relay, {
        forwardResponse(path, upstream, response) {
          const { "content-length": _, ...headers } = upstream.headers;
          response.writeHead(upstream.statusCode, headers);
          if (path === "/worker.js") response.write("delete FileSystemFileHandle.prototype.createWritable;");
          upstream.on("error", () => {}).pipe(response);
        },
      });
      const page = await openSite(t, proxy);
      const client = await connect(t, await attach(page));
      await writeLocal(page, "a.txt", "local");
      const { value, runtime } = await client.run(
        `await write("/b.txt", await read("/local/a.txt")); await write("/local/c.txt", "!"); read("/b.txt")`,
      );
      assert.deepEqual([value, runtime, await readLocal(page, "c.txt")], ["local", "browser", "!"]);
    });

    test("a denied permission for the local network is named as the reason", async (t) => {
      const page = await openSite(t);
      const failure = await page.evaluate(() => {
        window.fetch = () => Promise.reject(new TypeError("Failed to fetch"));
        navigator.permissions.query = async () => ({ state: "denied" });
        return window.attach().catch(({ code, message }) => `${code}: ${message}`);
      });
      assert.match(failure, /^RELAY_UNREACHABLE.*access to the local network/);
    });
  });
}
