// Starts a relay that ends when this process does.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { OneMcpError } from "./errors.js";

const MAX_STDERR_LENGTH = 4000;

export interface StartedRelay {
  url: string;
  token: string;
  stop(): Promise<void>;
}

export async function startRelay(
  config: object,
  options: { token?: string; port?: number; binary?: string },
): Promise<StartedRelay> {
  const {
    token = randomBytes(32).toString("hex"),
    port = 0,
    binary = process.env.ONEMCP_BIN ?? findInstalledBinary(),
  } = options;
  // The pipe to its stdin closes however this process ends, and the relay then stops.
  const child = spawn(binary, ["serve", "--no-ui", "--port", String(port), "--exit-with-stdin"], {
    env: { ONEMCP_LOG: "warn", ...process.env, ONEMCP_TOKEN: token, ONEMCP_CONFIG_JSON: JSON.stringify(config) },
  });
  const exited = new Promise<void>((resolve) => child.once("close", () => resolve()));
  let [stdout, stderr] = ["", ""];
  child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr = (stderr + text).slice(-MAX_STDERR_LENGTH)));
  const url = await new Promise<string>((resolve, reject) => {
    child.once("error", (cause) =>
      reject(
        new OneMcpError(
          "RELAY_START_FAILED",
          `Cannot start ${binary}. Install 1mcp, or set \`binary\` or \`relayUrl\`.`,
          { cause },
        ),
      ),
    );
    void exited.then(() => reject(new OneMcpError("RELAY_START_FAILED", `The relay did not start: ${stderr.trim()}`)));
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      const match = /listening on (\S+)\n/.exec((stdout += text));
      if (match) resolve(match[1]);
    });
  });
  process.stderr.write(stderr);
  child.stderr.on("data", (text: string) => process.stderr.write(text));
  const stop = (): Promise<void> => {
    child.stdin.destroy();
    return exited;
  };
  return { url, token, stop };
}

function findInstalledBinary(): string {
  const { platform, arch } = process;
  try {
    // A bundler follows an imported `createRequire`, and would parse the binary as a module.
    return process
      .getBuiltinModule("node:module")
      .createRequire(import.meta.url)
      .resolve(`@onemcp/${platform}-${arch}/bin/1mcp${platform === "win32" ? ".exe" : ""}`);
  } catch {
    return "1mcp";
  }
}
