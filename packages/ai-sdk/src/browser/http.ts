// Requests from the page to the relay.
import { OneMcpError, createStatusError } from "../errors.js";
import type { Ticket } from "./types.js";

/** HTTP/1.1 allows six connections per origin across all tabs. Event streams may use this many of them. */
const MAX_EVENT_STREAMS = 3;
/** Browsers have given the permission to reach local addresses each of these names. */
const LOCAL_NETWORK_PERMISSIONS = ["loopback-network", "local-network", "local-network-access"];

export async function fetchFromRelay(url: string, init?: RequestInit): Promise<Response> {
  const response = await fetch(url, { credentials: "omit", ...init }).catch(async (cause: unknown) => {
    init?.signal?.throwIfAborted();
    const hint = (await isLocalNetworkDenied())
      ? "The browser denies this site access to the local network. Allow that in the site's settings."
      : "Is it running, and is this page's origin in its `browser.allowedOrigins`?";
    throw new OneMcpError("RELAY_UNREACHABLE", `The relay at ${new URL(url).origin} could not be reached. ${hint}`, {
      cause,
    });
  });
  if (response.ok) return response;
  throw createStatusError(response.status, await response.text());
}

export const fetchBytes = async (url: string): Promise<ArrayBuffer> => (await fetchFromRelay(url)).arrayBuffer();

export const formatSessionUrl = (relayUrl: string, { sessionId }: Ticket, route: string): string =>
  `${relayUrl}/session/${encodeURIComponent(sessionId)}/${route}`;

/** Sends a request to one of the session's routes. It is a POST unless `init` says otherwise. */
export function fetchFromSession(
  relayUrl: string,
  ticket: Ticket,
  route: string,
  init?: RequestInit,
): Promise<Response> {
  const headers = { authorization: `Bearer ${ticket.attachToken}` };
  return fetchFromRelay(formatSessionUrl(relayUrl, ticket, route), { method: "POST", headers, ...init });
}

/** Returns true if the relay does not accept the session or its token. */
export const isSessionError = (error: unknown): boolean =>
  error instanceof OneMcpError && ["UNAUTHORIZED", "FORBIDDEN", "NOT_FOUND"].includes(error.code);

async function isLocalNetworkDenied(): Promise<boolean> {
  const query = async (name: string): Promise<PermissionState> =>
    (await navigator.permissions.query({ name: name as PermissionName })).state;
  const states = await Promise.allSettled(LOCAL_NETWORK_PERMISSIONS.map(query));
  return states.some((state) => state.status === "fulfilled" && state.value === "denied");
}

/** Calls `use`, holding one of this origin's event stream slots if one is free. */
export async function withStreamSlot<Result extends object>(
  relayUrl: string,
  use: (hasSlot: boolean) => Promise<Result>,
): Promise<Result> {
  for (let slot = 0; slot < MAX_EVENT_STREAMS; slot++) {
    const used = await navigator.locks?.request(
      `1mcp:${relayUrl}:${slot}`,
      { ifAvailable: true },
      (lock) => lock && use(true),
    );
    if (used) return used;
  }
  return use(false);
}
