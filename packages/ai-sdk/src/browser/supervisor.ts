// The worker that holds the event stream, owns the browser's files and runs capsules.
import { OneMcpError, describeError } from "../errors.js";
import { fetchBytes } from "./http.js";
import { openNativeFrame, type NativeFrame } from "./native-frame.js";

/** See `Notification` in browser-worker/src/page.rs. */
export type Notice = { type: string } & Record<string, any>;

/** In Firefox a worker sometimes hangs as it starts a nested one. It is replaced after each of these timeouts. */
const START_TIMEOUTS_MS = [8000, 20_000, 60_000];

export class Supervisor {
  readonly #scriptUrl: string;
  readonly #worker: Worker;
  readonly #pendingCommands = new Map<number, { resolve(value: any): void; reject(error: Error): void }>();
  #frame: HTMLIFrameElement | undefined;
  #lastId = 0;
  #terminationError: OneMcpError | undefined;

  static async start(
    relayUrl: string,
    isNative: boolean,
    onNotice: (notice: Notice) => void,
    [timeoutMs, ...laterTimeoutsMs] = START_TIMEOUTS_MS,
  ): Promise<Supervisor> {
    if (!navigator.storage?.getDirectory)
      throw new OneMcpError(
        "UNSUPPORTED",
        "this page has no origin private file system (OPFS), which needs HTTPS or localhost.",
      );
    const load = (name: string): Promise<ArrayBuffer> => fetchBytes(`${relayUrl}/${name}`);
    // With the native engine, the worker downloads QuickJS only if a run needs it.
    const frame = isNative ? openNativeFrame(relayUrl) : undefined;
    const downloads = Promise.all([load("worker.js"), load("worker.wasm"), isNative ? undefined : load("engine.wasm")]);
    const removeFrame = async (): Promise<void> => (await frame)?.element.remove();
    downloads.catch(removeFrame);
    const [script, workerModule, engine] = await downloads;
    let supervisor: Supervisor | undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    let hasTimedOut = false;
    try {
      const module = await WebAssembly.compile(workerModule);
      supervisor = new Supervisor(relayUrl, script, onNotice);
      supervisor.#worker.postMessage(
        [module, "supervise", relayUrl, engine && new Uint8Array(engine)],
        engine ? [engine] : [],
      );
      const prepared = supervisor.#prepare(await frame);
      timer = setTimeout(() => {
        hasTimedOut = true;
        supervisor?.terminate("the worker did not start in time.");
      }, timeoutMs);
      await prepared;
      return supervisor;
    } catch (error) {
      supervisor?.terminate();
      void removeFrame();
      if (hasTimedOut && laterTimeoutsMs.length > 0)
        return Supervisor.start(relayUrl, isNative, onNotice, laterTimeoutsMs);
      throw new OneMcpError("UNSUPPORTED", describeError(error));
    } finally {
      clearTimeout(timer);
    }
  }

  private constructor(relayUrl: string, script: ArrayBuffer, onNotice: (notice: Notice) => void) {
    // A worker's script must be of the page's origin, or a blob.
    this.#scriptUrl = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    this.#worker = new Worker(this.#scriptUrl, { name: "1mcp" });
    this.#worker.addEventListener("error", ({ message }) => {
      this.terminate(message ?? "the worker did not start. The Content-Security-Policy needs `worker-src blob:`.");
    });
    this.#worker.addEventListener("message", ({ data }: MessageEvent<Notice>) => {
      if (data.type === "frameLost")
        return void openNativeFrame(relayUrl)
          .then((frame) => this.#prepare(frame))
          .catch(() => {});
      if (data.type !== "done" && data.type !== "failed") return onNotice(data);
      const pending = this.#pendingCommands.get(data.id);
      this.#pendingCommands.delete(data.id);
      if (data.type === "done") pending?.resolve(data.value);
      else pending?.reject(new OneMcpError(data.code ?? "INVALID_REQUEST", data.message));
    });
  }

  #prepare(frame: NativeFrame | undefined): Promise<void> {
    this.#frame?.remove();
    this.#frame = frame?.element;
    if (this.isTerminated) this.#frame?.remove();
    return this.sendCommand("prepare", { frame: frame?.port }, frame ? [frame.port] : []);
  }

  get isTerminated(): boolean {
    return this.#terminationError !== undefined;
  }

  /** See `Command` in browser-worker/src/page.rs. */
  sendCommand<Reply = void>(command: string, input: object, transfer: Transferable[] = []): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#terminationError) throw this.#terminationError;
      this.#worker.postMessage([++this.#lastId, { [command]: input }], transfer);
      this.#pendingCommands.set(this.#lastId, { resolve, reject });
    });
  }

  terminate(reason = "the worker was stopped."): void {
    this.#terminationError ??= new OneMcpError("CLOSED", reason);
    this.#worker.terminate();
    this.#frame?.remove();
    URL.revokeObjectURL(this.#scriptUrl);
    for (const { reject } of this.#pendingCommands.values()) reject(this.#terminationError);
  }
}

/** Starts a supervisor when one is first needed, and again after it has been stopped. */
export class LazySupervisor {
  readonly #start: () => Promise<Supervisor>;
  #starting: Promise<Supervisor> | undefined;
  #current: Supervisor | undefined;

  constructor(start: () => Promise<Supervisor>) {
    this.#start = start;
  }

  get(): Promise<Supervisor> {
    if (this.#current?.isTerminated) this.stop();
    const starting = (this.#starting ??= this.#start());
    starting.then(
      (supervisor) => void (this.#starting === starting && (this.#current = supervisor)),
      () => void (this.#starting === starting && this.stop()),
    );
    return starting;
  }

  /** Sends a command if a supervisor has been started. */
  async sendIfStarted<Reply = void>(command: string, input: object): Promise<Reply | undefined> {
    return (await this.#starting)?.sendCommand<Reply>(command, input);
  }

  /** A running supervisor stops before this returns, because a page that is being hidden gets no later turn. */
  stop(): void {
    this.#current?.terminate();
    this.#starting?.then((supervisor) => supervisor.terminate()).catch(() => {});
    this.#starting = this.#current = undefined;
  }
}
