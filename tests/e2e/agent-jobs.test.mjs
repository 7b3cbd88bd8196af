// What a model would notice if it saw each result itself, and the files that must reach the user.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Project, ROOT, createProject, servers } from "../harness/relay.mjs";

const replay = { name: "db", command: process.execPath, args: [join(ROOT, "tests/fixtures/replay-server.mjs")] };
const ID = "1917000000000000123";
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const toContent = (...texts) => texts.map((text) => ({ type: "text", text }));
const reply = (result) => `(await db.reply(${JSON.stringify(result)}))`;

describe("a script's results", () => {
  let project, agent;
  before(async () => {
    project = new Project({ mcps: [replay] });
    agent = await project.connectStdio();
  });
  after(() => project.close());

  test("an ID keeps its digits through a file, an import, a response, a reviver and a literal", async () => {
    await agent.call("write", { path: "/id.json", content: `{"id":${ID}}` });
    for (const value of [
      'JSON.parse(await read("/id.json"))',
      'JSON.parse(await read("/id.json"), (key, value) => value)',
      '(await import("/id.json")).default',
      'await new Response(await read("/id.json")).json()',
      `{ id: ${ID} }`,
    ])
      assert.equal(await agent.runOrThrow(`db.save(${value})`), `got {"id":${ID}}`, value);
    const constants = `[typeof 18446744073709551616, typeof (2 * ${ID}), Object.keys({ ${ID}: 1 })]`;
    assert.equal(await agent.runOrThrow(constants), `["number","number",["${ID}"]]`);
  });

  test("rows arrive as an array from blocks, a Python literal and JSON with NaN", async () => {
    for (const texts of [['{"a":1}', '{"a":null}'], ["[{'a': 1}, {'a': None}]"], ['[{"a": 1}, {"a": NaN}]']])
      assert.equal(await agent.runOrThrow(reply({ content: toContent(...texts) })), '[{"a":1},{"a":null}]');
  });

  test("an ignored error is noted in its own block, unless the reply shows it", async () => {
    const call = reply({ content: toContent('Database error: "UNIQUE" failed') });
    const { content } = await agent.run(`${call}; ${call}; return "inserted 2"`);
    assert.equal(content[0].text, "inserted 2");
    assert.match(content[1].text, /^\[db\.reply did not throw, but returned, in 2 calls\. The first: Database error/);
    assert.equal((await agent.run(`[${call}]`)).content.length, 1);
    assert.match((await project.runCli(["run", "-e", `${call}; 1`])).stderr, /Database error/);
  });

  test("text or an image beside structuredContent is noted, unless it repeats it", async () => {
    const run = (content) =>
      agent.runOrThrow(`${reply({ content, structuredContent: { rows: ["a b"] } })}.rows.length`);
    assert.match(await run(toContent("Only the first page")), /^1\n.*Only the first page\]$/);
    assert.match(await run([{ type: "image", data: PNG, mimeType: "image/png" }]), /of type image/);
    assert.deepEqual([await run(toContent("a b")), await run(toContent('{"other":1}'))], ["1", "1"]);
  });

  test("an undeclared argument and NaN are refused, and a null default is accepted", async () => {
    assert.match(
      (await agent.run("db.save({ dryRun: true })")).text,
      /not called: it has no parameter dryRun[^]*db\.save\(/,
    );
    assert.match(await agent.runOrThrow("db.save.raw({ dryRun: true })"), /got .*dryRun/);
    assert.match((await agent.run("db.save({ id: 0 / 0 })")).text, /The argument "id" is NaN/);
    assert.equal(await agent.runOrThrow("db.save({ tag: null })"), 'got {"tag":null}');
  });

  test("a tool named then can be called, and awaiting its server calls nothing", async () => {
    const { text, meta } = await agent.run(
      'const server = await tools.db; await server.save({}); tools.db["then"]({ n: 1 })',
    );
    assert.deepEqual([text, meta.calls], ['got {"n":1}', 2]);
  });

  test("the tools accept numbers and lists as strings, and empty content beside edits", async () => {
    await agent.call("write", { path: "/a.txt", content: "a\nb\n" });
    await agent.call("write", { path: "/a.txt", content: "", edits: '[{"old":"a","new":"c"}]' });
    assert.equal((await agent.call("read", { path: "/a.txt", limit: "1" })).text, "c\n");
  });

  test("the read tool returns an image, and names the encoding for other bytes", async () => {
    const writeAndRead = async (content) => {
      await agent.call("write", { path: "/file", content, encoding: "base64" });
      return agent.call("read", { path: "/file" });
    };
    assert.deepEqual((await writeAndRead(PNG)).content, [{ type: "image", data: PNG, mimeType: "image/png" }]);
    assert.match((await writeAndRead(btoa("caf\xe9"))).text, /^caf\ufffd\n.*`encoding`/);
    assert.equal((await writeAndRead(btoa("PK\x03\x04\0\xff"))).isError, true);
  });

  test("a request with a lone surrogate gets a reply", async () => {
    const call = agent.call("run_js", { code: '"\ud83d"' }, { timeout: 30_000 });
    await assert.rejects(call, { code: -32600 });
  });
});

test("a write to the user's own directory is refused, and fs.export reaches the user and a server", async (t) => {
  const project = createProject(t);
  const [data, exportDir] = ["data", "exports"].map((name) => join(project.dir, name));
  [data, exportDir].forEach((directory) => mkdirSync(directory));
  const files = servers.filesystem(exportDir);
  const policy = { filesystem: { mounts: [{ source: data, target: "/data" }] } };
  project.flags = ["-c", project.write("1mcp.config.json", { mcps: [files], exportDir, policy })];
  const relay = await project.serve();
  const agent = await relay.connectAgent();
  assert.match((await agent.client.listTools()).tools[0].description, /Time limit: 60 s\.\n.*: \/data/);
  assert.match((await agent.call("write", { path: join(project.dir, "a.md"), content: "" })).text, /fs\.export/);
  assert.match((await agent.run('write(args[0], "")', { args: [join(data, "a.md")] })).text, /is \/data\/a\.md/);

  const readThroughServer = (path) => `(await tools.${files.name}.readTextFile({ path: ${path} })).content`;
  await agent.runOrThrow('write("/out/a.tar.gz", "report")');
  assert.match((await agent.run(readThroughServer('"/out/a.tar.gz"'))).text, /cannot see session files.*fs\.export/);
  const exportAndRead = () => agent.runOrThrow(readThroughServer('(await fs.export("/out/a.tar.gz")).path'));
  assert.deepEqual(await Promise.all([exportAndRead(), exportAndRead()]), ["report", "report"]);
  assert.deepEqual(readdirSync(exportDir).toSorted(), ["a-2.tar.gz", "a.tar.gz"]);
  assert.equal(readFileSync(join(exportDir, "a.tar.gz"), "utf8"), "report");
  assert.match((await agent.run('await write("/.profile", ""); fs.export("/.profile")')).text, /starts with a dot/);

  const user = await relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
  const exportFile = 'await write("/é 1.txt", "x".repeat(3e6)); const exported = await fs.export("/é 1.txt");';
  const { url, path } = JSON.parse(await user.runOrThrow(`${exportFile} await write("/é 1.txt", ""); exported`));
  const download = await fetch(url);
  assert.deepEqual([path, (await download.text()).length], [undefined, 3e6]);
  assert.equal(download.headers.get("content-disposition"), "attachment; filename*=UTF-8''%C3%A9%201.txt");
  for (const forged of [url.replace(".txt", ".html"), url.replace(/\/(\d{13})\./, "/9$1.")])
    assert.equal((await fetch(forged)).status, 404);
});

test("a long decimal keeps its digits through a direct tool, in both directions", async (t) => {
  const project = createProject(t, { mcps: [{ ...replay, direct: ["save", "echo"] }] });
  const decimal = "12345678901234567.89";
  const call = (name) =>
    `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":{"id":${decimal}}}}`;
  const list = '{"jsonrpc":"2.0","id":0,"method":"tools/list"}';
  const relay = await project.serve();
  const post = async (body) => {
    const headers = { accept: "application/json, text/event-stream" };
    return (await relay.fetch("/mcp", { method: "POST", body, headers })).text();
  };
  await post(list);
  const sendLine = async (line) => (await project.runCli(["mcp", "serve"], { input: `${line}\n` })).stdout;
  for (const send of [post, sendLine]) {
    assert.ok((await send(call("save"))).includes(`got {\\"id\\":${decimal}}`));
    assert.ok((await send(call("echo"))).includes(`"structuredContent":{"id":${decimal}}`));
  }
});

test("one rejection names allowedOrigins, which opens that origin alone", async (t) => {
  const origins = [];
  const listen = async () => {
    const server = createServer((request, response) =>
      response.writeHead(request.url === "/away" ? 302 : 200, { location: origins[1] }).end("hello"),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close());
    return `http://127.0.0.1:${server.address().port}`;
  };
  origins.push(await listen(), await listen());
  const agent = await createProject(t, { policy: { network: { allowedOrigins: [origins[0]] } } }).connectStdio();
  const get = async (url, network) => (await agent.run(`(await fetch("${url}")).text()`, { policy: { network } })).text;
  assert.equal(await get(origins[0]), "hello");
  for (const rejection of [await get(origins[1], { allowedOrigins: origins }), await get(`${origins[0]}/away`)])
    assert.ok(rejection.includes(`"allowedOrigins": ["${origins[1]}"]`), rejection);
  for (const network of [
    { allowedDomains: [] },
    { allowedOrigins: [] },
    { blockPrivateRanges: true },
    { deniedDomains: ["127.0.0.1"] },
  ])
    assert.match(await get(origins[0], network), /^PolicyError/);
});
