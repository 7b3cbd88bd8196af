// Keeps the tab attached: it reconnects, renews its token and follows the page's lifecycle.
import { OneMcpError, describeError, type ErrorCode } from "../errors.js";
import type { CredentialSource, Credentials } from "./credentials.js";
import { fetchFromSession, isSessionError, withStreamSlot } from "./http.js";
import type { StoreId } from "./local-files.js";
import type { PageToolRunner } from "./page-tools.js";
import type { LazySupervisor } from "./supervisor.js";
import { formatTabQuery } from "./tab.js";
import type { Options, State } from "./types.js";

const RETRY_MS = { first: 250, max: 15_000 };
/** The interval for renewing the attach token, which is valid for an hour, and removing expired sessions' copies. */
const MAINTENANCE_INTERVAL_MS = 10 * 60_000;

/** See `Detached` in browser-worker/src/page.rs. */
interface Detached {
  cause: "network" | "session" | "key" | "build" | "buffered" | "unsupported";
  message: string;
  error?: unknown;
}

const DETACH_CODES: Partial<Record<Detached["cause"], ErrorCode>> = { session: "UNAUTHORIZED", key: "KEY_MISMATCH" };

export interface ConnectionParts {
  relayUrl: string;
  options: Options;
  credentials: CredentialSource;
  supervisor: LazySupervisor;
  pageTools: PageToolRunner;
  setState(state: State, reason?: string): void;
}

/** Returns the `/local` of a page with these options and credentials. */
export const selectStore = ({ local }: Options, credentials: Credentials): StoreId =>
  local ? { name: local.name } : { session: credentials.localSessionId ?? credentials.sessionId };

export class Connection {
  /** Resolves to the session's ID once the tab has attached, or has found that it cannot run scripts. */
  readonly ready: Promise<string>;
  /** Set once a proxy has held back an event stream. */
  prefersSocket = false;
  readonly #parts: ConnectionParts;
  readonly #stop = new AbortController();
  #resolveReady: (sessionId: string) => void = () => {};
  #hasAttached = false;
  #failureCount = 0;
  /** Pending while the page is frozen or in the back-forward cache. */
  #resumed: PromiseWithResolvers<void> | undefined;

  constructor(parts: ConnectionParts) {
    const { signal } = this.#stop;
    this.#parts = parts;
    this.ready = new Promise((resolve, reject) => {
      this.#resolveReady = resolve;
      signal.addEventListener("abort", () => reject(signal.reason));
    });
    const maintenanceTimer = setInterval(() => void this.#maintain().catch(() => {}), MAINTENANCE_INTERVAL_MS);
    signal.addEventListener("abort", () => clearInterval(maintenanceTimer));
    for (const [target, suspend, resume] of [
      [window, "pagehide", "pageshow"],
      [document, "freeze", "resume"],
    ] as const) {
      target.addEventListener(suspend, () => this.#suspend(), { signal });
      target.addEventListener(resume, () => this.#resumed?.resolve(), { signal });
    }
    document.addEventListener("visibilitychange", () => this.#reportVisibility(), { signal });
    this.#stayAttached().catch((error: unknown) => this.close(error));
  }

  get isClosed(): boolean {
    return this.#stop.signal.aborted;
  }

  close(reason: unknown): void {
    if (this.isClosed) return;
    const { credentials, pageTools, supervisor, setState } = this.#parts;
    this.#stop.abort(reason);
    credentials.release();
    pageTools.abortAll();
    supervisor.stop();
    setState("detached", describeError(reason));
  }

  /** `key` is the one that the relay announced. */
  handleAttached(key: string): void {
    const { credentials, supervisor, setState } = this.#parts;
    if (!credentials.current) return;
    credentials.current.publicKey ??= key;
    [this.#failureCount, this.#hasAttached] = [0, true];
    setState("attached");
    this.#resolveReady(credentials.current.sessionId);
    supervisor.sendIfStarted("sweep", {}).catch(() => {});
  }

  async #stayAttached(): Promise<void> {
    const [{ credentials, pageTools, supervisor, setState }, { signal }] = [this.#parts, this.#stop];
    for (;;) {
      const { cause, message, error } = await this.#attach().catch(classifyFailure);
      signal.throwIfAborted();
      pageTools.abortAll();
      if (this.#resumed) {
        setState("reconnecting", "the page was suspended");
        await this.#resumed.promise;
        this.#resumed = undefined;
      } else if (cause === "buffered") {
        this.prefersSocket = true;
      } else if (cause === "unsupported") {
        console.warn(`1mcp: scripts will run on the relay, not in this tab: ${message}`);
        setState("unavailable", message);
        return this.#resolveReady(credentials.current?.sessionId ?? "");
      } else if (!this.#hasAttached || cause === "key" || (cause === "session" && !credentials.isReplaceable)) {
        throw error ?? new OneMcpError(DETACH_CODES[cause] ?? "RELAY_UNREACHABLE", message);
      } else {
        if (cause === "build") supervisor.stop();
        setState("reconnecting", message);
        // Jitter keeps all tabs from reconnecting to a restarted relay at once.
        const delay = Math.min(RETRY_MS.first * 2 ** this.#failureCount++, RETRY_MS.max) * (0.5 + Math.random() / 2);
        await new Promise((resolve) => setTimeout(resolve, delay));
      }
      signal.throwIfAborted();
    }
  }

  /** Connects once, and resolves with the reason when the connection ends. */
  async #attach(): Promise<Detached> {
    const { relayUrl, options, pageTools, supervisor } = this.#parts;
    const credentials = await this.#parts.credentials.obtain(this.#stop.signal);
    this.#stop.signal.throwIfAborted();
    const worker = await supervisor.get();
    const isOperator = options.token !== undefined;
    const store = isOperator && !options.local ? undefined : selectStore(options, credentials);
    // A page that starts to name its `/local` keeps the files that its session has.
    if (options.local) await worker.sendCommand("adoptLocal", { store, source: selectStore({}, credentials) });
    const attachment = {
      session: credentials.sessionId,
      token: credentials.attachToken,
      keys: [options.publicKey ?? credentials.publicKey ?? []].flat(),
      offering: await pageTools.formatRegistration(),
      operator: isOperator,
      store,
    };
    const attach = (hasSlot: boolean): Promise<Detached> =>
      worker.sendCommand("attach", { ...attachment, socket: !hasSlot, query: formatTabQuery() });
    return this.prefersSocket ? attach(false) : withStreamSlot(relayUrl, attach);
  }

  /** Closes the stream at once. A suspended page would keep it open, and runs would wait for its heartbeats. */
  #suspend(): void {
    this.#resumed ??= Promise.withResolvers();
    this.#parts.supervisor.stop();
  }

  #reportVisibility(): void {
    const { relayUrl, credentials } = this.#parts;
    // The next attachment reports it too.
    if (credentials.current)
      fetchFromSession(relayUrl, credentials.current, `visibility?${formatTabQuery()}`).catch(() => {});
  }

  async #maintain(): Promise<void> {
    const { credentials, supervisor } = this.#parts;
    const token = await credentials.renewToken();
    if (token !== undefined) await supervisor.sendIfStarted("token", { token });
    await supervisor.sendIfStarted("sweep", {});
  }
}

function classifyFailure(error: unknown): Detached {
  const code = error instanceof OneMcpError ? error.code : undefined;
  const isRejected = isSessionError(error) || code === "INVALID_CONFIG";
  return {
    cause: code === "UNSUPPORTED" ? "unsupported" : isRejected ? "session" : "network",
    message: describeError(error),
    error,
  };
}
