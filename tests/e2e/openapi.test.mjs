// OpenAPI documents as upstream servers: a FastAPI app, and GitHub's published document.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { findFreePort, listen } from "../fixtures/upstreams/http.mjs";
import { installPythonPackages } from "../harness/python.mjs";
import { ROOT, createProject, waitUntil } from "../harness/relay.mjs";

const KEY = "key-0123456789abcdef";
const allowOnce = () => ({ action: "accept", content: { decision: "allow once" } });

describe("a FastAPI app", () => {
  let child, origin;
  before(async () => {
    const bin = installPythonPackages("fastapi==0.172.0", "uvicorn==0.59.1", "python-multipart==0.0.38");
    const port = await findFreePort();
    origin = `http://127.0.0.1:${port}`;
    const args = ["shop:app", "--port", String(port), "--app-dir", join(ROOT, "tests/fixtures/openapi")];
    child = spawn(join(bin, "uvicorn"), args, { stdio: "ignore", env: { PYTHONDONTWRITEBYTECODE: "1" } });
    await waitUntil(() => fetch(`${origin}/openapi.json`).catch(() => false));
  });
  after(() => child.kill());

  async function connect(t, options) {
    const project = createProject(t);
    const added = await project.runCli([
      "mcp",
      "add",
      "shop",
      "--openapi",
      `${origin}/openapi.json`,
      "-H",
      `X-Api-Key: ${KEY}`,
    ]);
    assert.equal(added.code, 0, added.stderr);
    return project.connectStdio(options);
  }

  test("a script pages, and handles an error by its status and body", async (t) => {
    const agent = await connect(t);
    const { text } = await agent.call("search", { pattern: "list items" });
    assert.match(text, /shop\.listItems\(.*offset\?: number.*Promise<.*items.*Prices are in cents/s);
    const script = `const ids = [];
      for (let offset = 0; offset !== null; ) {
        const page = await shop.listItems({ offset, skip: [0, 24] });
        ids.push(...page.items.map((item) => item.id));
        offset = page.next;
      }
      const error = await shop.getItem({ item_id: 99 }).catch((error) => error);
      return [ids.length, error.name, error.status, error.body, (await shop.getItem.raw({ item_id: 1 })).headers["content-type"]]`;
    assert.deepEqual(JSON.parse(await agent.runOrThrow(script)), [
      23,
      "ToolError",
      404,
      { detail: "no item 99" },
      "application/json",
    ]);
    assert.match((await agent.run("shop.getItem({ item_id: 99 })")).text, /HTTP 404 Not Found: .*no item 99/);
    assert.equal((await agent.run(`shop.echoItem({ body: { id: 1, name: "a" } })`)).meta.status, "awaiting_approval");
  });

  test("JSON, forms, files and binary replies keep their content", async (t) => {
    const agent = await connect(t, { onElicit: allowOnce });
    const item = await agent.runOrThrow(`shop.echoItem({ body: { id: 12345678901234567891n, name: "é" } })`);
    assert.equal(item, '{"id":12345678901234567891,"name":"é"}');
    assert.equal(await agent.runOrThrow(`shop.signUp({ body: { name: "a&b=c +é" } })`), "a&b=c +é");
    const script = `const logo = await shop.getLogo();
      const form = new FormData();
      form.set("note", "form");
      form.set("file", new Blob([logo]), "form.png");
      const files = [new File([logo], "logo.png", { type: "image/png" }), logo, Buffer.from(logo)];
      const results = [];
      for (const body of [...files.map((file) => ({ file, note: "a\\r\\nb" })), form]) results.push(await shop.uploadFile({ body }));
      return results`;
    const results = JSON.parse(await agent.runOrThrow(script));
    const digest = createHash("sha256")
      .update(Uint8Array.from({ length: 256 }, (_, index) => index))
      .digest("hex");
    assert.deepEqual(results[0], { name: "logo.png", type: "image/png", note: "a\r\nb", digest });
    assert.deepEqual(
      results.map((result) => result.digest),
      Array(4).fill(digest),
    );
    assert.equal(results[3].name, "form.png");
  });

  test("credentials stay in the relay, and follow a redirect only within the origin", async (t) => {
    const agent = await connect(t);
    let requestCount = 0;
    const other = await listen(t, (_, response) => response.end(String(++requestCount)));
    assert.equal(await agent.runOrThrow(`shop.redirect({ to: "/key" })`), `{"length":${KEY.length}}`);
    assert.match((await agent.run(`shop.redirect({ to: "${other.origin}" })`)).text, /HTTP 302.*not followed/);
    assert.equal(requestCount, 0);
    assert.doesNotMatch((await agent.call("read", { path: "/tools/mcp__shop_measureKey.d.ts" })).text, /api-key/i);
  });
});

test("a YAML document causes no other request, and its unsupported operations are named", async (t) => {
  const otherRequests = [];
  const api = await listen(t, (request, response) => response.setHeader("content-type", "text/plain").end(request.url));
  const other = await listen(t, (request, response) => {
    otherRequests.push([request.url, request.headers.authorization]);
    response.end(`openapi: 3.0.3
servers: [{url: "${other.origin}"}]
paths:
  /works:
    get:
      operationId: works
      responses: {200: {content: {application/json: {schema: {$ref: "${other.origin}/schema.json"}}}}}
  /external:
    get: {operationId: external, parameters: [{$ref: "${other.origin}/parameter.json"}]}
  /elsewhere:
    get: {operationId: elsewhere, servers: [{url: "${other.origin}/elsewhere"}]}
`);
  });
  const entry = {
    name: "api",
    openapi: `${other.origin}/api.yaml`,
    url: `${api.origin}/v2`,
    headers: { authorization: KEY },
  };
  const project = createProject(t, { mcps: [entry] });
  assert.match(
    (await project.runCli(["mcp", "refresh"])).stdout,
    /1 tools\n.*elsewhere is not supported.*\n.*external is not supported/,
  );
  const agent = await project.connectStdio();
  assert.equal(await agent.runOrThrow("api.works()"), "/v2/works");
  assert.match(
    (await agent.run("api.external()")).text,
    /api\.external is not supported: it refers to another document/,
  );
  assert.deepEqual([...new Set(otherRequests.map(String))], ["/api.yaml,"]);
});

test("GitHub's document is searchable, and its stubs compile", async (t) => {
  // The package unpacks to several hundred megabytes, of which this needs one file.
  const directory = join(ROOT, "target/octokit-openapi-24.0.0");
  const member = "package/generated/api.github.com.json";
  if (!existsSync(join(directory, member))) {
    mkdirSync(directory, { recursive: true });
    const archive = execFileSync("npm", ["pack", "--silent", "@octokit/openapi@24.0.0"], {
      cwd: directory,
      encoding: "utf8",
    });
    execFileSync("tar", ["xzf", archive.trim(), member], { cwd: directory });
  }
  const project = createProject(t, { mcps: [{ name: "github", openapi: join(directory, member) }] });
  const agent = await project.connectStdio();
  for (const [pattern, expected] of [
    ["github create an issue", "issuesCreate("],
    ["merge a pull request", "pullsMerge("],
    ["list workflow runs for a repository", "actionsListWorkflowRunsForRepo("],
  ]) {
    const { text } = await agent.call("search", { pattern });
    assert.ok(text.includes(`github.${expected}`), text);
  }
  assert.equal((await project.runCli(["types", "stubs"])).code, 0);
  const stubs = readdirSync(join(project.dir, "stubs")).map((file) => `stubs/${file}`);
  assert.ok(stubs.length > 1000);
  project.write(
    "use.ts",
    `export {};
    const issue = await github.issuesCreate({ owner: "a", repo: "b", body: { title: "c" } });
    const login: string | undefined = issue.user?.login;
    // @ts-expect-error
    const title: number = issue.title;
    // @ts-expect-error
    await github.issuesCreate({ owner: "a", body: { title: "c" } });`,
  );
  const tsc = spawnSync(join(ROOT, "node_modules/.bin/tsc"), ["--strict", "--noEmit", "use.ts", ...stubs], {
    cwd: project.dir,
    encoding: "utf8",
  });
  assert.deepEqual([tsc.stdout, tsc.status], ["", 0]);
});
