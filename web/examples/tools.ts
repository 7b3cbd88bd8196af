// Each MCP server is a global, and each of its tools a function:
//   const me = await github.getMe();
const servers = Object.keys(tools);
if (servers.length === 0) {
  return "No servers yet. Add one with `1mcp mcp add` or `1mcp mcp import`.";
}
console.table(servers.map((name) => ({ name, tools: Object.keys(tools[name]).length })));
