// Packs a binary for scripts/release: node scripts/packaging/pack.mjs DIRECTORY [BINARY], from the repository's root.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import {
  chmodSync,
  cpSync,
  createWriteStream,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { metadata } from "./cargo.mjs";
import { generateNotices } from "./notices.mjs";

/** The platforms of .github/workflows/release.yml, as Node names them. */
const PLATFORMS = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64", "win32-x64"];
const MANUAL = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md", "LICENSE", "docs", "deploy"];

const { platform, arch } = process;
const currentPlatform = `${platform}-${arch}`;
const binaryName = platform === "win32" ? "1mcp.exe" : "1mcp";
const [outputDirectory, binary = join(metadata.target_directory, "release", binaryName)] = process.argv.slice(2);
const version = execFileSync(binary, ["--version"], { encoding: "utf8" }).trim().split(" ")[1];
const stagingDirectory = mkdtempSync(join(tmpdir(), "1mcp-release-"));
process.on("exit", () => rmSync(stagingDirectory, { recursive: true, force: true }));

/**
 * Writes the archive `name`, with the single directory `top`, and its checksum. `npm pack` is not used because its
 * compression level is fixed.
 * @param {string} name
 * @param {string} top
 * @param {Record<string, string>} sources Files and folders, by their path below `top`.
 * @param {object} [manifest] Its package.json.
 */
async function writeArchive(name, top, sources, manifest) {
  const cwd = mkdtempSync(join(stagingDirectory, "pack-"));
  for (const [path, source] of Object.entries(sources)) cpSync(source, join(cwd, top, path), { recursive: true });
  if (manifest) writeFileSync(join(cwd, top, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  // As in npm's own tarballs, folders get no entries.
  const files = readdirSync(cwd, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(cwd, join(entry.parentPath, entry.name)).replaceAll("\\", "/"));
  const env = { ...process.env, COPYFILE_DISABLE: "1" }; // Or macOS adds its `._` files.
  const tar = spawn("tar", ["-cf", "-", ...files.toSorted()], { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  const gzip = createGzip({ level: Number(process.env.ONEMCP_GZIP_LEVEL ?? 9), chunkSize: 1 << 20 });
  const path = join(outputDirectory, name);
  const [[code]] = await Promise.all([once(tar, "close"), pipeline(tar.stdout, gzip, createWriteStream(path))]);
  if (code !== 0) throw new Error(`tar failed on ${name}.`);
  writeFileSync(`${path}.sha256`, `${createHash("sha256").update(readFileSync(path)).digest("hex")}  ${name}\n`);
  console.log(path);
}

/** Returns a package.json for publishing, with the binary's version and a dependency on it. @param {string} directory */
function buildPublishedManifest(directory) {
  const optionalDependencies = Object.fromEntries(PLATFORMS.map((name) => [`@onemcp/${name}`, version]));
  return { ...JSON.parse(readFileSync(join(directory, "package.json"), "utf8")), version, optionalDependencies };
}

if (!PLATFORMS.includes(currentPlatform))
  throw new Error(`No package is made for ${currentPlatform}. Add it to PLATFORMS.`);
const [stripped, noticesFile, sdk] = [binaryName, "THIRD-PARTY-NOTICES.txt", "sdk"].map((name) =>
  join(stagingDirectory, name),
);
cpSync(binary, stripped, { dereference: true });
chmodSync(stripped, 0o755);
// A Windows binary's symbols are in a file of their own.
if (platform !== "win32") execFileSync("strip", [stripped]);
writeFileSync(noticesFile, generateNotices());
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--project", "packages/ai-sdk", "--outDir", sdk], {
  stdio: "inherit",
});

const documents = Object.fromEntries([...MANUAL, noticesFile].map((path) => [basename(path), path]));
const launcher = Object.fromEntries(
  ["README.md", "bin", "binary.js", "link.js"].map((name) => [name, join("packages/cli", name)]),
);
await Promise.all([
  writeArchive(`1mcp-${version}-${currentPlatform}.tar.gz`, `1mcp-${version}-${currentPlatform}`, {
    [binaryName]: stripped,
    ...documents,
  }),
  writeArchive(
    `onemcp-${currentPlatform}-${version}.tgz`,
    "package",
    { [`bin/${binaryName}`]: stripped, ...documents },
    {
      name: `@onemcp/${currentPlatform}`,
      version,
      description: `The 1mcp binary for ${currentPlatform}.`,
      license: "MIT",
      os: [platform],
      cpu: [arch],
      libc: platform === "linux" ? ["glibc"] : undefined,
      preferUnplugged: true,
    },
  ),
  writeArchive(
    `1mcp-${version}.tgz`,
    "package",
    { ...launcher, LICENSE: "LICENSE" },
    buildPublishedManifest("packages/cli"),
  ),
  writeArchive(
    `onemcp-ai-sdk-${version}.tgz`,
    "package",
    { dist: sdk, "README.md": "packages/ai-sdk/README.md", LICENSE: "LICENSE" },
    {
      ...buildPublishedManifest("packages/ai-sdk"),
      scripts: undefined,
    },
  ),
]);
