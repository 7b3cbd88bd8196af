// The process's memory budget: backpressure first, then a clear rejection. bench/sections/memory.mjs measures the peaks.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { TOKEN, createProject, servers } from "../harness/relay.mjs";

const BUSY = /The relay is busy.*relay\.maxMemoryMb/;
const sumLengths = (count, bytes) =>
  `const lengths = Array.from({ length: ${count} }, async () => (await probe.big({ bytes: ${bytes} })).length);
  return (await Promise.all(lengths)).reduce((a, b) => a + b)`;

test("parallel calls whose results together exceed memMb succeed on both hosts", async (t) => {
  const project = createProject(t, { mcps: [servers.probe], policy: { limits: { memMb: 32, timeoutMs: 170_000 } } });
  const relay = await project.serve();
  await (await Browser.launch("chromium", project)).openOperatorTab(relay);
  const agent = await relay.connectAgent();
  // Each result keeps the engine busy, so that the server gets ahead of it.
  const code = sumLengths(200, 250_000).replace(")).length", ")).split('').length");
  for (const runtime of ["backend", "browser"]) {
    const { text, meta } = await agent.run(code, { runtime });
    assert.deepEqual([text, meta.runtime], ["50000000", runtime]);
  }
});

test("a result that does not fit in the budget is refused, and small calls go on", async (t) => {
  const agent = await createProject(t, { mcps: [servers.probe], relay: { maxMemoryMb: 16 } }).connectStdio();
  assert.match(await agent.runOrThrow("probe.big({ bytes: 20e6 }).catch((error) => error.message)"), BUSY);
  assert.equal(await agent.runOrThrow(sumLengths(3, 1000)), "3000");
});

test("an upload waits while unfinished ones hold the budget, and is then refused", async (t) => {
  const relay = await createProject(t, { relay: { maxMemoryMb: 100 } }).serveSingleRelay();
  const startUpload = () => {
    const headers = { authorization: `Bearer ${TOKEN}`, "content-length": 47e6 };
    const upload = request(`${relay.url}/mcp`, { method: "POST", headers }).on("error", () => {});
    t.after(() => upload.destroy());
    upload.write(" ".repeat(1000));
    return once(upload, "response");
  };
  const [response] = await Promise.any([startUpload(), startUpload()]);
  assert.equal(response.statusCode, 503);
  assert.match((await response.toArray()).join(""), BUSY);
  assert.equal(await (await relay.connectAgent()).runOrThrow("1"), "1");
});

test("a request with too many values is refused on every transport", async (t) => {
  const project = createProject(t);
  const relay = await project.serve();
  const args = Array.from({ length: 1_100_000 }, () => 0);
  for (const agent of [
    await project.connectStdio(),
    await relay.connectAgent(),
    await relay.connectAgent({ modern: true }),
  ]) {
    await assert.rejects(agent.run("1", { args }), /over 1000000 JSON values/);
    assert.equal(await agent.runOrThrow("stdin.length", { stdin: ",".repeat(1_100_000) }), "1100000");
  }
});

test("on stdio, an oversized request and a line that is not JSON are answered", async (t) => {
  const oversized = JSON.stringify({ method: "ping", params: { text: "x".repeat(49 << 20) }, jsonrpc: "2.0", id: 1 });
  const input = `${oversized}\nnot JSON\n\n{"jsonrpc":"2.0","id":2,"method":"ping"}\n`;
  const { stdout } = await createProject(t).runCli(["mcp", "serve"], { input });
  const replies = stdout.trim().split("\n").map(JSON.parse);
  assert.deepEqual(
    replies.map(({ id, error }) => `${id ?? "no id"} ${error?.code ?? "ok"}`),
    ["1 -32600", "no id -32700", "2 ok"],
  );
});
