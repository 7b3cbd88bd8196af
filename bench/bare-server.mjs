// The least server that the official SDK makes, to compare start-up and memory with.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

const server = new McpServer({ name: "bare", version: "1" });
server.registerTool("ping", {}, () => ({ content: [] }));
await server.connect(new StdioServerTransport());
