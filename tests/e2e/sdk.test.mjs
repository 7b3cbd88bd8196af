// @onemcp/ai-sdk and its two examples, with the real AI SDK and its mock model.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { convertTo1MCP } from "@onemcp/ai-sdk";
import { jsonSchema, tool } from "ai";
import { z } from "zod";
import * as example from "../../examples/ai-sdk-integration/agent.ts";
import { Browser } from "../harness/browser.mjs";
import { createScriptedModel } from "../harness/model.mjs";
import { BIN, Project, ROOT, TOKEN, isRunning, createProject, servers, waitUntil } from "../harness/relay.mjs";

const shared = new Project();
Object.assign(process.env, { ONEMCP_BIN: BIN, ONEMCP_HOME: shared.home });
const browser = await Browser.launch("chromium", shared);
after(() => shared.close());

async function convert(t, tools, config) {
  const converted = await convertTo1MCP(tools, config);
  t.after(converted.cleanup);
  const run = async (code, input, options) =>
    (await converted.client.callTool({ name: "run_js", arguments: { code, ...input } }, options)).content[0].text;
  return { ...converted, run };
}

const CHAIN = `const [a, b] = await tools.listOrders({ customer: "ada" }); return everything.getSum({ a: a.total, b: b.total })`;
const createChainModel = () =>
  createScriptedModel(["search", { pattern: "customer orders" }], ["run_js", { code: CHAIN }]);

/** Imports a copy of the SDK that resolves `ai` to the package `alias`. */
function importSdkWith(alias) {
  const modules = join(shared.dir, alias, "node_modules");
  mkdirSync(modules, { recursive: true });
  cpSync(join(ROOT, "packages/ai-sdk"), join(modules, "sdk"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules", alias), join(modules, "ai"));
  return import(join(modules, "sdk/dist/index.js"));
}

for (const alias of ["ai", "ai6"]) {
  test(`generateText from ${alias} searches, then chains a local tool and an MCP server, on both hosts`, async (t) => {
    const [{ generateText, stepCountIs }, sdk] = await Promise.all([import(alias), importSdkWith(alias)]);
    const { client, cleanup, serverUrl, sessionId, attachToken, publicKey } = await sdk.convertTo1MCP(
      example.tools,
      example.config,
    );
    t.after(cleanup);
    const tools = await client.tools();
    assert.doesNotMatch(JSON.stringify(Object.values(tools).map((each) => each.inputSchema.jsonSchema)), /session/);
    for (const runtime of ["backend", "browser"]) {
      if (runtime === "browser")
        await (
          await browser.openSite({ url: serverUrl })
        ).evaluate((credentials) => window.attach(credentials), { sessionId, attachToken, publicKey });
      const model = createChainModel();
      const { text, steps } = await generateText({ model, prompt: "Add them up.", tools, stopWhen: stepCountIs(5) });
      assert.match(model.toolResults[0].value, /tools\.listOrders[^]*customer: string/);
      assert.match(text, /19 and 23 is 42/);
      assert.equal(steps[1].toolResults[0].output["_meta"]["onemcp/run"].runtime, runtime);
    }
    const viewer = createScriptedModel(
      ["run_js", { code: "everything.getTinyImage()" }],
      ["run_js", { code: "throw new Error('no')" }],
    );
    await generateText({ model: viewer, prompt: "Look.", tools, stopWhen: stepCountIs(5) });
    assert.ok(viewer.toolResults[0].value.some((part) => part.mediaType === "image/png"));
    assert.equal(viewer.toolResults[1].type, "error-text");
  });
}

test("tools may have a zod schema, a JSON Schema or none, and a second name", async (t) => {
  const schema = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
  const { run } = await convert(t, {
    withZod: tool({ inputSchema: z.object({ n: z.number().default(7) }), execute: ({ n }) => n }),
    withJson: tool({ inputSchema: jsonSchema(schema), execute: ({ n }) => ({ n }) }),
    plain: { name: "other-name", execute: (input) => input },
    streams: {
      async *execute() {
        yield* ["first", "last"];
      },
    },
    throws: { execute: () => Promise.reject(new Error("broken")) },
  });
  assert.equal(
    await run("[tools.withZod(), tools.withJson({ n: 1 }), tools['other-name']({ s: '[1]' }), tools.streams()]"),
    '[7,{"n":1},{"s":"[1]"},"last"]',
  );
  assert.equal(await run("tools.plain({ id: 9007199254740993n })"), '{"id":9007199254740993}');
  assert.match(await run("tools.withJson({ n: 'one' })"), /n: number/);
  assert.equal(
    await run("tools.throws().catch((e) => [e.name, e.tool, e.message])"),
    '["ToolError","throws","tools.throws failed: broken"]',
  );
});

test("a tool's own approval requirement is never skipped, and stops the clock", async (t) => {
  const ran = [];
  const tools = {
    pay: tool({
      inputSchema: z.object({ n: z.number() }),
      needsApproval: ({ n }) => n > 1,
      execute: ({ n }) => ran.push(n),
    }),
  };
  const config = { mcps: [servers.probe], policy: { tools: { autoApprove: ["tools.*"] } } };
  assert.match(
    await (await convert(t, tools, config)).run("await tools.pay({ n: 1 }); await tools.pay({ n: 2 })"),
    /no onApproval/,
  );
  const asked = [];
  const onApproval = ({ server, tool: name, args }) => (
    asked.push([server, name, args]),
    args.n === 3 ? sleep(4000, "server") : name === "destroy"
  );
  const { run } = await convert(t, tools, { ...config, onApproval });
  assert.match(
    await run("await tools.pay({ n: 3 }); await tools.pay({ n: 4 })", { policy: { limits: { timeoutMs: 3000 } } }),
    /declined/,
  );
  assert.match(await run("await probe.destroy(); await probe.erase()"), /declined probe\.erase/);
  assert.deepEqual(ran, [1, 3]);
  assert.deepEqual(asked, [
    ["tools", "pay", { n: 3 }],
    ["tools", "pay", { n: 4 }],
    ["probe", "destroy", {}],
    ["probe", "erase", {}],
  ]);
});

test("aborting a call aborts the tool that it is running", async (t) => {
  const [abort, aborted] = [new AbortController(), Promise.withResolvers()];
  const execute = (_, { abortSignal }) => (abort.abort(), once(abortSignal, "abort").then(aborted.resolve));
  const { run } = await convert(t, { slow: { execute } });
  await assert.rejects(run("tools.slow()", {}, { signal: abort.signal }), { name: "AbortError" });
  await aborted.promise;
});

test("invalid options throw during setup", async () => {
  await assert.rejects(
    convertTo1MCP({ probe: { execute() {} } }, { mcps: [servers.probe] }),
    /both a tool and the server probe/,
  );
  await assert.rejects(convertTo1MCP({}, { policy: { netwrok: {} } }), /netwrok[^]*network/);
  await assert.rejects(convertTo1MCP({}, { binary: "/no/such/1mcp" }), /Cannot start/);
  await assert.rejects(
    convertTo1MCP({}, { relayUrl: "http://127.0.0.1:1", mcps: [] }),
    /mcps cannot be set with relayUrl/,
  );
});

test("a relay that is started has none of the user's own servers", async (t) => {
  shared.write(join(shared.home, "mcp.json"), {
    mcpServers: { personal: { command: servers.probe.command, args: servers.probe.args } },
  });
  assert.equal(await (await convert(t)).run("typeof personal"), "undefined");
});

test("apps that join one relay keep their tools apart, across its restart", async (t) => {
  const project = createProject(t);
  const relay = await project.serve();
  const join = (name) => convert(t, { who: { execute: () => name } }, { relayUrl: relay.url, token: TOKEN });
  const [one, two] = [await join("one"), await join("two")];
  assert.deepEqual([await one.run("tools.who()"), await two.run("tools.who()")], ["one", "two"]);
  await relay.stop();
  await project.serve({ port: relay.port });
  assert.equal(await one.run("tools.who()"), "one");
});

test("a backendOnly tool keeps its script out of the visitor's tab", async (t) => {
  const { client, serverUrl, sessionId, attachToken } = await convert(
    t,
    { secret: { execute: () => 1 } },
    { backendOnly: ["secret"] },
  );
  await (
    await browser.openSite({ url: serverUrl })
  ).evaluate((credentials) => window.attach(credentials), { sessionId, attachToken });
  const host = async (code) =>
    (await client.callTool({ name: "run_js", arguments: { code } }))["_meta"]["onemcp/run"].runtime;
  assert.deepEqual([await host("1"), await host("tools.secret()")], ["browser", "backend"]);
});

for (const ending of ["await cleanup()", "process.kill(process.pid, 'SIGKILL')"]) {
  test(`nothing is left running after ${ending}`, async () => {
    const app = `
      const { client, cleanup, serverUrl } = await (await import("@onemcp/ai-sdk")).convertTo1MCP({}, ${JSON.stringify({ mcps: [servers.probe] })});
      const { content } = await client.callTool({ name: "run_js", arguments: { code: "(await probe.state()).pid" } });
      console.log(serverUrl, content[0].text);
      ${ending}`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", app], {
      cwd: ROOT,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const [[printed]] = await Promise.all([once(child.stdout, "data"), once(child, "exit")]);
    const [url, pid] = String(printed).trim().split(" ");
    await waitUntil(
      () =>
        fetch(`${url}/healthz`).then(
          () => false,
          () => true,
        ),
      "the relay to stop",
    );
    await waitUntil(() => !isRunning(pid), "the server to stop");
  });
}

test("the agent example answers", async () => {
  assert.match(await example.ask(createChainModel(), "What do ada's orders come to?"), /is 42/);
});
