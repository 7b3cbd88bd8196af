// An agent that chains the app's own tool and an MCP server in one script.
//   MODEL=provider/model node agent.ts "What do ada's orders come to?"
import { fileURLToPath } from "node:url";
import { convertTo1MCP, type Config } from "@onemcp/ai-sdk";
import { generateText, stepCountIs, tool, type LanguageModel } from "ai";
import { z } from "zod";

const ORDERS = [
  { customer: "ada", total: 19 },
  { customer: "ada", total: 23 },
  { customer: "bob", total: 7 },
];

export const tools = {
  listOrders: tool({
    description: "List a customer's orders",
    inputSchema: z.object({ customer: z.string() }),
    execute: async ({ customer }) => ORDERS.filter((order) => order.customer === customer),
  }),
};

const everything = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"));

export const config: Config = {
  mcps: [{ name: "everything", command: process.execPath, args: [everything, "stdio"] }],
  browser: { servers: ["everything"] },
};

export async function ask(model: LanguageModel, prompt: string, settings: Config = config): Promise<string> {
  const { client, cleanup } = await convertTo1MCP(tools, settings);
  try {
    return (await generateText({ model, prompt, tools: await client.tools(), stopWhen: stepCountIs(8) })).text;
  } finally {
    await cleanup();
  }
}

if (import.meta.main) {
  if (!process.env.MODEL) throw new Error("Set MODEL to an AI SDK model id, or import `ask` and pass it any model.");
  console.log(await ask(process.env.MODEL, process.argv[2] ?? "What do ada's orders come to?"));
}
