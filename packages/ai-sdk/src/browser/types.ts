import type { RunOutput } from "../run-result.js";
import type { ToolBehavior } from "../tool-values.js";

/** A Standard Schema, such as zod's. */
export interface StandardSchema<Output> {
  readonly "~standard": { readonly types?: { readonly output: Output } | undefined };
}

export interface PageToolContext {
  toolCallId: string;
  abortSignal: AbortSignal;
  messages: never[];
  context: never;
}

/** An AI SDK tool, or a plain object with `execute`. A Standard Schema gives `execute` the type of its input. */
export type PageTool<Input = any> = Omit<ToolBehavior, "toModelOutput"> & {
  /** A second name for it. */
  name?: string;
  description?: string | ((options: any) => string);
  /** A Standard Schema, an AI SDK schema or a JSON Schema. */
  inputSchema?: StandardSchema<Input> | (object & { "~standard"?: undefined });
  /** If it holds, `onApproval` is asked first. */
  needsApproval?: boolean | ((input: NoInfer<Input>, context: PageToolContext) => boolean | PromiseLike<boolean>);
  execute?(input: unknown extends Input ? any : NoInfer<Input>, context: PageToolContext): unknown;
  toModelOutput?(options: any): any;
};

export type PageTools<Inputs = Record<string, any>> = { [Key in keyof Inputs]: PageTool<Inputs[Key]> };

/** What `session.ticket()` returns on the app's server. */
export interface Ticket {
  sessionId: string;
  attachToken: string;
  publicKey?: string;
}

export interface PageApprovalRequest {
  server: "tools";
  tool: string;
  args: unknown;
  sessionId: string;
  /** Aborted if the run ends first. */
  signal: AbortSignal;
}

export interface Options<Inputs = Record<string, any>> {
  /** Fetches a ticket from the app's server. It is called at first, and whenever the relay rejects the last one. */
  getTicket?(): Ticket | PromiseLike<Ticket>;
  /** A session from `POST /session`. Without one or `getTicket`, the page creates its own. */
  sessionId?: string;
  /** That session's attach token. */
  attachToken?: string;
  /** Run only capsules signed by this key, or by one of these. */
  publicKey?: string | string[];
  /** Makes `/local` belong to this origin and `name`, whatever the session or the relay. */
  local?: { name: string };
  /** `"native"` runs scripts on the browser's own engine, which is much faster and cannot enforce `memMb`. */
  engine?: "quickjs" | "native";
  /** Scripts call these as `tools.KEY(args)`. */
  tools?: PageTools<Inputs>;
  /** Asks the visitor about a call of a page tool that has `needsApproval`. The run's timeout is paused meanwhile. */
  onApproval?(request: PageApprovalRequest): boolean | "once" | "decline" | PromiseLike<boolean | "once" | "decline">;
  /** The API token. The tab then runs the scripts of all the operator's sessions. */
  token?: string;
}

export type State = "detached" | "connecting" | "attached" | "reconnecting" | "unavailable";

export interface Events {
  state: { state: State; sessionId?: string; reason?: string };
  run: { run: string; sessionId: string; status: "started" | "finished" | "withdrawn"; exitCode?: number };
  output: RunOutput;
}

export interface Capsule {
  run: string;
  manifest: string;
  signature: string;
}

export interface Result {
  run: string;
  exitCode: number;
  stdout: string;
  stderr: string;
  ending: { finished?: any; halted?: unknown; declined?: string };
}
