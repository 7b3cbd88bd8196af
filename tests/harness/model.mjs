import { MockLanguageModelV3 } from "ai/test";

/** The AI SDK's mock model. It makes these `[tool, input]` calls in turn, then answers with the last result. `toolResults` collects the results. */
export function createScriptedModel(...calls) {
  const toolResults = [];
  const usage = { inputTokens: { total: 0 }, outputTokens: { total: 0 } };
  const model = new MockLanguageModelV3({
    async doGenerate({ prompt }) {
      const results = prompt.filter((message) => message.role === "tool").map((message) => message.content[0].output);
      toolResults.splice(0, toolResults.length, ...results);
      const [toolName, input] = calls[results.length] ?? [];
      const part = toolName
        ? { type: "tool-call", toolCallId: `call-${results.length}`, toolName, input: JSON.stringify(input) }
        : { type: "text", text: results.at(-1).value };
      return { content: [part], finishReason: { unified: toolName ? "tool-calls" : "stop" }, usage, warnings: [] };
    },
  });
  return Object.assign(model, { toolResults });
}
