// What travels between a tab and the relay, and by which route.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { startProxy, startSlowLink } from "../harness/proxy.mjs";
import { Project, servers, waitUntil } from "../harness/relay.mjs";

const project = new Project({
  mcps: [{ ...servers.probe, shared: true }],
  browser: { servers: ["probe"] },
  policy: { tools: { deny: ["tools.denied"], ask: ["tools.guarded"] } },
});
after(() => project.close());
const [relay, browser] = await Promise.all([project.serve(), Browser.launch("chromium", project)]);
const operator = await relay.connectAgent();
const readCounts = async () => JSON.parse(await operator.runOrThrow("probe.counts()"));

async function openTab(t, link) {
  const page = await browser.openSite(link);
  t.after(() => page.close());
  const session = await page.evaluate(() => {
    window.chargeCount = 0;
    const charge = { execute: () => ++window.chargeCount };
    const inputSchema = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };
    const repeat = { inputSchema, annotations: { readOnlyHint: true }, execute: ({ text }) => text + text };
    const nested = { inputSchema: { type: "object", properties: { size: { type: "number", minimum: 1 } } }, ...charge };
    return window.attach({ tools: { charge, repeat, nested, denied: charge, guarded: charge } });
  });
  return { page, agent: await relay.connectAgent({ session }) };
}

test("calls and files use the WebSocket, and POST where it is blocked", async (t) => {
  for (const blocksWebSockets of [false, true]) {
    const proxy = await startProxy(t, relay, { blocksWebSockets });
    const { agent } = await openTab(t, proxy);
    await agent.runOrThrow(`write("/a.bin", Uint8Array.of(0, 255))`, { runtime: "backend" });
    const { text, meta } = await agent.run(`[await probe.echo({ a: 1 }), [...await read("/a.bin", "bytes")]]`, {
      runtime: "browser",
    });
    assert.deepEqual([text, meta.runtime], ['[{"a":1},[0,255]]', "browser"]);
    assert.equal(
      proxy.paths.some((path) => path.endsWith("/files")),
      blocksWebSockets,
    );
  }
});

test("the WebSocket needs the session's token", async () => {
  const [own, other] = [await relay.createAppSession(), await relay.createAppSession()];
  const tryToken = (token) =>
    new Promise((resolve) => {
      const socket = new WebSocket(`${relay.url.replace("http", "ws")}/session/${own.sessionId}/channel`, [
        "onemcp",
        Buffer.from(token).toString("hex"),
      ]);
      socket.addEventListener("open", () => (socket.close(), resolve(true)));
      socket.addEventListener("error", () => resolve(false));
    });
  assert.deepEqual([await tryToken(own.attachToken), await tryToken(other.attachToken)], [true, false]);
});

test("a run whose WebSocket is cut fails over and repeats no call, and the next run gets a new one", async (t) => {
  const proxy = await startProxy(t, relay);
  const { agent } = await openTab(t, proxy);
  const running = agent.run(`await probe.count({ key: "cut" }); await probe.wait({ ms: 1500 }); return "done"`);
  await waitUntil(async () => (await readCounts()).cut);
  proxy.webSockets[0].destroy();
  const { text, meta } = await running;
  assert.deepEqual([text, meta.runtime, (await readCounts()).cut], ["done", "backend", 1]);
  assert.equal((await agent.run("probe.echo({})")).meta.runtime, "browser");
  await waitUntil(() => proxy.webSockets.length === 2);
});

test("a page tool that its own tab calls sends no payload through the relay", async (t) => {
  const link = await startSlowLink(t, relay, 0);
  const { agent } = await openTab(t, link);
  const before = link.byteCount;
  const { text, meta } = await agent.run(
    `const text = "x".repeat(1e6); await tools.charge({ text }); (await tools.repeat({ text })).length`,
  );
  assert.deepEqual([text, meta.runtime, meta.calls], ["2000000", "browser", 2]);
  assert.ok(link.byteCount - before < 50_000, `${link.byteCount - before} bytes`);
});

test("such a call still passes the policy, the limits and the tool's schema", async (t) => {
  const { page, agent } = await openTab(t, relay);
  for (const [code, expected] of [
    ["tools.denied()", /denied|policy/],
    ["tools.guarded()", /requires user approval/],
    ["tools.repeat({})", /text is required/],
    [`tools.repeat({ text: 1, txet: "" })`, /text must be of type string; txet is not one of/],
    ["tools.nested({ size: 0 })", /size/],
    [`for (;;) await tools.repeat({ text: "" })`, /made 3 calls/],
  ]) {
    const { text, isError } = await agent.run(code, { policy: { limits: { calls: 3 } } });
    assert.ok(isError, text);
    assert.match(text, expected);
  }
  assert.equal(await page.evaluate(() => window.chargeCount), 0);
});

test("a run that has called a page tool with a side effect is not replayed, and lists that call", async (t) => {
  const { page, agent } = await openTab(t, relay);
  const running = agent.run(
    `await tools.charge(); await probe.count({ key: "charged" }); for (;;) await probe.wait({ ms: 50 })`,
  );
  await waitUntil(async () => (await readCounts()).charged);
  await page.close();
  assert.match((await running).text, /called a tool of its page[^]*tools\.charge/);
});

test("over a slow link, auto moves a chain of calls to the backend and keeps computation and /local in the tab", async (t) => {
  const { agent } = await openTab(t, await startSlowLink(t, relay, 50));
  const buildChain = (key) => `for (let index = 0; index < 6; index++) await probe.count({ key: "${key}" });`;
  const moved = await agent.run(buildChain("moved"));
  assert.deepEqual([moved.meta.runtime, (await readCounts()).moved], ["backend", 6]);
  assert.match(moved.meta.fallback, /chain of calls/);
  for (const [rest, runtime] of [
    ["const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2)); fib(10)"],
    ["let sum = 0; while (sum < 100) sum++"],
    [`fs.exists("/local/a")`],
    ["", "browser"],
  ]) {
    const { meta, text, isError } = await agent.run(buildChain("kept") + rest, { runtime });
    assert.deepEqual([isError, meta.runtime], [false, "browser"], text);
  }
});
