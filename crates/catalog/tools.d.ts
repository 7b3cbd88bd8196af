
/** A tool. Calling it gives the useful value; a reply with `isError` throws a `ToolError`. */
interface McpTool<Args, Result = any> {
  (...args: {} extends Args ? [args?: Args] : [args: Args]): Promise<Result>;
  /** Gives the whole reply. */
  raw(...args: {} extends Args ? [args?: Args] : [args: Args]): Promise<McpReply>;
}

interface McpReply {
  content: { type: string; text?: string; [key: string]: any }[];
  structuredContent?: any;
    isError?: boolean;
  /** Only for an OpenAPI operation. Its `ToolError` has these too, with `body`. */
  status?: number;
  headers?: Record<string, string>;
  [key: string]: any;
}

/** Each stub adds its server here. */
interface McpServers {}

/** `tools[server][tool]` works for every tool, by its listed name. */
declare var tools: McpServers;
