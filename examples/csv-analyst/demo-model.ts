// Replaces a model, so that the example runs without an API key. It ignores the question and sends one fixed script.
import { simulateReadableStream, type LanguageModel } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const SCRIPT = `const totals = new Map();
let group, amount;
for await (const row of fs.csv("/local/data.csv")) {
  amount ??= Object.keys(row).findLast((name) => row[name] !== "" && Number.isFinite(+row[name]));
  group ??= Object.keys(row).find((name) => name !== amount);
  if (!Number.isFinite(+row[amount])) throw new Error("A row has no number to add: " + JSON.stringify(amount));
  totals.set(row[group], (totals.get(row[group]) ?? 0) + +row[amount]);
}
const bars = [...totals].sort((a, b) => b[1] - a[1]).map(([label, value]) => ({ label, value }));
await tools.showChart({ title: amount + " by " + group, bars: bars.slice(0, 30) });
return "The total of " + amount + " is " + bars.reduce((sum, bar) => sum + bar.value, 0) + ", in " + bars.length + " groups.";`;

type StreamResult = Awaited<ReturnType<MockLanguageModelV4["doStream"]>>;
type StreamPart = StreamResult["stream"] extends ReadableStream<infer Part> ? Part : never;

const USAGE = {
  inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 0, text: 0, reasoning: 0 },
};

function streamParts(parts: StreamPart[], reason: "stop" | "tool-calls"): StreamResult {
  const chunks: StreamPart[] = [
    ...parts,
    { type: "finish", finishReason: { unified: reason, raw: reason }, usage: USAGE },
  ];
  return { stream: simulateReadableStream({ chunks, chunkDelayInMs: 20 }) };
}

export function createDemoModel(code = SCRIPT): LanguageModel {
  return new MockLanguageModelV4({
    async doStream({ prompt }) {
      const [id, lastMessage] = [crypto.randomUUID(), prompt.at(-1)];
      const result = lastMessage?.role === "tool" ? lastMessage.content[0] : undefined;
      if (result?.type !== "tool-result")
        return streamParts(
          [{ type: "tool-call", toolCallId: id, toolName: "run_js", input: JSON.stringify({ code }) }],
          "tool-calls",
        );
      const words = ("value" in result.output ? String(result.output.value) : "").split(/(?= )/);
      const deltas = words.map((delta): StreamPart => ({ type: "text-delta", id, delta }));
      return streamParts([{ type: "text-start", id }, ...deltas, { type: "text-end", id }], "stop");
    },
  });
}
