// A React app whose agent analyses a visitor's CSV in the visitor's own browser.
//   node server.ts                        uses a fixed script in place of a model
//   MODEL=provider/model node server.ts   uses that model
import type { IncomingMessage, ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { convertTo1MCP, createSession, OneMcpError, type Session, type Ticket } from "@onemcp/ai-sdk";
import {
  convertToModelMessages,
  isStepCount,
  pipeUIMessageStreamToResponse,
  streamText,
  toUIMessageStream,
  type LanguageModel,
  type UIMessage,
} from "ai";
import { createServer, type Connect } from "vite";
import { createDemoModel } from "./demo-model.ts";

const INSTRUCTIONS = `The user's CSV is /local/data.csv. Answer by running scripts that read it with fs.csv, and return
only summaries from them. Call tools.showChart in a script when a chart helps.`;
const SESSION_TTL_MS = 30 * 60_000;
const TAB_TIMEOUT_MS = 5 * 60_000;

type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<object | void>;

/** An app with logins uses its user's ID instead of this cookie. */
function identifyVisitor(request: IncomingMessage, response: ServerResponse): string {
  const id = /\bvisitor=([\w-]{36})/.exec(request.headers.cookie ?? "")?.[1] ?? crypto.randomUUID();
  response.setHeader("set-cookie", `visitor=${id}; HttpOnly; SameSite=Strict; Path=/`);
  return id;
}

const createRoute =
  (handle: Handler): Connect.SimpleHandleFunction =>
  (request, response) =>
    handle(request, response).then(
      (reply) => reply && response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(reply)),
      (error) =>
        response.headersSent
          ? response.destroy()
          : response.writeHead(500, { "content-type": "text/plain" }).end(String(error)),
    );

export async function start(model: LanguageModel, port = 5173): Promise<{ url: string; stop(): Promise<void> }> {
  const {
    serverUrl: relayUrl,
    token,
    cleanup,
  } = await convertTo1MCP({}, { browser: { limits: { timeoutMs: TAB_TIMEOUT_MS } } });
  const sessions = new Map<string, Promise<Session>>();

  /** Returns a ticket for the visitor's session, which all of their tabs share. An expired session is replaced. */
  async function issueTicket(visitor: string): Promise<Ticket> {
    const session = sessions.getOrInsertComputed(visitor, () =>
      createSession({ relayUrl, token, ttlMs: SESSION_TTL_MS }),
    );
    try {
      return await (await session).ticket();
    } catch (error) {
      if (sessions.get(visitor) === session) sessions.delete(visitor);
      if (error instanceof OneMcpError && error.code === "NOT_FOUND") return issueTicket(visitor);
      throw error;
    }
  }

  const streamAnswer: Handler = async (request, response) => {
    // Stop closes the response, which cancels the model's call and the run.
    const abort = new AbortController();
    response.once("close", () => abort.abort());
    const { messages, tab } = (await json(request)) as { messages: UIMessage[]; tab: string };
    const { sessionId } = await issueTicket(identifyVisitor(request, response));
    const { client, cleanup: disconnect } = await convertTo1MCP({}, { relayUrl, token, session: sessionId, tab });
    try {
      const tools = await client.tools();
      const { stream } = streamText({
        model,
        instructions: INSTRUCTIONS,
        messages: await convertToModelMessages(messages, { tools, ignoreIncompleteToolCalls: true }),
        tools,
        stopWhen: isStepCount(8),
        abortSignal: abort.signal,
      });
      await pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream, tools }) });
    } finally {
      await disconnect();
    }
  };

  const addRoutes = (middlewares: Connect.Server): void =>
    void middlewares
      .use(
        "/api/settings",
        createRoute(async (request, response) => (identifyVisitor(request, response), { relayUrl })),
      )
      .use(
        "/api/ticket",
        createRoute((request, response) => issueTicket(identifyVisitor(request, response))),
      )
      .use("/api/chat", createRoute(streamAnswer));
  const vite = await createServer({
    root: import.meta.dirname,
    server: { port },
    plugins: [{ name: "api", configureServer: ({ middlewares }) => addRoutes(middlewares) }],
  });
  await vite.listen();
  return { url: vite.resolvedUrls!.local[0], stop: () => vite.close().finally(cleanup) };
}

if (import.meta.main) console.log(`Open ${(await start(process.env.MODEL ?? createDemoModel())).url}`);
