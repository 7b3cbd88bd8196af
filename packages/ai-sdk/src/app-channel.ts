// The stream on which a relay asks this process to run a tool or to approve a call.
import type { IncomingMessage } from "node:http";
import type { AppTool } from "./app-tools.js";
import { requestDecision } from "./approvals.js";
import { describeError } from "./errors.js";
import { parseEvents } from "./event-stream.js";
import { parseExact, stringifyExact } from "./exact-json.js";
import { formatSessionPath, type RelayConnection } from "./relay.js";
import type { RequestScopes } from "./request-scopes.js";

/** Replies share a request only while they are small, so that together they stay under the relay's limit. */
const MAX_BATCH_LENGTH = 256 * 1024;

interface RelayEvent {
  invoke?: { id: number; tool: string; arguments: string; request?: string };
  approve?: { id: number; question: { server: string; tool: string; arguments: string }; request?: string };
  abort?: { id: number };
}

export class AppChannel {
  readonly path: string;
  readonly scopes: RequestScopes;
  readonly #relay: RelayConnection;
  readonly #sessionId: string;
  readonly #tools: Map<string, AppTool>;
  #opened: Promise<void> | undefined;
  #batch = "";

  constructor(relay: RelayConnection, sessionId: string, tools: Map<string, AppTool>, scopes: RequestScopes) {
    this.path = formatSessionPath(sessionId);
    this.#relay = relay;
    this.#sessionId = sessionId;
    this.#tools = tools;
    this.scopes = scopes;
  }

  /** Opens the stream, or opens it again if the relay has restarted. */
  open(): Promise<void> {
    return (this.#opened ??= this.#connect().catch((error: unknown) => {
      this.#opened = undefined;
      throw error;
    }));
  }

  async #connect(): Promise<void> {
    const registration = {
      tools: [...this.#tools.values()].map((tool) => tool.definition),
      approves: this.scopes.find(undefined)?.options.onApproval !== undefined,
      client: this.scopes.clientId,
    };
    void this.#readEvents(await this.#relay.send("POST", `${this.path}/app`, JSON.stringify(registration)));
  }

  async #readEvents(response: IncomingMessage): Promise<void> {
    const inFlight = new Map<number, AbortController>();
    try {
      for await (const event of parseEvents<RelayEvent>(response)) void this.#handleEvent(event, inFlight);
    } catch {
      // The relay fails the calls in flight, and the next request opens the stream again.
    }
    this.#opened = undefined;
    for (const abort of inFlight.values()) abort.abort();
  }

  async #handleEvent(event: RelayEvent, inFlight: Map<number, AbortController>): Promise<void> {
    if (event.abort) return inFlight.get(event.abort.id)?.abort();
    const id = (event.invoke ?? event.approve)?.id;
    if (id === undefined) return;
    const abort = new AbortController();
    inFlight.set(id, abort);
    const reply = await this.#buildReply(id, event, abort.signal).catch((error: unknown) =>
      JSON.stringify(event.approve ? { decision: "decline" } : { error: describeError(error) }),
    );
    inFlight.delete(id);
    if (!abort.signal.aborted) this.#queueReply(id, reply);
  }

  async #buildReply(id: number, { invoke, approve }: RelayEvent, signal: AbortSignal): Promise<string> {
    const [sessionId, scope] = [this.#sessionId, this.scopes.find((invoke ?? approve)?.request)];
    if (!scope) throw new Error("the app's request that started this run has ended");
    const { options } = scope;
    if (approve) {
      // A reply that is not a decision tells the relay that this request has no approver.
      if (!options.onApproval) return JSON.stringify({ error: "the app passed no onApproval" });
      const { server, tool, arguments: json } = approve.question;
      return JSON.stringify({
        decision: await requestDecision(options.onApproval, {
          server,
          tool,
          args: parseExact(json),
          sessionId,
          signal,
        }),
      });
    }
    const tool = invoke && this.#tools.get(invoke.tool);
    if (!invoke || !tool) throw new Error("the app has no such tool");
    const context = { toolCallId: `1mcp-${id}`, messages: [], ...scope.context, abortSignal: signal };
    const setApprovalPending = (isPending: boolean): Promise<void> =>
      this.#sendReplies(`[${id},{"asking":${isPending}}]`);
    return `{"value":${stringifyExact(await tool.run(parseExact(invoke.arguments), { options, context, sessionId, setApprovalPending }))}}`;
  }

  #queueReply(id: number, reply: string): void {
    const entry = `[${id},${reply}]`;
    if (this.#batch.length + entry.length > MAX_BATCH_LENGTH) {
      this.#sendReplies(entry)
        .catch((error: Error) => this.#sendReplies(JSON.stringify([id, { error: error.message }])))
        .catch(() => {});
    } else if (this.#batch) {
      this.#batch += `,${entry}`;
    } else {
      this.#batch = entry;
      setImmediate(() => {
        // If the relay is unreachable, it fails the run with its own error.
        this.#sendReplies(this.#batch).catch(() => {});
        this.#batch = "";
      });
    }
  }

  #sendReplies(entries: string): Promise<void> {
    return this.#relay.post(`${this.path}/app/replies`, `[${entries}]`);
  }
}
