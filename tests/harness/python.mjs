// Installs published Python packages into virtual environments that later test runs reuse.
import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./relay.mjs";

/** Returns the `bin` directory of an environment that has `requirements`. */
export function installPythonPackages(...requirements) {
  const directory = join(ROOT, "target", requirements.join("+").replaceAll(/[=<]+/g, "-"));
  const marker = join(directory, "installed");
  if (!existsSync(marker)) {
    execFileSync("python3", ["-m", "venv", directory]);
    execFileSync(join(directory, "bin/pip"), ["install", "--quiet", "--no-compile", ...requirements]);
    writeFileSync(marker, "");
  }
  return join(directory, "bin");
}
