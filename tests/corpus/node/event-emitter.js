import { EventEmitter, once } from "node:events";
class Job extends EventEmitter {}
const job = new Job();
job.on("step", (n) => console.log("step", n)).once("step", () => console.log("first"));
console.log(job.emit("step", 1), job.emit("step", 2), job.emit("other"), job.listenerCount("step"), job.eventNames());
setTimeout(() => job.emit("done", "a", "b"), 1);
console.log(await once(job, "done"), job.listenerCount("done"));
try { job.emit("error", new Error("unheard")); } catch (e) { console.log(e.message); }
// same as Node
