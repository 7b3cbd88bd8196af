// Replaces the launcher with the installed binary, so that `1mcp` starts without Node. It downloads nothing.
const { linkSync, renameSync, rmSync } = require("node:fs");
const { join } = require("node:path");

const binary = require("./binary.js").findBinary();
// On Windows, and with other package managers, the command is a wrapper that gives the launcher to Node.
const runsDirectly = process.platform !== "win32" && process.env.npm_config_user_agent?.startsWith("npm/");

if (binary && runsDirectly) {
  const temporaryPath = join(__dirname, "bin/1mcp.tmp");
  try {
    linkSync(binary, temporaryPath);
    renameSync(temporaryPath, join(__dirname, "bin/1mcp.js"));
  } catch {
    // A filesystem without hard links keeps the launcher.
  }
  rmSync(temporaryPath, { force: true });
}
