// A run that an app or a page starts without a model.
import { OneMcpError } from "./errors.js";
import { parseEvents } from "./event-stream.js";
import { parseExact, stringifyExact } from "./exact-json.js";

const TIMEOUT_EXIT_CODE = 124;

export interface RunMeta {
  /** The ID that `resume` and `wait` take. */
  run: string;
  status: "succeeded" | "failed" | "cancelled" | "running" | "awaiting_approval";
  runtime: "browser" | "backend";
  engine: "quickjs" | "native";
  exitCode: number;
  durationMs: number;
  capsule: string | null;
  session: string;
  calls: number;
  fallback?: string;
}

export interface RunOutput {
  run: string;
  stream: "stdout" | "stderr";
  text: string;
}

export interface RunOptions {
  /** The script's `args`. It gets each as a string, which is JSON for any other value. */
  args?: unknown[];
  env?: Record<string, string>;
  stdin?: string;
  runtime?: "auto" | "browser" | "backend";
  /** Cancels the run. */
  signal?: AbortSignal;
  onStart?(runId: string): void;
  onOutput?(output: RunOutput): void;
}

export interface RunResult<Value = unknown> extends RunMeta {
  /** What the script returned, whole. An integer beyond 2^53 is a BigInt. */
  value: Value;
  stdout: string;
  stderr: string;
}

interface RunEvent {
  started?: { run: string };
  output?: { stream: 1 | 2; text: string };
  result?: { meta: RunMeta; value: string | null; error: string | null };
}

/** What `run` throws for a script that failed. */
export class RunError extends OneMcpError {
  readonly result: RunResult<undefined>;

  constructor(message: string, result: RunResult<undefined>) {
    const failure = result.exitCode === TIMEOUT_EXIT_CODE ? "RUN_TIMED_OUT" : "RUN_FAILED";
    super(result.status === "cancelled" ? "RUN_CANCELLED" : failure, message);
    this.result = result;
  }
}

export function formatRunRequest(code: string, { args = [], env, stdin, runtime }: RunOptions): string {
  const texts = args.map((arg) => (typeof arg === "string" ? arg : stringifyExact(arg)));
  return JSON.stringify({ code, args: texts, env, stdin, runtime });
}

/** Reads the response of `POST /session/ID/run/events`. */
export async function readRunResult<Value>(
  chunks: AsyncIterable<Uint8Array>,
  options: RunOptions,
): Promise<RunResult<Value>> {
  const printed = { stdout: "", stderr: "" };
  let run = "";
  for await (const { started, output, result } of parseEvents<RunEvent>(chunks)) {
    if (started) {
      run = started.run;
      options.onStart?.(run);
    } else if (output) {
      const stream = output.stream === 1 ? "stdout" : "stderr";
      printed[stream] += output.text;
      options.onOutput?.({ run, stream, text: output.text });
    } else if (result) {
      if (result.error !== null) throw new RunError(result.error, { ...result.meta, ...printed, value: undefined });
      return {
        ...result.meta,
        ...printed,
        value: (result.value === null ? undefined : parseExact(result.value)) as Value,
      };
    }
  }
  throw createInterruptionError(run);
}

export const createInterruptionError = (run: string, cause?: unknown): OneMcpError =>
  new OneMcpError(
    "RELAY_UNREACHABLE",
    `The connection to the relay ended during the run ${run}. Its calls may have happened.`,
    { cause },
  );
