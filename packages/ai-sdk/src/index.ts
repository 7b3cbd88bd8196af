import { AppChannel } from "./app-channel.js";
import { createAppTools, type LocalTool, type RequestOptions } from "./app-tools.js";
import { createClient, type Client } from "./client.js";
import type { RelayConfig, SessionOptions } from "./config.js";
import { OneMcpError } from "./errors.js";
import { startRelay } from "./process.js";
import { RelayConnection } from "./relay.js";
import { RequestScopes } from "./request-scopes.js";

export type { LocalTool, RequestOptions } from "./app-tools.js";
export type { ApprovalRequest, Decision, OnApproval, ToolApproval } from "./approvals.js";
export type { Client } from "./client.js";
export type * from "./config.js";
export { OneMcpError, type ErrorCode } from "./errors.js";
export type { ToolResult } from "./model-tools.js";
export { RunError, type RunMeta, type RunOptions, type RunOutput, type RunResult } from "./run-result.js";
export type { SessionFiles } from "./session-files.js";
export { createSession, getSession, type RelayAddress, type Session, type Ticket } from "./session.js";

/** The keys of `1mcp.config.json`, and those that only the SDK has. */
export interface Config extends RelayConfig, RequestOptions, Pick<SessionOptions, "ttlMs" | "servers"> {
  /** Joins this relay. Without it, one is started on loopback. */
  relayUrl?: string;
  /** The API token. For `relayUrl` the default is `ONEMCP_TOKEN`; a relay that is started gets a random one. */
  token?: string;
  /** A session's id, such as the one a page got from `connect()`, or a name. Default: a new app session. */
  session?: string;
  /** Keys of tools that a visitor's tab may not call: a script that names one runs on the backend. */
  backendOnly?: string[];
  /** The port of a relay that is started. Default: a free one. */
  port?: number;
  /** The path of `1mcp`. Default: `ONEMCP_BIN`, then the one installed with this package, then the one on PATH. */
  binary?: string;
}

export interface Converted {
  client: Client;
  /** Unregisters the tools, and stops the relay if this call started it. */
  cleanup(): Promise<void>;
  serverUrl: string;
  /** The API token. It must stay on the server. */
  token: string;
  sessionId: string;
  /** For a new session: what a page passes to `RelayBrowserClient`, with `sessionId`. */
  attachToken?: string;
  publicKey?: string;
}

type SessionCredentials = Pick<Converted, "sessionId" | "attachToken" | "publicKey">;

/** Exposes `tools` in the sandbox as `tools.KEY(args)`, and returns the four tools that a model needs to use them. */
export async function convertTo1MCP(tools: Record<string, LocalTool> = {}, config: Config = {}): Promise<Converted> {
  const { relayUrl, token: configuredToken, session, backendOnly = [], port, binary, ...rest } = config;
  const { onApproval, toolApproval, toolsContext, runtimeContext, tab, ttlMs, servers, ...relayConfig } = rest;
  const requestOptions = { onApproval, toolApproval, toolsContext, runtimeContext, tab };
  const appTools = await createAppTools(tools, backendOnly, requestOptions);
  const { policy, browser, ...relayOnlyConfig } = relayConfig;
  const sessionOptions = { ttlMs, servers, ...(relayUrl !== undefined && { policy, browser }) };
  if (relayUrl !== undefined) rejectKeys(relayOnlyConfig, "with relayUrl. The relay's config decides");
  if (session !== undefined) rejectKeys(sessionOptions, "with session. They apply only to a new session");
  const started =
    relayUrl === undefined ? await startRelay(relayConfig, { token: configuredToken, port, binary }) : undefined;
  const token = started?.token ?? configuredToken ?? process.env.ONEMCP_TOKEN ?? "";
  const relay = new RelayConnection(started?.url ?? relayUrl ?? "", token);
  const cleanup = async (): Promise<void> => {
    relay.close();
    await started?.stop();
  };
  try {
    const credentials =
      session === undefined
        ? await relay.post<SessionCredentials>("/session", JSON.stringify(sessionOptions))
        : { sessionId: session };
    const channel = new AppChannel(relay, credentials.sessionId, appTools, new RequestScopes(requestOptions));
    await channel.open();
    return { client: createClient(relay, channel), cleanup, serverUrl: relay.url, token, ...credentials };
  } catch (error) {
    await cleanup();
    throw error;
  }
}

/** Throws if `ignored` sets any key, because it would have no effect. */
function rejectKeys(ignored: object, reason: string): void {
  const keys = Object.entries(ignored).flatMap(([key, value]) => (value === undefined ? [] : key));
  if (keys.length > 0) throw new OneMcpError("INVALID_CONFIG", `${keys.join(", ")} cannot be set ${reason}.`);
}
