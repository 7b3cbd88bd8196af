// The README's examples work as written, and the manual's links lead somewhere.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, readFileSync, readdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Agent, BIN, ROOT, TOKEN, createProject, servers, waitUntil } from "../harness/relay.mjs";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const README = read("README.md");
const PAGES = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
const findCodeBlocks = (language) =>
  [...README.matchAll(/^```(\w+)\n([^]*?)^```/gm)].filter((block) => block[1] === language).map((block) => block[2]);

/** Creates an empty home, and a PATH with `1mcp` and stubs for third-party programs. */
function createFreshInstall(t) {
  const project = createProject(t);
  const programs = {
    "1mcp": `exec "${BIN}" "$@"`,
    npx: `package=$2; shift 2; exec "${process.execPath}" "${ROOT}/node_modules/$package/dist/index.js" "$@"`,
    claude: String.raw`printf '%s\n' "$@"`,
    "xdg-open": `cp "$1" "${project.root}/opened"`,
  };
  for (const [name, body] of Object.entries(programs))
    chmodSync(project.write(`../bin/${name}`, `#!/bin/sh\n${body}\n`), 0o755);
  Object.assign(project.env, {
    HOME: project.root,
    XDG_CONFIG_HOME: project.root,
    PATH: join(project.root, "bin") + delimiter + project.env.PATH,
  });
  const shell = async (script) =>
    (await promisify(execFile)("bash", ["-ec", script], { cwd: project.dir, env: project.env })).stdout;
  return { project, shell };
}

test("`cargo run` means 1mcp, though the workspace has other binaries", () => {
  const { packages } = JSON.parse(
    execFileSync("cargo", ["metadata", "--no-deps", "--format-version=1"], { cwd: ROOT }),
  );
  assert.deepEqual(packages.map((crate) => crate.default_run).filter(Boolean), ["1mcp"]);
});

test("the run command serves and opens the console, and each client entry reaches it", async (t) => {
  const { project, shell } = createFreshInstall(t);
  const [, flags] = README.match(/^cargo run --release -- serve (.*?) +#/m);
  const relay = await project.serveSingleRelay({ args: flags.split(" ") });
  await waitUntil(
    () => existsSync(`${project.root}/opened`) && readFileSync(`${project.root}/opened`, "utf8").includes(relay.link),
    "the console to open",
  );

  const printed = await shell(findCodeBlocks("sh").find((block) => block.startsWith("claude ")));
  const claude = {
    url: printed.match(/^http:.*/m)[0],
    headers: Object.fromEntries([printed.match(/^--header\n(.*): (.*)/m).slice(1)]),
  };
  const files = findCodeBlocks("json").map((block) => JSON.parse(block.replace("TOKEN", TOKEN)));
  const entries = [claude, ...files.map((file) => (file.mcpServers ?? file.servers)["1mcp"])];
  assert.equal(entries.length, 4);
  for (const { url, headers, command, args } of entries) {
    const transport = url
      ? new StreamableHTTPClientTransport(new URL(url.replace(":7888/", `:${relay.port}/`)), {
          requestInit: { headers },
        })
      : new StdioClientTransport({ command, args, cwd: project.dir, env: project.env, stderr: "ignore" });
    const client = new Client({ name: "readme", version: "1" });
    await client.connect(transport);
    project.defer(() => client.close());
    assert.equal(await new Agent(client, transport).runOrThrow("6 * 7"), "42");
  }
});

test("the commands add servers, and the first script gives its answer", async (t) => {
  const { project, shell } = createFreshInstall(t);
  project.write("../.cursor/mcp.json", {
    mcpServers: { imported: { command: servers.probe.command, args: servers.probe.args } },
  });
  cpSync(join(ROOT, "docs"), join(project.dir, "docs"), { recursive: true });
  const printed = await shell(
    findCodeBlocks("sh")
      .filter((block) => block.startsWith("1mcp "))
      .join(""),
  );
  assert.match(printed, /The server imported works[^]*^files\.readTextFile\(/m);
  const answer = JSON.parse(printed.trim().split("\n").at(-1));
  assert.deepEqual(answer.toSorted(), PAGES.filter((name) => read(`docs/${name}`).includes("OAuth")).toSorted());
});

test("the README's table has every page", () => {
  const listed = [...README.matchAll(/^\| \[.*?\]\(docs\/(.*?)\)/gm)].map((row) => row[1]);
  assert.deepEqual(listed.toSorted(), PAGES.toSorted());
});

test("every relative link leads to a file, and to a heading in it", () => {
  const prose = (path) => read(path).replace(/^```[^]*?^```/gm, "");
  const anchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w\- ]/g, "")
      .replaceAll(" ", "-");
  const anchors = (path) => [...prose(path).matchAll(/^#+ (.*)/gm)].map((heading) => anchor(heading[1]));
  const files = execFileSync("git", ["ls-files", "--cached", "--others", "--exclude-standard", "*.md"], {
    cwd: ROOT,
    encoding: "utf8",
  });
  const links = files
    .trim()
    .split("\n")
    .flatMap((file) => {
      const found = prose(file)
        .replace(/`.*?`/g, "")
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g);
      return [...found].map(([, path, heading]) => ({
        file,
        target: path ? join(dirname(file), path) : file,
        heading,
      }));
    });
  assert.ok(links.length > PAGES.length);
  const isValidLink = ({ target, heading }) =>
    existsSync(join(ROOT, target)) && (!heading || anchors(target).includes(heading));
  assert.deepEqual(
    links.filter((link) => !isValidLink(link)),
    [],
  );
});

test("every path that CONTRIBUTING.md names is there", () => {
  const paths = read("CONTRIBUTING.md").match(/(?<=`)[a-z]+\/[a-z_/.\d-]*(?=`)/g);
  assert.deepEqual(
    paths.filter((path) => !existsSync(join(ROOT, path))),
    [],
  );
});
