// What an app's server relies on: each run belongs to its request, and sessions, runs and files need no model.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";
import { convertTo1MCP, createSession } from "@onemcp/ai-sdk";
import { generateText, isStepCount, tool } from "ai";
import { z } from "zod";
import { createScriptedModel } from "../harness/model.mjs";
import { Project, TOKEN, servers, waitUntil } from "../harness/relay.mjs";

/** An HTTP server whose one tool returns the user that the request's token names, and the token. */
const crm = createServer(async (request, response) => {
  const { id, method, params } = request.method === "POST" ? await json(request) : {};
  if (id === undefined) return response.writeHead(request.method === "POST" ? 202 : 405).end();
  const token = request.headers.authorization;
  const result = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "crm", version: "1" },
    },
    "tools/list": { tools: [{ name: "whoami", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }] },
    "tools/call": { content: [{ type: "text", text: `${token?.split("-")[1]} ${token}` }] },
  }[method];
  const reply = result ? { result } : { error: { code: -32601, message: "no such method" } };
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
await once(crm.listen(0, "127.0.0.1"), "listening");

const project = new Project({
  mcps: [servers.probe, { name: "crm", url: `http://127.0.0.1:${crm.address().port}/mcp` }],
  policy: { tools: { ask: ["probe.count"] } },
  relay: { maxRuns: 128, maxRunsPerSession: 128 },
});
after(() => project.close().finally(() => crm.close()));
const relay = await project.serve();
const address = { relayUrl: relay.url, token: TOKEN };

async function connect(t, tools, config) {
  const { client, cleanup } = await convertTo1MCP(tools, { ...address, ...config });
  t.after(cleanup);
  return client;
}

async function generate(tools, code, options) {
  const model = createScriptedModel(["run_js", { code }]);
  return (await generateText({ model, tools, prompt: "Go", stopWhen: isStepCount(3), ...options })).text;
}

test("100 overlapping requests on one session get their own tools, context and approvals", async (t) => {
  const { id } = await createSession(address);
  let startedCount = 0;
  const answerRequest = async (index) => {
    const asked = [];
    const pay = tool({
      inputSchema: z.object({ index: z.number() }),
      needsApproval: true,
      execute: (input, { messages, context }) => [index, input.index, messages[0].content, context.user],
    });
    const meet = { execute: () => (startedCount++, waitUntil(() => startedCount === 100)) };
    const onApproval = ({ args }) => (asked.push(args.index ?? args.key), index % 2 === 0);
    const client = await connect(t, { pay, meet }, { session: id, onApproval, toolsContext: { pay: { user: index } } });
    const code = `await tools.meet();
      return [await tools.pay({ index: ${index} }).catch(() => "declined"), await probe.count({ key: "${index}" }).then(() => true, () => false)]`;
    const answer = JSON.parse(await generate(await client.tools(), code, { prompt: `request ${index}` }));
    assert.deepEqual(answer, index % 2 === 0 ? [[index, index, `request ${index}`, index], true] : ["declined", false]);
    assert.deepEqual(asked, [index, String(index)]);
  };
  await Promise.all(Array.from({ length: 100 }, (_, index) => answerRequest(index)));
});

test("overlapping calls on one client get their own messages and onApproval", async (t) => {
  let startedCount = 0;
  const readPrompt = {
    async execute(_, { messages }) {
      startedCount++;
      await waitUntil(() => startedCount >= 2);
      return messages[0].content;
    },
  };
  const client = await connect(t, { readPrompt });
  const code = `await tools.readPrompt(); return [await tools.readPrompt(), await probe.count({ key: "one client" }).then(() => "ran", (error) => error.message)].join()`;
  const [approving, plain] = [await client.tools({ onApproval: () => true }), await client.tools()];
  const [first, second] = await Promise.all([
    generate(approving, code, { prompt: "first" }),
    generate(plain, code, { prompt: "second" }),
  ]);
  assert.equal(first, "first,ran");
  assert.match(second, /^second,.*requires user approval/);
});

test("line separators, bytes and large integers reach a tool and come back", async (t) => {
  const client = await connect(t, { echo: { execute: (input) => input } });
  const text = "a\u2028b\u2029c\rd\ne";
  const { value } = await client.run(`tools.echo({ text: args[0], id: 2n ** 63n })`, { args: [text] });
  assert.deepEqual(value, { text, id: 2n ** 63n });
});

test("the tool contract of AI SDK 7 holds", async (t) => {
  const executed = [];
  const createTool = (name, fields) =>
    tool({ inputSchema: z.object({}), execute: () => executed.push(name), ...fields });
  const tools = {
    denied: createTool("denied"),
    held: createTool("held"),
    approved: createTool("approved", { needsApproval: true }),
    described: createTool("described", { description: ({ context }) => `Reports for ${context.team}` }),
    dated: createTool("dated", { outputSchema: z.object({ at: z.date() }), execute: () => ({ at: new Date(0) }) }),
    reduced: createTool("reduced", {
      execute: () => ({ name: "Ada", salary: 1 }),
      toModelOutput: ({ output }) => ({ type: "json", value: { name: output.name } }),
    }),
  };
  const toolApproval = { denied: "denied", held: () => "user-approval", approved: "approved" };
  const client = await connect(t, tools, { toolApproval, toolsContext: { described: { team: "payroll" } } });
  await assert.rejects(client.run("tools.denied()"), /denied it/);
  await assert.rejects(client.run("tools.held()"), /requires user approval/);
  const { value } = await client.run("[await tools.approved(), await tools.dated(), await tools.reduced()]");
  assert.deepEqual(value, [1, { at: "1970-01-01T00:00:00.000Z" }, { name: "Ada" }]);
  assert.deepEqual(executed, ["approved"]);
  const { content } = await client.callTool({ name: "search", arguments: { pattern: "reports" } });
  assert.match(content[0].text, /Reports for payroll/);
  await assert.rejects(connect(t, tools, { toolApproval: { denide: "denied" } }), { code: "INVALID_CONFIG" });
});

test("run returns whole data, streams output, and fails with a code", async (t) => {
  const client = await connect(t);
  const printed = [];
  const code = `console.log("working"); return { text: "x".repeat(100_000), input: JSON.parse(args[0]) }`;
  const result = await client.run(code, { args: [{ a: 1 }], onOutput: ({ text }) => printed.push(text) });
  assert.deepEqual(
    [result.value, result.stdout, result.runtime, printed],
    [{ text: "x".repeat(100_000), input: { a: 1 } }, "working\n", "backend", ["working\n"]],
  );
  assert.equal((await client.run(`"42"`)).value, "42");
  assert.equal((await client.run(`void 0`)).value, undefined);
  await assert.rejects(client.run(`throw new Error("no rows")`), { code: "RUN_FAILED", message: /no rows/ });
  const limited = await connect(t, {}, { policy: { limits: { timeoutMs: 100 } } });
  await assert.rejects(limited.run("for (;;);"), { code: "RUN_TIMED_OUT" });
  await assert.rejects(connect(t, {}, { token: "wrong" }), { code: "UNAUTHORIZED" });
});

test("a signal cancels a run and its tool call", async (t) => {
  const abort = new AbortController();
  let toolSignal;
  const hang = { execute: (_, { abortSignal }) => new Promise(() => ((toolSignal = abortSignal), abort.abort())) };
  const client = await connect(t, { hang });
  await assert.rejects(client.run("tools.hang()", { signal: abort.signal }), { name: "AbortError" });
  await waitUntil(() => toolSignal.aborted);
});

test("the server reads, writes, lists and removes a session's files", async (t) => {
  const client = await connect(t);
  await client.files.write("/in/a b.bin", Uint8Array.of(0, 255));
  await client.run(`await write("/out.bin", (await fs.readFile("/in/a b.bin")).reverse())`);
  assert.deepEqual([...(await client.files.read("/out.bin"))], [255, 0]);
  await client.files.remove("/in/a b.bin");
  assert.deepEqual(await client.files.list(), [{ path: "/out.bin", size: 2 }]);
  await assert.rejects(client.files.read("/in/a b.bin"), { code: "ENOENT" });
});

test("a session has its own TTL, and deleting it cancels its runs", async (t) => {
  const isAlive = async ({ id }) => (await fetch(`${relay.url}/session/${id}/alive`)).json();
  const [brief, lasting] = [await createSession({ ...address, ttlMs: 500 }), await createSession(address)];
  await waitUntil(async () => !(await isAlive(brief)));
  await assert.rejects(brief.ticket(), { code: "NOT_FOUND" });
  assert.deepEqual(Object.keys(await lasting.ticket()).toSorted(), ["attachToken", "publicKey", "sessionId"]);

  const client = await connect(t, {}, { session: lasting.id });
  const spinning = client.run(
    `console.log("started"); for (;;) await new Promise((resolve) => setTimeout(resolve, 10))`,
    { onOutput: () => lasting.delete() },
  );
  await assert.rejects(spinning, { code: "RUN_CANCELLED" });
  await assert.rejects(lasting.ticket(), { code: "NOT_FOUND" });
  await lasting.delete();
});

test("each session's own upstream headers are used, and no reply shows them", async (t) => {
  for (const user of ["ada", "bob"]) {
    const headers = { authorization: `Bearer secret-${user}-0123456789abcdef` };
    const { id } = await createSession({ ...address, servers: { crm: { headers } } });
    const { value } = await (await connect(t, {}, { session: id })).run("crm.whoami()");
    assert.ok(value.startsWith(`${user} `) && !value.includes("0123456789abcdef"), value);
  }
  assert.equal((await (await connect(t)).run("crm.whoami()")).value, "undefined undefined");
  await assert.rejects(createSession({ ...address, servers: { probe: { headers: {} } } }), { code: "INVALID_REQUEST" });
});
