// node:os. It describes the sandbox, which is the same on every host.
import { process } from "../../process.js";

export default {
  EOL: "\n",
  arch: () => process.arch,
  platform: () => process.platform,
  availableParallelism: () => 1,
  cpus: () => [],
  endianness: () => "LE",
  homedir: () => "/",
  hostname: () => "sandbox",
  tmpdir: () => "/tmp",
};
