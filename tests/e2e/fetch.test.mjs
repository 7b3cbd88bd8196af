// `fetch` and axios on both hosts. All traffic goes to loopback servers that these tests start.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { Browser } from "../harness/browser.mjs";
import { Project } from "../harness/relay.mjs";

async function listen(project, handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  project.defer(() => (server.closeAllConnections(), server.close()));
  return `http://127.0.0.1:${server.address().port}`;
}

/** Answers with what it was sent, unless the path asks for something else. */
async function handleRequest(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://site");
  const filler = () => Buffer.alloc(Number(searchParams.get("bytes")), "x");
  if (pathname === "/redirect") return response.writeHead(307, { location: searchParams.get("to") }).end();
  if (pathname === "/gzip") return response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(filler()));
  if (pathname === "/br")
    return response.writeHead(200, { "content-encoding": "br" }).end(brotliCompressSync(filler()));
  if (pathname === "/missing") return response.writeHead(404).end("not here");
  if (pathname === "/silent") return;
  const { method, headers } = request;
  const body = await buffer(request);
  if (pathname === "/mirror") return response.end(body);
  const sent = { method, headers, query: Object.fromEntries(searchParams), body: body.toString() };
  if (headers["content-type"]?.startsWith("multipart/")) {
    const parts = [...(await new Response(body, { headers }).formData())];
    sent.form = await Promise.all(
      parts.map(async ([name, part]) =>
        typeof part === "string" ? [name, part] : [name, part.name, await part.text()],
      ),
    );
  }
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(sent));
}

const network = {
  allowedDomains: ["127.0.0.1"],
  denyIpLiterals: false,
  blockPrivateRanges: false,
  maxBodyBytes: 100_000,
};
const project = new Project({ npm: { dependencies: { axios: "1.13.2" } }, policy: { network } });
const seen = { proxy: 0, other: 0 };
let origin, other, agent;

before(async () => {
  origin = await listen(project, handleRequest);
  other = await listen(project, (request, response) => (seen.other++, handleRequest(request, response)));
  const proxy = await listen(project, (_, response) => (seen.proxy++, response.end()));
  const relay = await project.serve({ env: { HTTP_PROXY: proxy, http_proxy: proxy, NO_PROXY: "", no_proxy: "" } });
  await (await Browser.launch("chromium", project)).openOperatorTab(relay);
  agent = await relay.connectAgent();
});
after(() => project.close());

for (const runtime of ["backend", "browser"]) {
  describe(runtime, () => {
    async function run(code, input = {}) {
      const result = await agent.run(`const [origin, other] = ${JSON.stringify([origin, other])};\n${code}`, {
        runtime,
        ...input,
      });
      assert.equal(result.meta.runtime, runtime, result.text);
      return result;
    }
    async function runForValue(code) {
      const result = await run(code);
      assert.ok(!result.isError, result.text);
      return JSON.parse(result.text);
    }
    async function assertRefused(code, rule, input) {
      const result = await run(code, input);
      assert.ok(result.isError, result.text);
      assert.match(result.text, rule);
    }

    test("GET, with a status and headers", async () => {
      const code = `const found = await fetch(new URL("/?q=a b", origin)), missing = await fetch(origin + "/missing");
        return [found.ok, found.headers.get("Content-Type"), (await found.json()).query, missing.ok, missing.status, await missing.text()]`;
      assert.deepEqual(await runForValue(code), [true, "application/json", { q: "a b" }, false, 404, "not here"]);
    });

    test("POST with a Request, and with bytes", async () => {
      const code = `const request = new Request(origin, { method: "POST", headers: { "x-name": "v" }, body: "héllo" });
        const sent = await (await fetch(request)).json();
        const mirrored = await fetch(origin + "/mirror", { method: "PUT", body: new Uint8Array([0, 255, 128]) });
        return [sent.method, sent.headers["x-name"], sent.body, [...new Uint8Array(await mirrored.arrayBuffer())]]`;
      assert.deepEqual(await runForValue(code), ["POST", "v", "héllo", [0, 255, 128]]);
    });

    test("POST with FormData", async () => {
      const code = `const body = new FormData();
        body.append("title", "héllo");
        body.append("file", new Blob(["a,b"], { type: "text/csv" }), "rows.csv");
        return (await (await fetch(origin, { method: "POST", body })).json()).form`;
      assert.deepEqual(await runForValue(code), [
        ["title", "héllo"],
        ["file", "rows.csv", "a,b"],
      ]);
    });

    test("axios GETs and POSTs", async () => {
      const code = `import axios from "axios";
        const got = await axios.get(origin, { params: { q: 1 } }), posted = await axios.post(origin, { a: 1 });
        const failed = await axios.get(origin + "/missing").catch((error) => error.response.status);
        return [got.data.query, posted.data.method, posted.data.headers["content-type"], posted.data.body, failed]`;
      assert.deepEqual(await runForValue(code), [{ q: "1" }, "POST", "application/json", '{"a":1}', 404]);
    });

    test("an abort ends the wait", async () => {
      assert.deepEqual(
        await runForValue(
          '[await fetch(origin + "/silent", { signal: AbortSignal.timeout(20) }).catch((error) => error.name)]',
        ),
        ["TimeoutError"],
      );
    });

    test("the body limit counts decompressed bytes", async () => {
      for (const encoding of ["gzip", "br"]) {
        assert.equal(
          await runForValue(`(await (await fetch(origin + "/${encoding}?bytes=100000")).text()).length`),
          100_000,
        );
        await assertRefused(`await fetch(origin + "/${encoding}?bytes=100001")`, /policy\.network\.maxBodyBytes/);
      }
    });

    test("a redirect to another origin carries no credential", async () => {
      const code = `const response = await fetch(origin + "/redirect?to=" + other, { headers: { authorization: "secret", "x-api-key": "secret" } });
        return [response.redirected, response.url, (await response.text()).includes("secret")]`;
      assert.deepEqual(await runForValue(code), [true, `${other}/`, false]);
    });

    test("each rule refuses by name, and nothing is sent", async () => {
      const earlier = seen.other;
      const byName = other.replace("127.0.0.1", "localhost");
      await assertRefused(`await fetch("${byName}")`, /policy\.network\.allowedDomains/);
      await assertRefused(`await fetch(origin + "/redirect?to=${byName}")`, /After a redirect.*allowedDomains/);
      await assertRefused('await fetch(origin + "/redirect?to=" + other)', /maxRedirects/, {
        policy: { network: { maxRedirects: 0 } },
      });
      for (const [key, setting] of [
        ["denyIpLiterals", true],
        ["blockPrivateRanges", true],
        ["deniedDomains", ["127.0.0.1"]],
      ]) {
        await assertRefused("await fetch(other)", new RegExp(`policy\\.network\\.${key}`), {
          policy: { network: { [key]: setting } },
        });
      }
      assert.equal(seen.other, earlier);
    });

    test("bypass by a proxy setting", async () => {
      assert.deepEqual(await runForValue("[(await (await fetch(origin)).json()).method]"), ["GET"]);
      assert.equal(seen.proxy, 0);
    });
  });
}
