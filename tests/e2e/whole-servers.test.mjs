// What an upstream server offers besides plain tool calls: instructions, resources, prompts, roots, tasks and URLs.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { text as readText } from "node:stream/consumers";
import { ResourceUpdatedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { listen } from "../fixtures/upstreams/http.mjs";
import { ROOT, createProject, servers, waitUntil } from "../harness/relay.mjs";

const createFixtureEntry = (name, file, ...args) => ({
  name,
  command: process.execPath,
  args: [join(ROOT, "tests/fixtures", file), ...args],
  env: { JOURNAL: "journal" },
});
const createIrregularEntry = (variation = "") => createFixtureEntry("s", "upstreams/irregular-server.mjs", variation);
const search = async (agent, pattern) => (await agent.call("search", { pattern })).text;
const DYNAMIC_TEXT = "demo://resource/dynamic/text/1";

const clients = {
  stdio: (project, options) => project.connectStdio(options),
  "stdio, 2026-07-28": (project, options) => project.connectStdio({ ...options, modern: true }),
  HTTP: async (project, options) => (await project.serve()).connectAgent(options),
  "HTTP, 2026-07-28": async (project, options) => (await project.serve()).connectAgent({ ...options, modern: true }),
};

for (const [label, connect] of Object.entries(clients)) {
  test(`${label}: every tool, resource and prompt of server-everything works`, async (t) => {
    const prompted = [];
    const onElicit = (params) => {
      prompted.push(params.url ?? "form");
      return params.url
        ? { action: "accept" }
        : { action: "accept", content: { name: "Test", interpretation: "snake" } };
    };
    const roots = [{ uri: "file:///workspace", name: "workspace" }];
    const project = createProject(t, { mcps: [servers.everything] });
    const agent = await connect(project, { onElicit, elicitation: { form: {}, url: {} }, roots });
    const { client } = agent;

    const calls = {
      echo: [{ message: "hi" }, /Echo: hi/],
      "get-annotated-message": [{ messageType: "success" }, /success/],
      "get-env": [{}, /PATH/],
      "get-resource-links": [{ count: 1 }, /resource_link/],
      "get-resource-reference": [{}, /plaintext/],
      "get-roots-list": [{}, /file:\/\/\/workspace/],
      "get-structured-content": [{ location: "Chicago" }, /temperature/],
      "get-sum": [{ a: 1, b: 2 }, /is 3/],
      "get-tiny-image": [{}, /image\/png/],
      "gzip-file-as-resource": [{ name: "a.gz", data: "data:text/plain,zipped" }, /resource_link/],
      "simulate-research-query": [{ topic: "python", ambiguous: true }, /Research Report: python \(snake\)/],
      "toggle-simulated-logging": [{}, /Started/],
      "toggle-subscriber-updates": [{}, /Started/],
      "trigger-elicitation-request": [{}, /Name: Test/],
      "trigger-elicitation-request-async": [{}, /COMPLETED.*Name: Test/s],
      "trigger-long-running-operation": [{ duration: 0.1, steps: 1 }, /completed/],
      "trigger-url-elicitation": [{ url: "http://127.0.0.1/consent", errorPath: true }, /User completed/],
    };
    assert.deepEqual(JSON.parse(await agent.runOrThrow("Object.keys(everything).toSorted()")), Object.keys(calls));
    for (const [tool, [input, expected]] of Object.entries(calls))
      assert.match(
        await agent.runOrThrow(`JSON.stringify(await everything["${tool}"](${JSON.stringify(input)}))`),
        expected,
      );
    assert.deepEqual(prompted.slice(-2), ["https://modelcontextprotocol.io", "http://127.0.0.1/consent"]);

    const resources = (await client.listResources()).resources.filter(({ uri }) => uri.startsWith("demo:"));
    assert.ok(resources.length >= 8 && resources.some(({ uri }) => uri.endsWith("/a.gz")));
    for (const { uri } of resources) assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
    const { resourceTemplates } = await client.listResourceTemplates();
    const template = resourceTemplates.find(({ uriTemplate }) => uriTemplate.includes("/text/")).uriTemplate;
    assert.match((await client.readResource({ uri: DYNAMIC_TEXT })).contents[0].text, /Resource 1/);
    assert.match((await agent.call("read", { path: DYNAMIC_TEXT })).text, /Resource 1/);
    const unzip = `require("zlib").gunzipSync(await read("demo://resource/session/a.gz", "bytes")).toString()`;
    assert.equal(await agent.runOrThrow(unzip), "zipped");

    const promptInputs = {
      "args-prompt": { city: "Oslo" },
      "completable-prompt": { department: "Sales", name: "David" },
      "resource-prompt": { resourceType: "Text", resourceId: "1" },
      "simple-prompt": {},
    };
    assert.deepEqual(
      (await client.listPrompts()).prompts.map(({ name }) => name).toSorted(),
      Object.keys(promptInputs),
    );
    for (const [name, input] of Object.entries(promptInputs)) {
      const { messages } = await client.getPrompt({ name, arguments: input });
      assert.ok(messages[0].content.text.includes(Object.values(input)[0] ?? "simple"), name);
    }
    const complete = async (ref, name, value) =>
      (await client.complete({ ref, argument: { name, value } })).completion.values;
    assert.deepEqual(await complete({ type: "ref/prompt", name: "completable-prompt" }, "department", "E"), [
      "Engineering",
    ]);
    assert.deepEqual(await complete({ type: "ref/resource", uri: template }, "resourceId", "7"), ["7"]);

    const updated = [];
    const onUpdate = ({ params }) => updated.push(params.uri);
    client.setNotificationHandler(
      agent.isModern ? "notifications/resources/updated" : ResourceUpdatedNotificationSchema,
      onUpdate,
    );
    await (agent.isModern
      ? client.listen({ resourceSubscriptions: [DYNAMIC_TEXT] })
      : client.subscribeResource({ uri: DYNAMIC_TEXT }));
    await waitUntil(() => updated.includes(DYNAMIC_TEXT));
    assert.match(client.getInstructions(), /search/);
  });
}

describe("resources and prompts", () => {
  test("those that two servers share get distinct names, and the shared name is an error", async (t) => {
    const mcps = ["a", "b"].map((name) => ({ ...servers.everything, name, env: { INSTANCE: name } }));
    const { client } = await createProject(t, { mcps }).connectStdio();
    await assert.rejects(client.readResource({ uri: DYNAMIC_TEXT }), /onemcp:\/\/a\/demo:.*onemcp:\/\/b\/demo:/);
    assert.match((await client.readResource({ uri: `onemcp://b/${DYNAMIC_TEXT}` })).contents[0].text, /Resource 1/);
    assert.ok((await client.listPrompts()).prompts.some(({ name }) => name === "b_simple-prompt"));
    await assert.rejects(client.getPrompt({ name: "simple-prompt" }), /a_simple-prompt, b_simple-prompt/);
    assert.equal((await client.getPrompt({ name: "b_simple-prompt" })).messages.length, 1);
  });

  test("the policy hides them", async (t) => {
    const policy = { tools: { allow: ["everything.echo"] } };
    const agent = await createProject(t, { mcps: [servers.everything], policy }).connectStdio();
    await agent.runOrThrow(`everything.echo({ message: "" })`);
    assert.deepEqual((await agent.client.listPrompts()).prompts, []);
    await assert.rejects(agent.client.getPrompt({ name: "simple-prompt" }), /no prompt/);
    await assert.rejects(
      agent.client.readResource({ uri: `onemcp://everything/${DYNAMIC_TEXT}` }),
      /No available server/,
    );
    assert.match((await agent.run(`read("${DYNAMIC_TEXT}")`)).text, /No available server/);
  });
});

describe("roots", () => {
  const listDirectories = `(await filesystem.listAllowedDirectories()).content.split("\\n").slice(1).join()`;
  const createRoots = (project, name) => [{ uri: pathToFileURL(join(project.write(`${name}/file`, name), "..")).href }];

  test("each client gets its own, and a client or an app session without any gets none", async (t) => {
    const filesystem = { ...servers.filesystem(""), args: servers.filesystem("").args.slice(0, 1), shared: true };
    const project = createProject(t, { mcps: [filesystem] });
    const relay = await project.serve();
    const [first, second] = await Promise.all([
      relay.connectAgent({ roots: createRoots(project, "first") }),
      relay.connectAgent({ roots: createRoots(project, "second"), modern: true }),
    ]);
    const results = await Promise.all([first, second, first, second].map((agent) => agent.runOrThrow(listDirectories)));
    assert.deepEqual(
      results,
      ["first", "second", "first", "second"].map((name) => join(project.dir, name)),
    );
    const { meta } = await second.run(listDirectories, { background: true });
    assert.equal((await second.call("run_js", { wait: meta.run })).text, join(project.dir, "second"));

    const session = (await relay.createAppSession()).sessionId;
    for (const options of [{}, { session, roots: createRoots(project, "first") }])
      assert.doesNotMatch((await (await relay.connectAgent(options)).run(listDirectories)).text, /first|second/);
  });

  test("a server with a directory as its argument keeps that directory", async (t) => {
    const project = createProject(t, { mcps: [servers.filesystem("own")] });
    project.write("own/file", "");
    const agent = await project.connectStdio({ roots: createRoots(project, "other") });
    assert.equal(await agent.runOrThrow(listDirectories), join(project.dir, "own"));
  });
});

test("a URL is shown in a form, or in the error, to a client that cannot open it", async (t) => {
  const project = createProject(t, { mcps: [servers.everything] });
  const call = `JSON.stringify(await everything.triggerUrlElicitation({ url: "http://127.0.0.1/consent", errorPath: true }))`;
  assert.match(
    (await (await project.connectStdio()).run(call)).text,
    /needs the user to open https:\/\/modelcontextprotocol.io/,
  );
  const messages = [];
  const agent = await project.connectStdio({
    onElicit: ({ message }) => (messages.push(message), { action: "accept", content: {} }),
  });
  assert.match(await agent.runOrThrow(call), /User completed/);
  assert.match(messages[1], /Open http:\/\/127.0.0.1\/consent/);
});

test("a task of revision 2026-07-28 is awaited, and is cancelled with its run", async (t) => {
  const inner = await createProject(t, {}).serveSingleRelay();
  const headers = { authorization: `Bearer ${inner.token}` };
  const mcps = [{ name: "inner", url: `${inner.url}/session/tasks/mcp`, headers }];
  const agent = await createProject(t, { mcps, policy: { tools: { autoApprove: ["*"] } } }).connectStdio();
  const callInner = (ms) => `inner.run_js({ code: "await new Promise((resolve) => setTimeout(resolve, ${ms})); 42" })`;
  assert.equal(await agent.runOrThrow(callInner(1000)), "42");
  assert.ok((await agent.run(callInner(50_000), { policy: { limits: { timeoutMs: 2000 } } })).isError);
  await waitUntil(
    async () => (await inner.project.runCli(["runs"])).stdout.includes("cancelled"),
    "the cancellation",
    30_000,
    200,
  );
});

describe("a list of tools", () => {
  test("is fetched again when a script names a tool that the cached one lacks, and the policy applies", async (t) => {
    const project = createProject(t, {
      mcps: [createFixtureEntry("s", "upstreams/faulty-server.mjs", "--extra", "marker")],
    });
    assert.equal((await project.runCli(["mcp", "refresh"])).code, 0);
    project.write("marker", "");
    const agent = await project.connectStdio();
    assert.match((await agent.run("s.extra()", { policy: { tools: { deny: ["s.extra"] } } })).text, /denied by policy/);
    assert.equal(await agent.runOrThrow("s.extra()"), '{"extra":true}');
  });

  test("may grow within a run, while a typo still stops the run before any call", async (t) => {
    const project = createProject(t, { mcps: [createFixtureEntry("modern", "upstreams/modern.mjs")] });
    const agent = await project.connectStdio();
    assert.match((await agent.run("await modern.grow(); await modern.stat()")).text, /Nothing was run/);
    const other = await createProject(t, { mcps: [createFixtureEntry("s", "conformance/named.mjs")] }).connectStdio();
    assert.equal(await other.runOrThrow("await s.test_trigger_tool_change(); s.added_16()"), "Simple text.");
    assert.equal(await agent.runOrThrow(`await modern.grow(); modern["gro" + "wn"]()`), '{"grown":true}');
  });

  test("is fetched again for a search once its ttlMs has passed", async (t) => {
    const tools = [{ name: "first", inputSchema: { type: "object" } }];
    const { origin } = await listen(t, async (request, response) => {
      const { id } = JSON.parse(await readText(request));
      const result = {
        resultType: "complete",
        supportedVersions: ["2026-07-28"],
        capabilities: { tools: {} },
        tools,
        ttlMs: 1,
      };
      response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id, result }));
    });
    const agent = await createProject(t, { mcps: [{ name: "s", url: origin }] }).connectStdio();
    assert.match(await search(agent, "first"), /s\.first/);
    tools.push({ name: "later", inputSchema: { type: "object" } });
    await waitUntil(async () => (await search(agent, "later")).includes("s.later("), "the new tool", 30_000, 200);
  });
});

test("instructions come with a server's first hits, and are in its stubs", async (t) => {
  const agent = await createProject(t, { mcps: [createIrregularEntry()] }).connectStdio();
  assert.match(await search(agent, "calendar"), /s\.calendarRead.*amounts are in cents/s);
  assert.doesNotMatch(await search(agent, "calendar"), /cents/);
  assert.match((await agent.call("read", { path: "/tools/mcp__s_stock.d.ts" })).text, /amounts are in cents/);
  assert.match(await search(agent, "查询库存"), /s\.stock\(/);
});

for (const variation of ["bom", "prefix", "batch", "strict"]) {
  test(`a server with the variation "${variation}" and an empty cursor works`, async (t) => {
    const agent = await createProject(t, { mcps: [createIrregularEntry(variation)] }).connectStdio();
    assert.equal(await agent.runOrThrow("s.stock()"), "stock");
  });
}

test("a direct tool is listed without dots, and is called by either name", async (t) => {
  const agent = await createProject(t, {
    mcps: [{ ...createIrregularEntry(), direct: ["calendar.read"] }],
  }).connectStdio();
  assert.equal((await agent.client.listTools()).tools.at(-1).name, "calendar_read");
  for (const name of ["calendar_read", "calendar.read"])
    assert.equal((await agent.call(name, {})).text, "calendar.read");
});

test("a response stream that keeps closing with `retry: 0` is given up", async (t) => {
  let streamCount = 0;
  const { origin } = await listen(t, async (request, response) => {
    const { id, method } = JSON.parse((await readText(request)) || "{}");
    if (request.method === "GET" || method === "tools/call")
      return response.setHeader("content-type", "text/event-stream").end(`id: ${++streamCount}\nretry: 0\ndata:\n\n`);
    const tools = [{ name: "wait", inputSchema: { type: "object" } }];
    const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: { tools: {} }, tools };
    return response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id, result }));
  });
  const agent = await createProject(t, { mcps: [{ name: "s", url: origin }] }).connectStdio();
  assert.match((await agent.run("s.wait()")).text, /closed the stream before it answered/);
  assert.ok(streamCount < 100, `${streamCount} streams`);
});
