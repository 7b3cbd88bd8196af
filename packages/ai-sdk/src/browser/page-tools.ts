// The page's own tools, which scripts call from either host.
import { OneMcpError, describeError } from "../errors.js";
import { parseExact, stringifyExact } from "../exact-json.js";
import { getAnnotations, resolveToolOutput } from "../tool-values.js";
import { checkMembers, isFlatSchema, type JsonSchema } from "./flat-schema.js";
import type { Options, PageTool, PageToolContext } from "./types.js";

export interface PageToolCall {
  id: number;
  tool: string;
  arguments: string;
}

/** Posts the JSON of one reply to a call. */
type SendReply = (reply: string) => Promise<unknown>;

/** Returns true if the visitor allows the call. */
type AskVisitor = (args: unknown, signal: AbortSignal) => Promise<boolean>;

/** JSON text, or an error's message. */
type ToolResult = { Ok: string } | { Err: string };

export class PageToolRunner {
  readonly #options: Options;
  /** The JSON Schema of each registered tool, by key. */
  readonly #schemas = new Map<string, JsonSchema>();
  readonly #activeCalls = new Map<number, AbortController>();

  constructor(options: Options) {
    this.#options = options;
    for (const [key, tool] of Object.entries(options.tools ?? {})) {
      if (typeof tool?.execute !== "function")
        throw new OneMcpError("INVALID_CONFIG", `The tool "${key}" has no execute function.`);
      if (tool.needsApproval && !options.onApproval)
        throw new OneMcpError("INVALID_CONFIG", `The tool "${key}" has needsApproval, so the options need onApproval.`);
    }
  }

  /** Returns the JSON that registers the tools with the relay, if there are any. */
  async formatRegistration(): Promise<string | undefined> {
    const definitions = await Promise.all(Object.entries(this.#options.tools ?? {}).map(toToolDefinition));
    for (const { name, inputSchema } of definitions) this.#schemas.set(name, inputSchema);
    return definitions.length > 0 ? JSON.stringify({ tools: definitions }) : undefined;
  }

  /** Runs a call that the relay sent, and posts the reply. */
  async invoke(call: PageToolCall, sessionId: string, send: SendReply): Promise<void> {
    const askVisitor: AskVisitor = async (args, signal) => {
      await send('{"asking":true}');
      const decision = await this.#options.onApproval?.({ server: "tools", tool: call.tool, args, sessionId, signal });
      await send('{"asking":false}');
      return decision === true || decision === "once";
    };
    const result = await this.#run(call, undefined, askVisitor);
    // If the relay is unreachable, it fails the call with its own error.
    await send("Ok" in result ? `{"value":${result.Ok}}` : JSON.stringify({ error: result.Err })).catch(
      (error: unknown) =>
        send(JSON.stringify({ error: `its result could not be sent: ${describeError(error)}` })).catch(() => {}),
    );
  }

  /** Runs a call of a script in this tab. The relay has not checked its arguments. */
  invokeInTab(call: PageToolCall): Promise<ToolResult> {
    return this.#run(call, this.#schemas.get(call.tool), async () => false);
  }

  abort(id: number): void {
    this.#activeCalls.get(id)?.abort();
  }

  abortAll(): void {
    for (const controller of this.#activeCalls.values()) controller.abort();
  }

  async #run(call: PageToolCall, schema: JsonSchema | undefined, askVisitor: AskVisitor): Promise<ToolResult> {
    const controller = new AbortController();
    this.#activeCalls.set(call.id, controller);
    try {
      const [tool, { signal }, rawInput] = [this.#options.tools?.[call.tool], controller, parseExact(call.arguments)];
      if (!tool?.execute) throw new Error("the page no longer has this tool");
      if (schema) checkMembers(schema, rawInput);
      const input = await validateInput(tool, rawInput);
      const context = { abortSignal: signal, toolCallId: String(call.id), messages: [] } as PageToolContext & object;
      const needsApproval =
        typeof tool.needsApproval === "function" ? await tool.needsApproval(input, context) : tool.needsApproval;
      if (needsApproval && !(await askVisitor(input, signal)))
        throw new Error("the user declined it. Do not retry it unless they ask.");
      signal.throwIfAborted();
      return {
        Ok: stringifyExact(await resolveToolOutput(tool, context.toolCallId, input, tool.execute(input, context))),
      };
    } catch (error) {
      return { Err: describeError(error) };
    } finally {
      this.#activeCalls.delete(call.id);
    }
  }
}

/** Returns a tool's schema, which the AI SDK also allows as a function that creates it. */
const getInputSchema = ({ inputSchema }: PageTool): any =>
  typeof inputSchema === "function" && !("~standard" in inputSchema) ? (inputSchema as () => unknown)() : inputSchema;

async function toToolDefinition([key, tool]: [string, PageTool]): Promise<
  { name: string; inputSchema: JsonSchema } & Record<string, unknown>
> {
  const [{ name = key, description }, schema] = [tool, getInputSchema(tool)];
  const standard = schema?.["~standard"];
  const inputSchema = await (standard
    ? standard.jsonSchema?.input({ target: "draft-07" })
    : (schema?.jsonSchema ?? schema));
  return {
    name: key,
    aliases: name === key ? [] : [name],
    description: typeof description === "function" ? description({ context: undefined }) : description,
    inputSchema: inputSchema ?? { type: "object" },
    annotations: getAnnotations(tool),
    // Otherwise the relay must pause the run's timeout, or check the arguments.
    runsInTab: !tool.needsApproval && (Boolean((standard ?? schema)?.validate) || isFlatSchema(inputSchema ?? {})),
  };
}

async function validateInput(tool: PageTool, value: unknown): Promise<unknown> {
  const schema = getInputSchema(tool);
  const validation = (await (schema?.["~standard"] ?? schema)?.validate?.(value)) ?? { value };
  if (validation.issues) throw new Error(`invalid arguments: ${JSON.stringify(validation.issues)}`);
  if (validation.success === false) throw validation.error;
  return validation.value;
}
