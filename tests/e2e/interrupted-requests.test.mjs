// Runs that are stopped while a request of theirs has no response.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { createProject, waitUntil } from "../harness/relay.mjs";

/** Starts a server that never responds. `requested` settles on its first request. */
async function startSilentServer(t) {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => (server.close(), server.closeAllConnections()));
  return { url: `http://127.0.0.1:${server.address().port}`, requested: once(server, "request") };
}

test("a POST is audited before it has a response, and Ctrl-C reports its outcome as unknown", async (t) => {
  const { url, requested } = await startSilentServer(t);
  const project = createProject(t, { policy: { network: { allowedOrigins: [url] } } });
  const child = project.spawn(["run", "-e", `fetch("${url}", { method: "POST" })`], { env: { ONEMCP_LOG: "info" } });
  await requested;
  await waitUntil(() => /audit.*fetch 127\.0\.0\.1/.test(child.err), "the audit line");
  child.kill("SIGINT");
  assert.equal(await child.exited, 1);
  assert.match(child.err, /fetch 127\.0\.0\.1\(POST .*\) outcome unknown/);
});

test("Ctrl-C during a package install stops the run before its script starts", async (t) => {
  const { url, requested } = await startSilentServer(t);
  const project = createProject(t, { npm: { dependencies: { "@test/a": "1.0.0" } } });
  const userConfig = project.write(join(project.root, "npmrc"), `registry=${url}\n`);
  const env = { npm_config_registry: url, NPM_CONFIG_REGISTRY: url, NPM_CONFIG_USERCONFIG: userConfig };
  const child = project.spawn(["run", "-e", 'import "@test/a"; console.log("started")'], { env });
  await requested;
  child.kill("SIGINT");
  assert.deepEqual([await child.exited, child.out], [1, ""]);
  assert.match(child.err, /cancelled/);
});
