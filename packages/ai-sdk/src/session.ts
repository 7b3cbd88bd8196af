// An app session: one user's files, policy and upstream headers.
import type { SessionOptions } from "./config.js";
import { OneMcpError } from "./errors.js";
import { RelayConnection, formatSessionPath } from "./relay.js";

/** What a page needs in order to attach. It is safe to send to the session's own user, and is valid for an hour. */
export interface Ticket {
  sessionId: string;
  attachToken: string;
  publicKey: string;
}

export interface RelayAddress {
  relayUrl: string;
  /** The API token. Default: `ONEMCP_TOKEN`. */
  token?: string;
}

export interface Session {
  readonly id: string;
  /** Returns a new ticket, and resets the session's idle time. It fails with `NOT_FOUND` once the session is gone. */
  ticket(): Promise<Ticket>;
  /** Cancels the session's runs, detaches its tabs and removes its files. The visitor's `/local` stays. */
  delete(): Promise<void>;
}

async function useRelay<Result>(
  { relayUrl, token }: RelayAddress,
  act: (relay: RelayConnection) => Promise<Result>,
): Promise<Result> {
  const relay = new RelayConnection(relayUrl, token ?? process.env.ONEMCP_TOKEN ?? "");
  try {
    return await act(relay);
  } finally {
    relay.close();
  }
}

export async function createSession({ relayUrl, token, ...options }: RelayAddress & SessionOptions): Promise<Session> {
  const { sessionId } = await useRelay({ relayUrl, token }, (relay) =>
    relay.post<Ticket>("/session", JSON.stringify(options)),
  );
  return getSession({ relayUrl, token, id: sessionId });
}

/** Returns the handle of a session whose ID the app has stored. It makes no request. */
export function getSession({ id, ...address }: RelayAddress & { id: string }): Session {
  const path = formatSessionPath(id);
  return {
    id,
    ticket: async () => ({
      sessionId: id,
      ...(await useRelay(address, (relay) => relay.post<Omit<Ticket, "sessionId">>(`${path}/token`, ""))),
    }),
    async delete() {
      try {
        await useRelay(address, (relay) => relay.send("DELETE", path));
      } catch (error) {
        if (!(error instanceof OneMcpError && error.code === "NOT_FOUND")) throw error;
      }
    },
  };
}
