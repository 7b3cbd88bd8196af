// Adapts the app's own tools for calls from scripts.
import { asSchema, type FlexibleSchema, type Schema, type Tool } from "ai";
import { requireApproval, type ApprovalOptions, type ToolApprovalCall } from "./approvals.js";
import { OneMcpError } from "./errors.js";
import { getAnnotations, resolveToolOutput, type ToolBehavior } from "./tool-values.js";

/** An AI SDK tool, or a plain object with `execute` and no schema. */
export type LocalTool = (Tool | { description?: string; execute(input: never, options: never): unknown }) & {
  name?: string;
  annotations?: ToolBehavior["annotations"];
};

/** The second argument of an AI SDK tool's `execute`. */
export interface CallContext {
  toolCallId: string;
  messages?: unknown[];
  context?: unknown;
  abortSignal?: AbortSignal;
}

/** The options that can differ from one request of the app to the next. */
export interface RequestOptions extends ApprovalOptions {
  /** The `tabId` of the page that made the request. Its runs prefer that tab, and see only its page tools. */
  tab?: string;
  /** Each tool's `context`, by its key, as in `generateText`. */
  toolsContext?: Record<string, unknown>;
}

/** One call of a tool, and the request that it belongs to. */
export interface Invocation extends Pick<ToolApprovalCall, "sessionId" | "setApprovalPending"> {
  options: RequestOptions;
  context: CallContext & { abortSignal: AbortSignal };
}

export interface AppTool {
  definition: object;
  run(input: unknown, invocation: Invocation): Promise<unknown>;
}

/** The fields that this module reads, which versions 6 and 7 of the AI SDK share. */
interface ToolFields extends ToolBehavior, Pick<ToolApprovalCall, "needsApproval"> {
  name?: string;
  description?: string | ((options: { context: unknown }) => string);
  inputSchema?: unknown;
  parameters?: unknown;
  outputSchema?: unknown;
  contextSchema?: unknown;
  execute?(input: unknown, context: CallContext): unknown;
}

export async function createAppTools(
  tools: Record<string, LocalTool>,
  backendOnly: string[],
  { toolApproval, toolsContext }: RequestOptions,
): Promise<Map<string, AppTool>> {
  // A mistyped key would leave the tool that it meant unprotected.
  for (const [option, keys] of Object.entries({ backendOnly, toolApproval: Object.keys(toolApproval ?? {}) })) {
    const unknownKey = keys.find((key) => !Object.hasOwn(tools, key));
    if (unknownKey !== undefined)
      throw new OneMcpError("INVALID_CONFIG", `${option} names ${unknownKey}, which is not a key of the tools.`);
  }
  const appTools = new Map<string, AppTool>();
  for (const [key, tool] of Object.entries(tools as Record<string, ToolFields>)) {
    if (typeof tool.execute !== "function")
      throw new OneMcpError(
        "INVALID_CONFIG",
        `The tool ${key} has no execute function, so a script could not call it.`,
      );
    const [schema, { description = "" }] = [toSchema(tool.inputSchema ?? tool.parameters), tool];
    const definition = {
      name: key,
      aliases: tool.name && !Object.hasOwn(tools, tool.name) ? [tool.name] : [],
      description: typeof description === "string" ? description : description({ context: toolsContext?.[key] }),
      inputSchema: (await schema?.jsonSchema) ?? { type: "object" },
      outputSchema: await describeOutput(tool),
      annotations: getAnnotations(tool),
      backendOnly: backendOnly.includes(key),
    };
    appTools.set(key, {
      definition,
      async run(rawInput, { options, context: requestContext, ...session }) {
        const input = await validate(schema, rawInput);
        const ownContext = Object.hasOwn(options.toolsContext ?? {}, key)
          ? options.toolsContext?.[key]
          : requestContext.context;
        const context = { ...requestContext, context: await validate(toSchema(tool.contextSchema), ownContext) };
        await requireApproval({ ...session, tools, key, input, context, needsApproval: tool.needsApproval }, options);
        context.abortSignal.throwIfAborted();
        return resolveToolOutput(tool, context.toolCallId, input, tool.execute?.(input, context));
      },
    });
  }
  return appTools;
}

type OptionalSchema = Pick<Schema, "jsonSchema" | "validate"> | undefined;

function toSchema(input: unknown): OptionalSchema {
  if (!input) return undefined;
  const isJsonSchema = typeof input === "object" && !("~standard" in input) && !("jsonSchema" in input);
  return isJsonSchema ? { jsonSchema: input } : asSchema(input as FlexibleSchema);
}

async function validate(schema: OptionalSchema, value: unknown): Promise<unknown> {
  const validation = (await schema?.validate?.(value)) ?? { success: true, value };
  if (!validation.success) throw validation.error;
  return validation.value;
}

/** Returns the JSON Schema of what a script gets from `tool`, if there is one. */
async function describeOutput(tool: ToolFields): Promise<object | undefined> {
  try {
    return tool.toModelOutput ? undefined : await toSchema(tool.outputSchema)?.jsonSchema;
  } catch {
    // The AI SDK never converts an output schema, so it may have types that JSON Schema lacks, such as dates.
    return undefined;
  }
}
