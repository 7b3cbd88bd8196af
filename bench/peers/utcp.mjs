// UTCP's code mode, with its own MCP plug-in.
import "@utcp/mcp";
import { CodeModeUtcpClient } from "@utcp/code-mode";

export async function start({ server, defer }) {
  // The plug-in logs every call.
  console.log = () => {};
  const client = await CodeModeUtcpClient.create();
  defer(() => client.close());
  await client.registerManual({
    name: "mcp",
    call_template_type: "mcp",
    config: { mcpServers: { up: { transport: "stdio", ...server } } },
  });
  return async (source) => {
    const { result, logs } = await client.callToolChain(source.replaceAll(/\bup\./g, "mcp.up_"));
    return result ?? logs;
  };
}
