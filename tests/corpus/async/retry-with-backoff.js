import { setTimeout as sleep } from "node:timers/promises";
let attempts = 0;
async function flaky() { if (++attempts < 3) throw new Error(`attempt ${attempts}`); return "ok"; }
for (let delay = 1; ; delay *= 2) {
  try { console.log(await flaky()); break; } catch (e) { console.log(e.message); await sleep(delay); }
}
// same as Node
