// The files that the relay serves to browsers.
import assert from "node:assert/strict";
import { get } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { createProject, waitUntil } from "../harness/relay.mjs";

test("the public files need no token and are revalidated, and --no-ui hides only the page", async (t) => {
  const { url } = await createProject(t, {}).serve({ args: ["--no-ui"] });
  for (const [path, type] of Object.entries({
    "client.js": /javascript/,
    "worker.js": /javascript/,
    "worker.wasm": /wasm/,
    "engine.wasm": /wasm/,
  })) {
    const { headers } = await fetch(`${url}/${path}`, { method: "HEAD" });
    assert.match(headers.get("content-type"), type);
    assert.equal((await fetch(`${url}/${path}`, { headers: { "if-none-match": headers.get("etag") } })).status, 304);
  }
  assert.equal((await fetch(url)).status, 404);
});

test("a file has an encoding that the request accepts, and Brotli once that is ready", async (t) => {
  const { url } = await createProject(t, { relay: { allowedHosts: ["1mcp.test"] } }).serve();
  async function download(accepted) {
    const headers = { host: "1mcp.test", "accept-encoding": accepted };
    const response = await new Promise((resolve) => get(`${url}/worker.js`, { headers }, resolve));
    return { encoding: response.headers["content-encoding"], body: await buffer(response) };
  }
  const plain = await download("identity");
  const first = await download("gzip, br");
  assert.deepEqual([plain.encoding, first.encoding, gunzipSync(first.body)], [undefined, "gzip", plain.body]);
  await waitUntil(async () => (await download("gzip, br")).encoding === "br");
  assert.deepEqual(brotliDecompressSync((await download("br")).body), plain.body);
  assert.equal((await download("gzip, br;q=0")).encoding, "gzip");
});
