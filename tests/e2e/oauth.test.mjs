// `mcp login`, refresh and `mcp logout`, against an authorization server on the official SDK.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { globSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { findFreePort } from "../fixtures/upstreams/http.mjs";
import { startProtectedServer } from "../fixtures/upstreams/protected.mjs";
import { createProject, waitUntil } from "../harness/relay.mjs";

const OPEN = "await vault.open()";
const LOGIN_HINT = /"vault" .*Ask the user to run `1mcp mcp login vault`/;

/** Runs `mcp login`, with `visit` as the browser. */
async function login(project, visit = fetch, name = "vault") {
  const child = project.spawn(["mcp", "login", name]);
  const address = await waitUntil(() => {
    assert.equal(child.exitCode, null, child.err);
    return (child.out + child.err).match(/(http\S+response_type=code\S+)\s/)?.[1];
  }, "the sign-in address");
  const page = await (await visit(address)).text();
  return { page, code: await child.exited, output: child.out + child.err };
}

async function createSignedInProject(t, { lifetime = 3600, client, oauth } = {}) {
  const vault = Object.assign(await startProtectedServer(t, client), { lifetime });
  const project = createProject(t, { mcps: [{ name: "vault", url: vault.url, oauth }] });
  const { code, output } = await login(project);
  assert.equal(code, 0, output);
  return { vault, project };
}

test("a running relay asks for a login, then follows a login and a logout made elsewhere", async (t) => {
  const vault = await startProtectedServer(t);
  const project = createProject(t, { mcps: [{ name: "vault", url: vault.url }] });
  const agent = await project.connectStdio();
  assert.match((await agent.run(OPEN)).text, LOGIN_HINT);

  const { page, code, output } = await login(project);
  assert.equal(code, 0, output);
  assert.match(page, /signed in/);
  assert.equal(await agent.runOrThrow(OPEN), "opened");

  const [file] = globSync(join(project.home, "oauth/*.json"));
  const [token] = vault.access;
  assert.equal(statSync(file).mode & 0o777, 0o600);
  assert.ok(readFileSync(file, "utf8").includes(token));
  assert.ok(!(output + readFileSync(join(project.home, "mcp_cache.json"), "utf8")).includes(token));

  assert.equal((await project.runCli(["mcp", "logout", "vault"])).code, 0);
  assert.deepEqual(globSync(join(project.home, "oauth/*.json")), []);
  assert.match((await agent.run(OPEN)).text, LOGIN_HINT);
});

test("a rejected token is refreshed once, however many calls and relays meet the rejection", async (t) => {
  const { vault, project } = await createSignedInProject(t);
  const agents = await Promise.all([project.connectStdio(), project.connectStdio()]);
  const burst = "(await Promise.all(Array.from({ length: 8 }, () => vault.open()))).length";
  for (const refreshes of [1, 2]) {
    vault.access.clear();
    assert.deepEqual(await Promise.all(agents.map((agent) => agent.runOrThrow(burst))), ["8", "8"]);
    assert.equal(vault.refreshes, refreshes);
  }

  vault.access.clear();
  vault.refresh.clear();
  assert.match((await agents[0].run(OPEN)).text, LOGIN_HINT);
  assert.equal((await login(project)).code, 0);
  assert.equal(await agents[0].runOrThrow(OPEN), "opened");
});

test("each entry on one URL has its own login", async (t) => {
  const vault = await startProtectedServer(t);
  const project = createProject(t, { mcps: ["work", "personal"].map((name) => ({ name, url: vault.url })) });
  const agent = await project.connectStdio();
  await login(project, fetch, "work");
  assert.match((await agent.run("personal.open()")).text, /1mcp mcp login personal/);
  await login(project, fetch, "personal");
  await project.runCli(["mcp", "logout", "work"]);
  assert.equal(await agent.runOrThrow("personal.open()"), "opened");
  assert.match((await agent.run("work.open()")).text, /1mcp mcp login work/);
});

test("a login that is stored by URL alone is used, refreshed and deleted", async (t) => {
  const { vault, project } = await createSignedInProject(t);
  const listLogins = () => globSync(join(project.home, "oauth/*.json"));
  renameSync(
    listLogins()[0],
    join(project.home, "oauth", `${createHash("sha256").update(vault.url).digest("hex")}.json`),
  );
  vault.access.clear();
  assert.equal((await project.runCli(["run", "-e", OPEN])).stdout, "opened\n");
  await project.runCli(["mcp", "logout", "vault"]);
  assert.deepEqual(listLogins(), []);
});

test("a login's token is masked in replies, and an app session cannot use the login", async (t) => {
  const { vault, project } = await createSignedInProject(t);
  const relay = await project.serveSingleRelay();
  const [token] = vault.access;
  assert.equal(await (await relay.connectAgent()).runOrThrow(`${OPEN}; return "${token}"`), "[redacted]");
  const visitor = await relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
  assert.match((await visitor.run(OPEN)).text, /operator's OAuth login/);
});

test("a token is refreshed when its time is up, without a rejection", async (t) => {
  const { vault, project } = await createSignedInProject(t, { lifetime: 1 });
  const agent = await project.connectStdio();
  const before = vault.refreshes;
  await waitUntil(async () => (await agent.runOrThrow(OPEN)) === "opened" && vault.refreshes > before);
});

test("a client registered in advance signs in and refreshes with its secret", async (t) => {
  const callbackPort = await findFreePort();
  const client = {
    client_id: "by-hand",
    client_secret: "client-secret-0123456789",
    redirect_uris: [`http://localhost:${callbackPort}/callback`],
  };
  const { vault, project } = await createSignedInProject(t, {
    client,
    oauth: { clientId: client.client_id, clientSecret: client.client_secret, callbackPort },
  });
  vault.access.clear();
  assert.equal((await project.runCli(["run", "-e", OPEN])).stdout.trim(), "opened");
  assert.equal(vault.refreshes, 1);
});

test("a redirect with the wrong state is ignored, and a denial is reported", async (t) => {
  const vault = Object.assign(await startProtectedServer(t), { deny: true });
  const project = createProject(t, { mcps: [{ name: "vault", url: vault.url }] });
  const { code, output, page } = await login(project, async (address) => {
    const stray = await fetch(`${new URL(address).searchParams.get("redirect_uri")}?code=x&state=wrong`);
    assert.equal(stray.status, 400);
    return fetch(address);
  });
  assert.notEqual(code, 0);
  assert.match(output, /access_denied/);
  assert.match(page, /failed/);
  assert.deepEqual(globSync(join(project.home, "oauth/*.json")), []);
});

test("a scope that only a call asks for is requested at the login and at each refresh", async (t) => {
  const vault = await startProtectedServer(t, undefined, { scope: "vault:open" });
  const project = createProject(t, { mcps: [{ name: "vault", url: vault.url }] });
  const agent = await project.connectStdio();
  assert.match((await agent.run(OPEN)).text, LOGIN_HINT);
  const { code, output } = await login(project);
  assert.equal(code, 0, output);
  vault.access.clear();
  assert.equal(await agent.runOrThrow(OPEN), "opened");
  assert.equal(vault.refreshes, 1);
});

test("a sign-in page on another origin that sends no `iss` needs the entry's opt-in", async (t) => {
  const vault = await startProtectedServer(t, undefined, { isSignInElsewhere: true });
  const refused = await login(createProject(t, { mcps: [{ name: "vault", url: vault.url }] }));
  assert.equal(refused.code, 1);
  assert.match(refused.output, /allowMissingIssuer/);
  const accepted = await login(
    createProject(t, { mcps: [{ name: "vault", url: vault.url, oauth: { allowMissingIssuer: true } }] }),
  );
  assert.equal(accepted.code, 0, accepted.output);
});
