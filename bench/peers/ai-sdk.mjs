// The AI SDK's code mode. Its limits are raised to fit the work.
import { availableParallelism } from "node:os";
import { experimental_runCodeMode as runCodeMode } from "@ai-sdk/code-mode";
import { jsonSchema, tool } from "ai";

const options = { executionPolicy: { memoryLimitBytes: 256 << 20, maxToolOutputBytes: 32 << 20 } };

export function start({ tools: functions }) {
  const define = ([name, execute]) => [name, tool({ inputSchema: jsonSchema({ type: "object" }), execute })];
  const tools = Object.fromEntries(Object.entries(functions).map(define));
  // It starts a worker thread for each run in flight, and is far faster with a queue for each core.
  const queues = Array.from({ length: availableParallelism() }, () => Promise.resolve());
  let runCount = 0;
  return (source) => {
    const index = runCount++ % queues.length;
    const run = () => runCodeMode({ js: source.replaceAll(/\bup\./g, "tools."), tools, options });
    return (queues[index] = queues[index].then(run, run));
  };
}
