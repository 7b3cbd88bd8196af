// Finds the session that the tab attaches to, and keeps its attach token fresh.
import { OneMcpError } from "../errors.js";
import { fetchFromRelay, fetchFromSession, isSessionError } from "./http.js";
import { useTabStorage } from "./tab.js";
import type { Options, Ticket } from "./types.js";

export interface Credentials extends Ticket {
  /** The session whose `/local` this one took over when it replaced it. */
  localSessionId?: string;
}

/** The sessions that this page's clients are attached to. A second client must not restore one of them. */
const sessionsInUse = new Map<CredentialSource, string>();

export class CredentialSource {
  current: Credentials | undefined;
  readonly #relayUrl: string;
  readonly #options: Options;

  constructor(relayUrl: string, options: Options) {
    this.#relayUrl = relayUrl;
    this.#options = options;
  }

  /** Whether another session can take the place of one that is gone. */
  get isReplaceable(): boolean {
    const { getTicket, sessionId, token } = this.#options;
    return getTicket !== undefined || (sessionId === undefined && token === undefined);
  }

  /** Returns a session with a fresh token: the current, configured or stored one, or else a new one. */
  async obtain(signal: AbortSignal): Promise<Credentials> {
    const { sessionId, attachToken, token, getTicket } = this.#options;
    if (token !== undefined) return (this.current ??= { sessionId: sessionId ?? "default", attachToken: token });
    const provided = sessionId !== undefined && attachToken !== undefined ? { sessionId, attachToken } : undefined;
    // With `getTicket` the server decides, because another user may have signed in since a session was stored.
    const stored = getTicket ? undefined : this.#load();
    const previous = this.current ?? stored;
    let obtained: Credentials | undefined;
    let lastError: unknown = new OneMcpError(
      "INVALID_CONFIG",
      "`sessionId` needs the `attachToken` that POST /session gave with it.",
    );
    for (const candidate of [this.current, provided, stored]) {
      try {
        obtained ??= candidate && (await this.#renew(candidate));
      } catch (error) {
        if (!isSessionError(error)) throw error;
        lastError = error;
      }
    }
    if (!obtained && !this.isReplaceable) throw lastError;
    const createTicket = async (): Promise<Ticket> =>
      (await fetchFromRelay(`${this.#relayUrl}/session`, { method: "POST" })).json();
    obtained ??= {
      ...(await (getTicket ?? createTicket)()),
      localSessionId: previous?.localSessionId ?? previous?.sessionId,
    };
    signal.throwIfAborted();
    sessionsInUse.set(this, obtained.sessionId);
    return this.#save(obtained);
  }

  /** Returns the new attach token, or `undefined` if there is none to renew. */
  async renewToken(): Promise<string | undefined> {
    const credentials = this.current;
    if (!credentials || this.#options.token !== undefined) return undefined;
    const renewed = await this.#renew(credentials);
    return this.current === credentials ? this.#save(renewed).attachToken : undefined;
  }

  release(): void {
    sessionsInUse.delete(this);
  }

  /** Only the token is taken from the reply, so that a key stays pinned. */
  async #renew(credentials: Credentials): Promise<Credentials> {
    const { attachToken } = await (await fetchFromSession(this.#relayUrl, credentials, "token")).json();
    return { ...credentials, attachToken };
  }

  #save(credentials: Credentials): Credentials {
    const saved = JSON.stringify(credentials, ["sessionId", "attachToken", "localSessionId"]);
    if (!this.#options.getTicket) useTabStorage((storage) => storage.setItem(`1mcp:${this.#relayUrl}`, saved));
    return (this.current = credentials);
  }

  #load(): Credentials | undefined {
    const saved = useTabStorage((storage): Credentials => JSON.parse(storage.getItem(`1mcp:${this.#relayUrl}`) ?? ""));
    const { sessionId } = this.#options;
    const isInUse = [...sessionsInUse].some(([other, id]) => other !== this && id === saved?.sessionId);
    return (sessionId === undefined ? !isInUse : saved?.sessionId === sessionId) ? saved : undefined;
  }
}
