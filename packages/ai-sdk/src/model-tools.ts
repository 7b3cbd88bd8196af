// The relay's MCP tools, as AI SDK tools.
import * as ai from "ai";
import type { JSONSchema7, Tool, ToolSet } from "ai";
import type { AppChannel } from "./app-channel.js";
import type { CallContext, RequestOptions } from "./app-tools.js";
import { OneMcpError } from "./errors.js";
import type { RelayConnection } from "./relay.js";
import type { RequestScope } from "./request-scopes.js";
import type { RunMeta } from "./run-result.js";

const REVISION = "2026-07-28";
const META = {
  "io.modelcontextprotocol/protocolVersion": REVISION,
  "io.modelcontextprotocol/clientInfo": { name: "@onemcp/ai-sdk", version: "0" },
  "io.modelcontextprotocol/clientCapabilities": {},
};

export interface ToolResult {
  content: { type: string; text?: string; data?: string; mimeType?: string }[];
  isError?: boolean;
  _meta?: { "onemcp/run"?: RunMeta };
}

export interface ModelClient {
  /** `run_js`, `search`, `read` and `write`, bound to the session, for `generateText` or `streamText`. */
  tools(options?: RequestOptions): Promise<ToolSet>;
  /** Calls one of them without a model. */
  callTool(
    call: { name: string; arguments?: Record<string, unknown> },
    options?: RequestOptions & { signal?: AbortSignal },
  ): Promise<ToolResult>;
}

interface Definition {
  name: string;
  description?: string;
  inputSchema: JSONSchema7;
}

/** Version 7 of the AI SDK, which has `isStepCount`, deprecates the only form that version 6 knows. */
const createImagePart = (data: string, mediaType: string) =>
  "isStepCount" in ai
    ? ({ type: "file", mediaType, data: { type: "data", data } } as const)
    : ({ type: "image-data", mediaType, data } as const);

const isUnfinished = ({ _meta: meta }: Pick<ToolResult, "_meta">): boolean =>
  ["running", "awaiting_approval"].includes(meta?.["onemcp/run"]?.status ?? "");

export function createModelClient(relay: RelayConnection, channel: AppChannel): ModelClient {
  async function sendRequest<Result extends Pick<ToolResult, "_meta">>(
    method: string,
    params: { name?: string },
    scope: RequestScope,
    signal?: AbortSignal,
  ): Promise<Result> {
    await channel.open();
    const headers = {
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": REVISION,
      "mcp-method": method,
      ...(params.name && { "mcp-name": params.name }),
    };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta: META } });
    const send = async (query: string): Promise<Result> => {
      const { result, error } = await relay.post<{ result: Result; error?: { message: string } }>(
        `${channel.path}/mcp?${query}`,
        body,
        { headers, signal },
      );
      if (error) throw new OneMcpError("INVALID_REQUEST", error.message);
      return result;
    };
    return channel.scopes.use(scope, send, isUnfinished);
  }

  const toTool = (
    { name, description, inputSchema }: Definition,
    options: RequestOptions,
  ): Tool<Record<string, unknown>, ToolResult> => ({
    description,
    inputSchema: ai.jsonSchema(inputSchema),
    execute(input: Record<string, unknown>, context?: CallContext) {
      const call = { name, arguments: input };
      return sendRequest<ToolResult>("tools/call", call, { options, context }, context?.abortSignal);
    },
    toModelOutput({ output: { content, isError } }) {
      const text = content
        .filter((block) => block.type !== "image")
        .map((block) => block.text ?? JSON.stringify(block))
        .join("\n");
      const images = content.filter((block) => block.type === "image");
      if (isError || images.length === 0) return { type: isError ? "error-text" : "text", value: text };
      const parts = images.map(({ data = "", mimeType = "" }) => createImagePart(data, mimeType));
      return { type: "content", value: text ? [{ type: "text", text }, ...parts] : parts };
    },
  });

  return {
    callTool: (call, { signal, ...options } = {}) => sendRequest<ToolResult>("tools/call", call, { options }, signal),
    async tools(options = {}) {
      const { tools } = await sendRequest<{ tools: Definition[]; _meta?: {} }>("tools/list", {}, { options });
      return Object.fromEntries(tools.map((definition) => [definition.name, toTool(definition, options)]));
    },
  };
}
