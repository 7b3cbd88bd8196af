// Names, results, stubs and search, as a model meets them.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import {
  countTokens,
  countListingTokens,
  createListingProject,
  loadPublishedCatalogs,
  connectAndWaitForServers,
} from "./catalog/listings.mjs";
import { SchemaGenerator } from "./catalog/schemas.mjs";
import { ROOT, createProject, servers } from "../harness/relay.mjs";

const json = JSON.stringify;
const createTool = (name, more = {}) => ({ name, inputSchema: { type: "object" }, ...more });
const text = (value) => ({ content: [{ type: "text", text: value }] });
const expectTypeError = (call) => `// @ts-expect-error\n${call};`;

/** Compiles the project's stubs with `lines` of TypeScript that use them. Returns the stubs' file names. */
async function assertCompiles(project, lines, flags = []) {
  const written = await project.runCli(["types", "stubs"]);
  assert.equal(written.code, 0, written.stderr);
  const stubs = readdirSync(join(project.dir, "stubs")).filter((file) => file.endsWith(".d.ts"));
  project.write("use.ts", ["export {}", ...lines].join(";\n"));
  const files = ["use.ts", ...stubs.map((file) => join("stubs", file))];
  const tsc = spawnSync(join(ROOT, "node_modules/.bin/tsc"), ["--strict", "--noEmit", ...flags, ...files], {
    cwd: project.dir,
    encoding: "utf8",
  });
  assert.equal(tsc.stdout + tsc.stderr, "");
  assert.equal(tsc.status, 0);
  return stubs;
}

describe("tools with unusual names", () => {
  const unusualTools = ["resolve-library-id", "delete", "2fa.check", "get_user", "get-user"].map((name) =>
    createTool(name),
  );
  const properties = {
    title: { type: "string" },
    again: { $ref: "#/properties/title" },
    tag: { $ref: "#/$defs/tag" },
    parent: { $ref: "#" },
    page: { default: 1 },
  };
  const inputSchema = { type: "object", properties, required: ["title", "page"], $defs: { tag: { enum: ["a", "b"] } } };
  const wrapper = { type: "object", properties: { result: { type: "string" } }, "x-fastmcp-wrap-result": true };
  const catalogs = {
    Linear: unusualTools,
    "my-server": unusualTools,
    fetch: unusualTools,
    History: unusualTools,
    s: [
      createTool("say"),
      createTool("learn"),
      createTool("wrapped", { outputSchema: wrapper }),
      { name: "file_report", description: "Ends */ early(", inputSchema },
    ],
  };
  let project, agent;
  before(async () => (agent = await connectAndWaitForServers((project = createListingProject(catalogs)), catalogs)));
  after(() => project.close());

  const calls = [
    ["linear.resolveLibraryId()", "resolve-library-id"],
    ["Linear.delete()", "delete"],
    ['myServer["2fa.check"]()', "2fa.check"],
    ['tools["my-server"]["resolve-library-id"]()', "resolve-library-id"],
    ["tools.History.delete()", "delete"],
    ["tools.fetch.get_user()", "get_user"],
    ['tools.fetch["get-user"]()', "get-user"],
  ];

  test("every name is callable, and fetch is still fetch", async () => {
    const names = await agent.runOrThrow(
      `(await Promise.all([${calls.map(([call]) => call)}])).map((reply) => reply.name)`,
    );
    assert.equal(names, json(calls.map(([, name]) => name)));
    assert.match((await agent.run('await fetch("https://example.invalid")')).text, /allowedDomains/);
  });

  test("the stubs compile with either set of libraries, and a wrong argument fails", async () => {
    const valid = 's.fileReport({ title: "t", again: "x", tag: "a", parent: { title: "u" } })';
    const invalid = [
      "{}",
      "{ title: 1 }",
      '{ title: "t", titel: "t" }',
      '{ title: "t", again: 1 }',
      '{ title: "t", tag: "c" }',
      '{ title: "t", parent: { title: 1 } }',
    ];
    const lines = [
      ...calls.map(([call]) => call),
      valid,
      "(await s.say.raw()).content",
      expectTypeError("linear.getUser()"),
      ...invalid.map((input) => expectTypeError(`s.fileReport(${input})`)),
    ];
    await assertCompiles(project, lines);
    await assertCompiles(project, lines, ["--lib", "esnext"]);
  });

  test("a shared, misspelt or unknown name fails before any call", async () => {
    for (const [call, expectedHint] of [
      ["linear.getUser()", /linear\.get_user\(.*\nlinear\["get-user"\]\(/],
      ["s.fileRepotr()", /s\.fileReport\(\{title: string/],
      ["linaer.delete()", /nearest first: linear/],
    ]) {
      const result = await agent.run(`await s.say(); await ${call}`);
      assert.ok(result.isError);
      assert.match(result.text, expectedHint);
      assert.equal(result.meta?.calls ?? 0, 0);
    }
  });

  test("wrong arguments are not sent, and a field with a default may be left out", async () => {
    const earlier = Number(await agent.runOrThrow('(await s.fileReport({ title: "t" })).calls'));
    assert.match(
      (await agent.run("await s.fileReport({ title: 5 })")).text,
      /title: 5 is not of type "string"[^]*s\.fileReport\(\{title: string/,
    );
    assert.equal(Number(await agent.runOrThrow("(await s.say()).calls")), earlier + 1);
  });

  test("a call resolves to the useful value", async () => {
    const buildCall = (reply, tool = "say") => `(await s.${tool}(${json({ reply })}))`;
    assert.equal(await agent.runOrThrow(`Array.isArray(${buildCall(text("[1, 2]"))})`), "true");
    assert.equal(
      await agent.runOrThrow(buildCall({ ...text("Found 2."), structuredContent: { rows: [1, 2] } })),
      '{"rows":[1,2]}\n[s.say also returned (see .raw): Found 2.]',
    );
    assert.equal(
      await agent.runOrThrow(
        `${buildCall({ ...text('{"n":1}'), structuredContent: { result: '{"n":1}' } }, "wrapped")}.n`,
      ),
      "1",
    );
    assert.equal(
      await agent.runOrThrow(
        `try { ${buildCall({ ...text("no"), isError: true })} } catch (e) { return [e.name, e.server, e.tool] }`,
      ),
      '["ToolError","s","say"]',
    );

    const image = { type: "image", data: "aGk=", mimeType: "image/png" };
    const { content } = await agent.run(buildCall({ content: [image] }));
    assert.deepEqual(
      content.filter((block) => block.type === "image"),
      [image],
    );
  });

  test("a large integer passes from one tool to another with its digits", async () => {
    const code = `const { id } = await s.say(${json({ reply: text('{"id": 9007199254740993}') })}); (await s.say({ id })).line`;
    assert.match(await agent.runOrThrow(code), /"id":9007199254740993\b/);
  });

  test("a result's shape reaches the stub and the search, without its data", async () => {
    const result = { total: 7, byUser: { "ada@example.com": { role: "secret-role" } } };
    await agent.runOrThrow(`void await s.learn(${json({ reply: text(json(result)) })})`);
    for (const shown of [
      await agent.call("read", { path: "/tools/mcp__s_learn.d.ts" }),
      await agent.call("search", { pattern: "learn" }),
    ]) {
      assert.ok(shown.text.includes("{total: number, byUser: {[key: string]: {role: string}}}"), shown.text);
      assert.doesNotMatch(shown.text, /ada@|secret-role/);
    }
  });

  test("a script and the command line search too", async () => {
    assert.equal(await agent.runOrThrow('(await search("reports", { type: "tools" }))[0].call'), "s.fileReport");
    assert.match((await project.runCli(["tools", "reports"])).stdout, /s\.fileReport\(\{title: string/);
  });
});

test("ten calls in Promise.all are in flight together", async (t) => {
  const agent = await createProject(t, { mcps: [servers.probe] }).connectStdio();
  const code =
    "await Promise.all(Array.from({ length: 10 }, () => probe.wait({ ms: 1000 }))); (await probe.state()).maxInFlight";
  assert.equal(await agent.runOrThrow(code), "10");
});

test("a shape learned in one app session stays there", async (t) => {
  const project = createListingProject({ s: [createTool("say")] });
  t.after(() => project.close());
  const relay = await project.serve();
  const appAgent = async () => relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
  const agents = [await appAgent(), await appAgent(), await relay.connectAgent()];
  await agents[0].runOrThrow(`await s.say(${json({ reply: text('{"balance":1}') })})`);
  const stubs = await Promise.all(agents.map((agent) => agent.call("read", { path: "/tools/mcp__s_say.d.ts" })));
  assert.deepEqual(
    stubs.map((stub) => [stub.isError, stub.text.includes("balance")]),
    [
      [false, true],
      [false, false],
      [false, false],
    ],
  );
});

test("no server can take the name of a global that the engine defines", async (t) => {
  const listed = readFileSync(join(ROOT, "crates/catalog/src/built_ins.txt"), "utf8").trim().split(/\s+/);
  const defined = JSON.parse(
    await (
      await createProject(t, {}).connectStdio()
    ).runOrThrow("void [ReadableStream, DOMParser, Temporal]; Object.getOwnPropertyNames(globalThis)"),
  );
  assert.deepEqual(defined.toSorted(), listed.toSorted());
});

test("generated schemas give stubs and checks that agree with them", async (t) => {
  const schemas = new SchemaGenerator(1);
  const wellFormed = Array.from({ length: 200 }, () => schemas.generateWellFormed());
  const generateArbitrarySchema = () => ({
    type: "object",
    properties: { a: schemas.generateArbitrary(), b: schemas.generateArbitrary() },
    $defs: { a: schemas.generateArbitrary(), b: schemas.generateArbitrary() },
  });
  const project = createListingProject({
    sound: wellFormed.map(({ schema }, index) => ({ name: `t${index}`, inputSchema: schema, outputSchema: schema })),
    jumbled: Array.from({ length: 300 }, (_, index) => ({
      name: `t${index}`,
      inputSchema: generateArbitrarySchema(),
      outputSchema: generateArbitrarySchema(),
    })),
  });
  t.after(() => project.close());
  const literal = (value) => json(value).replaceAll("\u2028", "\\u2028");
  const lines = wellFormed.flatMap(({ valid, invalid }, index) => [
    `sound.t${index}(${literal(valid)});`,
    expectTypeError(`sound.t${index}(${literal(invalid)})`),
  ]);
  assert.equal((await assertCompiles(project, lines)).length, 501);

  const code = `const cases = JSON.parse(stdin), isSent = (index, input) => sound["t" + index](input).then(() => true, () => false), failures = [];
    for (const [index, { valid, invalid }] of cases.entries()) if (!(await isSent(index, valid)) || (await isSent(index, invalid))) failures.push(index);
    return failures`;
  assert.equal(await (await project.connectStdio()).runOrThrow(code, { stdin: json(wellFormed) }), "[]");
});

test("the four tools cost at most 700 tokens plus 10 a server, and never change", async (t) => {
  for (const count of [0, 4]) {
    const catalogs = Object.fromEntries(
      ["github", "chrome-devtools", "sequential-thinking", "time"]
        .slice(0, count)
        .map((name) => [name, [createTool("a")]]),
    );
    const project = createListingProject(catalogs);
    t.after(() => project.close());
    const agent = await project.connectStdio();
    const { tools } = await agent.client.listTools();
    assert.ok(countTokens(json(tools)) <= 700 + 10 * count, `${countTokens(json(tools))} tokens with ${count} servers`);
    assert.ok(tools.every((tool) => Buffer.byteLength(tool.description) < 2000));
    await agent.call("search", { pattern: "a" });
    assert.deepEqual((await agent.client.listTools()).tools, tools);
  }
});

// The published catalogs are their authors' text, so they are not part of the project.
const published = loadPublishedCatalogs();
if (!published) test("published catalogs", { skip: "ONEMCP_CATALOGS is not set" }, () => {});
if (published) {
  describe("published catalogs", () => {
    const tools = Object.entries(published).flatMap(([server, listed]) => listed.map((tool) => ({ server, ...tool })));
    let project, agent;
    before(
      async () => (agent = await connectAndWaitForServers((project = createListingProject(published)), published)),
    );
    after(() => project.close());

    test("every stub compiles, and a wrong argument fails for each tool that takes a string", async () => {
      const invalid = tools.flatMap(({ server, name, inputSchema }) => {
        const field = Object.entries(inputSchema.properties ?? {}).find(
          ([, property]) => property.type === "string",
        )?.[0];
        const type = `NonNullable<Parameters<McpServers[${json(server)}][${json(name)}]>[0]>[${json(field)}]`;
        // The first line shows that the second fails for its value alone.
        return field ? [`{ let value!: ${type};`, expectTypeError("value = 1"), "}"] : [];
      });
      assert.ok(invalid.length > tools.length);
      assert.equal((await assertCompiles(project, invalid)).length, tools.length + 1);
    });

    test("tools/list stays within its budget", async (t) => {
      const listed = (await agent.client.listTools()).tools;
      t.diagnostic(
        `${countTokens(json(listed))} tokens whole, ${countListingTokens(listed)} as a model sees it; ${countListingTokens(tools)} listed directly`,
      );
      assert.ok(countTokens(json(listed)) <= 700 + 10 * Object.keys(published).length);
    });

    test("a search for any tool finds it first, and no default reply reaches 1,000 tokens", async (t) => {
      const sizes = [];
      for (const { server, name } of tools) {
        const reply = await agent.call("search", { pattern: `${server}.${name}` });
        const letters = (value) => value.replaceAll(/[^a-z0-9]/gi, "").toLowerCase();
        assert.equal(
          letters(
            reply.text
              .split("\n")
              .find((line) => !line.startsWith("//"))
              .split("(")[0],
          ),
          letters(server + name),
        );
        sizes.push(countTokens(reply.text));
      }
      for (const pattern of [...Object.keys(published), "*", "xylophone"])
        sizes.push(countTokens((await agent.call("search", { pattern })).text));
      t.diagnostic(`the largest reply has ${Math.max(...sizes)} tokens`);
      assert.ok(Math.max(...sizes) < 1000);
    });
  });
}
