// Runs every script in tests/corpus on each host. tests/corpus/README.md gives the format of a case.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";
import { Browser } from "../harness/browser.mjs";
import { Project, ROOT, servers } from "../harness/relay.mjs";

const CORPUS = join(ROOT, "tests/corpus");
const DIRECTIVE =
  /^\/\/ (expect|contains|fails|lacks|exit|input|files|same as Node|differs each run|rejected before running|falls back to the backend|on the native engine)(?::(?: |$)(.*)|$)\n?/gm;

function loadCase(name) {
  const source = readFileSync(join(CORPUS, name), "utf8");
  const getDirective = (kind) =>
    [...source.matchAll(DIRECTIVE)].filter((match) => match[1] === kind).map((match) => match[2] ?? "");
  const json = (kind) => JSON.parse(getDirective(kind)[0] ?? "{}");
  const [expect, contains, fails, sameAsNode] = ["expect", "contains", "fails", "same as Node"].map(getDirective);
  assert.ok([expect, contains, fails, sameAsNode].flat().length > 0, `${name} expects nothing`);
  return {
    name,
    code: source.replace(DIRECTIVE, ""),
    input: json("input"),
    files: json("files"),
    exitCode: Number(getDirective("exit")[0] ?? (fails.length > 0 ? 1 : 0)),
    exact: expect.length > 0 ? expect.join("\n") : undefined,
    fragments: [...contains, ...fails],
    absent: getDirective("lacks"),
    sameAsNode: sameAsNode.length > 0,
    differs: getDirective("differs each run").length > 0,
    isRejected: getDirective("rejected before running").length > 0,
    fallsBack: getDirective("falls back to the backend").length > 0,
    native: getDirective("on the native engine").map((pattern) => new RegExp(pattern))[0],
  };
}

/** The site that cases fetch from. Any path but these describes the request it got. */
async function respond(request, response) {
  const { pathname, search } = new URL(request.url, "http://localhost");
  const body = await buffer(request);
  if (pathname === "/hang") return;
  if (pathname === "/missing")
    return response.writeHead(404, { "content-type": "text/html" }).end("<h1>Not found</h1>");
  if (pathname === "/moved") return response.writeHead(302, { location: "/echo?moved" }).end();
  if (pathname === "/empty") return response.writeHead(204).end();
  if (pathname === "/mirror")
    return response
      .writeHead(200, { "content-type": request.headers["content-type"] ?? "application/octet-stream" })
      .end(body);
  const { "content-type": type, "x-key": key } = request.headers;
  response.writeHead(200, { "content-type": "application/json", "x-page": "2" });
  response.end(JSON.stringify({ method: request.method, search, type, key, body: body.toString() }));
}

const site = createServer(respond);
await once(site.listen(0, "127.0.0.1"), "listening");
after(() => site.close().closeAllConnections());
const env = { SITE: `http://127.0.0.1:${site.address().port}` };

const nodeOutputs = new Map();

/** What Node prints for a case. It is asked once, whatever the number of hosts. */
function getNodeOutput({ name }) {
  const options = { env: { ...env, TZ: "UTC", LC_ALL: "en_US.UTF-8" } };
  if (!nodeOutputs.has(name))
    nodeOutputs.set(name, promisify(execFile)(process.execPath, [join(CORPUS, name)], options));
  return nodeOutputs.get(name).then(({ stdout }) => stdout.trimEnd());
}

const cases = readdirSync(CORPUS, { recursive: true })
  .filter((name) => /\.[jt]s$/.test(name))
  .toSorted()
  .map(loadCase);
const network = { allowedDomains: ["127.0.0.1"], denyIpLiterals: false, blockPrivateRanges: false };

for (const [host, engine = "quickjs"] of [
  ["backend"],
  ["chromium"],
  ["firefox"],
  ["chromium", "native"],
  ["firefox", "native"],
]) {
  describe(engine === "native" ? `${host} native` : host, () => {
    const runtime = host === "backend" ? "backend" : "browser";
    let project, relay;

    before(async () => {
      project = new Project({ mcps: [servers.everything], policy: { network } });
      relay = await project.serve();
      if (runtime === "browser") await (await Browser.launch(host, project)).openOperatorTab(relay, engine);
    });
    after(() => project?.close());

    for (const [index, script] of cases.entries()) {
      test(script.name, async (t) => {
        const agent = await relay.connectAgent({ session: `case-${index}` });
        t.after(() => agent.client.close());
        for (const [path, content] of Object.entries(script.files)) await agent.call("write", { path, content });
        const input = { runtime: script.fallsBack && runtime === "browser" ? "auto" : runtime, env, ...script.input };
        const { text, isError, meta } = await agent.run(script.code, input);

        if (
          runtime === "browser" &&
          !script.isRejected &&
          !script.input.policy?.limits?.memMb &&
          meta.runtime === runtime
        )
          assert.equal(meta.engine, engine);
        if (engine === "native" && script.native) return assert.match(text, script.native);
        assert.equal(isError, script.exitCode !== 0, text);
        if (script.exact !== undefined) assert.equal(text.trimEnd(), script.exact);
        for (const fragment of script.fragments)
          assert.ok(text.includes(fragment), `"${fragment}" is not in:\n${text}`);
        for (const fragment of script.absent) assert.ok(!text.includes(fragment), `"${fragment}" is in:\n${text}`);
        if (script.sameAsNode) {
          assert.notEqual(await getNodeOutput(script), "");
          assert.equal(text.trimEnd(), await getNodeOutput(script));
        }
        if (script.differs) assert.notEqual(await agent.runOrThrow(script.code, { runtime }), text);
        assert.equal(meta.exitCode, script.exitCode);
        // A script that is rejected before running gets no capsule, and so reaches no host.
        assert.equal(meta.capsule === null, script.isRejected, "whether the script was rejected before running");
        if (script.isRejected) return;
        assert.equal(meta.runtime, script.fallsBack ? "backend" : runtime, meta.fallback);
        assert.equal(meta.fallback !== undefined, script.fallsBack && runtime === "browser", meta.fallback);
      });
    }
  });
}
