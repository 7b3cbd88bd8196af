import { OneMcpError } from "../errors.js";
import type { RunOptions, RunResult } from "../run-result.js";
import { interceptCapsule, interceptedRuns } from "./capsules.js";
import { Connection, selectStore } from "./connection.js";
import { CredentialSource, type Credentials } from "./credentials.js";
import { fetchFromSession } from "./http.js";
import { LocalFiles } from "./local-files.js";
import { PageToolRunner } from "./page-tools.js";
import { startPageRun } from "./runs.js";
import { LazySupervisor, Supervisor, type Notice } from "./supervisor.js";
import { getTabId } from "./tab.js";
import type { Capsule, Events, Options, Result, State } from "./types.js";

/** This tab's attachment to a relay. */
export class RelayBrowserClient<Inputs = Record<string, any>> {
  state: State = "detached";
  readonly local: LocalFiles;
  /** The session's files, wherever the run that wrote them was executed. */
  readonly files = { read: (path: string): Promise<File> => this.#readFile(path) };
  readonly #relayUrl: string;
  readonly #options: Options;
  readonly #events = new EventTarget();
  readonly #credentials: CredentialSource;
  readonly #pageTools: PageToolRunner;
  readonly #supervisor = new LazySupervisor(() => this.#startSupervisor());
  /** The session of each run that this tab is executing. */
  readonly #activeRuns = new Map<string, string>();
  #connection: Connection | undefined;
  #capsuleHandler: ((capsule: Capsule) => unknown) | undefined;

  constructor(relayUrl: string | URL, options: Options<Inputs> = {}) {
    const { local, engine = "quickjs" } = options;
    if (engine !== "quickjs" && engine !== "native")
      throw new OneMcpError("INVALID_CONFIG", '`engine` must be "quickjs" or "native".');
    if (local !== undefined && (typeof local.name !== "string" || local.name === ""))
      throw new OneMcpError("INVALID_CONFIG", "`local.name` must be a string that identifies the user.");
    this.#relayUrl = new URL(relayUrl, globalThis.location?.href).href.replace(/\/+$/, "");
    this.#options = options as Options;
    this.#credentials = new CredentialSource(this.#relayUrl, this.#options);
    this.#pageTools = new PageToolRunner(this.#options);
    this.local = new LocalFiles(this.#supervisor, async () =>
      local
        ? { name: local.name }
        : selectStore(this.#options, this.#credentials.current ?? (await this.#getCredentials())),
    );
  }

  get sessionId(): string | undefined {
    return this.#credentials.current?.sessionId;
  }

  /** Pass it to the server with each request, as `tab`. It is the same after a reload. */
  get tabId(): string {
    return getTabId();
  }

  /**
   * Attaches, and reconnects until `disconnect`. Resolves to the session's ID, even in a browser that cannot run
   * scripts: the state is then `unavailable`, and the backend runs them.
   */
  connect(): Promise<string> {
    if (this.#connection?.isClosed === false) return this.#connection.ready;
    const { ready } = (this.#connection = new Connection({
      relayUrl: this.#relayUrl,
      options: this.#options,
      credentials: this.#credentials,
      supervisor: this.#supervisor,
      pageTools: this.#pageTools,
      setState: (state, reason) => this.#setState(state, reason),
    }));
    this.#setState("connecting");
    return ready;
  }

  /** Detaches. Another tab or the backend takes over the runs in flight. */
  async disconnect(): Promise<void> {
    // A component that unmounts while it connects has not failed.
    this.#connection?.ready.catch(() => {});
    this.#connection?.close(new OneMcpError("CLOSED", "The page disconnected."));
    this.#supervisor.stop();
  }

  /** Runs a script, in this tab if it can, and returns its value. It needs `browser.allowPageRuns`. */
  async run<Value = unknown>(code: string, options: RunOptions = {}): Promise<RunResult<Value>> {
    const credentials = await this.#getCredentials();
    return startPageRun(this.#relayUrl, credentials, this.#connection?.prefersSocket ?? false, code, options);
  }

  /** Cancels one of the session's runs, on either host. */
  async cancel(runId: string): Promise<void> {
    await fetchFromSession(this.#relayUrl, await this.#getCredentials(), `runs/${encodeURIComponent(runId)}/cancel`);
  }

  /** Returns a function that removes the listener. */
  on<Type extends keyof Events>(type: Type, listener: (event: Events[Type]) => void): () => void {
    const forward = (event: Event): void => listener((event as CustomEvent).detail);
    this.#events.addEventListener(type, forward);
    return () => this.#events.removeEventListener(type, forward);
  }

  /** Passes each capsule to `handler` instead of running it. If `handler` throws, the backend runs the capsule. */
  onCapsule(handler: (capsule: Capsule) => unknown): void {
    this.#capsuleHandler = handler;
    this.#supervisor.sendIfStarted("intercept", { on: true }).catch(() => {});
  }

  /** Sends the result of `executeInWorker` to the relay, which ignores it if the backend took over the run. */
  async sendResult({ run, ending }: Result): Promise<void> {
    await this.#supervisor.sendIfStarted("finish", { run, ending });
  }

  async #getCredentials(): Promise<Credentials> {
    await this.connect();
    return this.#credentials.current as Credentials;
  }

  async #readFile(path: string): Promise<File> {
    if (path.startsWith("/local/")) return this.local.read(path);
    const route = `file?${new URLSearchParams({ path })}`;
    const response = await fetchFromSession(this.#relayUrl, await this.#getCredentials(), route, { method: "GET" });
    return new File([await response.blob()], path.slice(path.lastIndexOf("/") + 1));
  }

  async #startSupervisor(): Promise<Supervisor> {
    const supervisor = await Supervisor.start(this.#relayUrl, this.#options.engine === "native", (notice) =>
      this.#handleNotice(notice),
    );
    await supervisor.sendCommand("intercept", { on: this.#capsuleHandler !== undefined });
    return supervisor;
  }

  #handleNotice(notice: Notice): void {
    const { type, id, run, session: sessionId } = notice;
    const credentials = this.#credentials;
    if (type === "attached") this.#connection?.handleAttached(notice.key);
    else if (type === "capsule")
      void interceptCapsule(this.#supervisor, { run, ...notice.capsule }, this.#capsuleHandler);
    else if (type === "abort") this.#pageTools.abort(id);
    else if (type === "started") {
      this.#activeRuns.set(run, sessionId);
      this.#emit("run", { run, sessionId, status: "started" });
    } else if (type === "invoke" && id < 0) {
      const call = { id, tool: notice.tool, arguments: notice.arguments };
      this.#pageTools
        .invokeInTab(call)
        .then((result) => this.#supervisor.sendIfStarted("toolResult", { id, result }))
        .catch(() => {});
    } else if (type === "invoke") {
      const send = (reply: string): Promise<Response> =>
        fetchFromSession(this.#relayUrl, credentials.current as Credentials, "tool-result", {
          body: `[${id},${reply}]`,
        });
      void this.#pageTools.invoke({ id, tool: notice.tool, arguments: notice.arguments }, this.sessionId ?? "", send);
    } else if (type === "ended") {
      this.#endRun(run, notice.exitCode ?? undefined);
    } else if (type === "output") {
      for (const [fd, text] of notice.output)
        this.#emit("output", { run, stream: fd === 1 ? "stdout" : "stderr", text });
    }
  }

  #endRun(run: string, exitCode?: number): void {
    const sessionId = this.#activeRuns.get(run);
    this.#activeRuns.delete(run);
    interceptedRuns.delete(run);
    if (sessionId !== undefined)
      this.#emit("run", { run, sessionId, status: exitCode === undefined ? "withdrawn" : "finished", exitCode });
  }

  #setState(state: State, reason?: string): void {
    // A worker that was terminated cannot report its runs.
    for (const run of this.#activeRuns.keys()) this.#endRun(run);
    this.state = state;
    this.#emit("state", { state, sessionId: this.sessionId, reason });
  }

  #emit<Type extends keyof Events>(type: Type, detail: Events[Type]): void {
    this.#events.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
