// The MCP server that every candidate calls. It does next to nothing, so that the time is the caller's.
// It serves stdio, or with `--http` a free port on loopback, whose URL it prints.
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { generateRows } from "./workloads.mjs";

const text = (value) => JSON.stringify({ content: [{ type: "text", text: JSON.stringify(value) }] });
const replies = {};
const tools = {
  add: ({ a, b }) => text({ sum: a + b }),
  store: ({ a, b }) => text({ sum: a + b }),
  wait: async ({ ms }) => (await sleep(ms), text({ ms })),
  rows: ({ count }) => (replies[count] ??= text(generateRows(count))),
};
const parameters = { add: ["a", "b"], store: ["a", "b"], wait: ["ms"], rows: ["count"] };
const definitions = Object.entries(parameters).map(([name, required]) => ({
  name,
  description: name,
  // A relay must assume that `store` has a side effect.
  annotations: name === "store" ? undefined : { readOnlyHint: true },
  inputSchema: {
    type: "object",
    properties: Object.fromEntries(required.map((key) => [key, { type: "number" }])),
    required,
  },
}));

const methods = {
  initialize: ({ protocolVersion }) =>
    JSON.stringify({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "up", version: "1" } }),
  "tools/list": () => JSON.stringify({ tools: definitions }),
  "tools/call": ({ name, arguments: input }) => tools[name](input),
};

async function handleMessage(message) {
  const { id, method, params } = JSON.parse(message);
  if (id === undefined) return "";
  const reply = methods[method]
    ? `"result":${await methods[method](params)}`
    : `"error":{"code":-32601,"message":"no such method"}`;
  return `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${reply}}\n`;
}

if (process.argv.includes("--http")) {
  const server = createServer((request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    let body = "";
    request.on("data", (chunk) => (body += chunk));
    request.on("end", async () => {
      const reply = await handleMessage(body);
      response.writeHead(reply ? 200 : 202, { "content-type": "application/json" }).end(reply);
    });
  });
  server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
} else {
  createInterface({ input: process.stdin }).on("line", async (line) => process.stdout.write(await handleMessage(line)));
}
