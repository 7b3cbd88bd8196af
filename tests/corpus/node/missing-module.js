import { execSync } from "node:child_process";
execSync("ls");
// fails: child_process
