// The parts of the AI SDK's tool contract that apply to the tools of both apps and pages.

type ModelOutput = { type: string; value?: unknown; reason?: string };

/** The members of a tool that decide what a script gets from it. */
export interface ToolBehavior {
  /** MCP's hints. A tool with `readOnlyHint` is called faster, because its calls need not be stored first. */
  annotations?: { readOnlyHint?: boolean; idempotentHint?: boolean; destructiveHint?: boolean };
  replay?: "never" | "safe";
  toModelOutput?(options: { toolCallId: string; input: never; output: never }): ModelOutput | PromiseLike<ModelOutput>;
}

export const getAnnotations = ({ annotations, replay }: ToolBehavior): ToolBehavior["annotations"] =>
  replay === "safe" ? { idempotentHint: true, ...annotations } : annotations;

/** Returns what a model would be shown of `result`: a stream's last value, after the tool's `toModelOutput`. */
export async function resolveToolOutput(
  tool: ToolBehavior,
  toolCallId: string,
  input: unknown,
  result: unknown,
): Promise<unknown> {
  let output = await result;
  if (typeof output === "object" && output !== null && Symbol.asyncIterator in output) {
    const parts = output as AsyncIterable<unknown>;
    output = undefined;
    for await (const part of parts) output = part;
  }
  if (!tool.toModelOutput) return output;
  const { type, value, reason } = await tool.toModelOutput({
    toolCallId,
    input: input as never,
    output: output as never,
  });
  if (type === "execution-denied") throw new Error(reason ?? "its execution was denied.");
  if (type.startsWith("error")) throw new Error(typeof value === "string" ? value : JSON.stringify(value));
  return value;
}
