#!/usr/bin/env node
// Starts the binary. It runs only if ../link.js has not replaced this file with the binary itself.
const binary = require("../binary.js").findBinary();
const args = process.argv.slice(2);

if (!binary) {
  console.error(
    `1mcp: the package @onemcp/${process.platform}-${process.arch} is not installed. ` +
      "Install 1mcp again without --omit=optional, or build it from source if this platform has no package.",
  );
  process.exit(1);
}

// The binary takes over this process, and so its id, its stdio and its signals.
if (process.platform !== "win32") process.execve?.(binary, [binary, ...args], process.env);

const child = require("node:child_process").spawn(binary, args, { stdio: "inherit" });
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  // A Windows console signals the child itself, and `kill` there would end it with no clean-up.
  process.on(signal, () => process.platform === "win32" || child.kill(signal));
}
child.on("exit", (code, signal) => process.exit(signal ? 128 + require("node:os").constants.signals[signal] : code));
