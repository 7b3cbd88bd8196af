/** What went wrong. A file error has Node's code instead, such as `ENOENT`. */
export type ErrorCode =
  | "INVALID_CONFIG"
  | "RELAY_START_FAILED"
  | "RELAY_UNREACHABLE"
  | "RELAY_BUSY"
  | "RELAY_ERROR"
  | "INVALID_REQUEST"
  | "UNAUTHORIZED"
  | "FORBIDDEN"
  | "NOT_FOUND"
  | "CLOSED"
  | "KEY_MISMATCH"
  | "UNSUPPORTED"
  | "RUN_FAILED"
  | "RUN_TIMED_OUT"
  | "RUN_CANCELLED"
  | `E${string}`;

const STATUS_CODES: Record<number, ErrorCode> = {
  400: "INVALID_REQUEST",
  401: "UNAUTHORIZED",
  403: "FORBIDDEN",
  404: "NOT_FOUND",
  413: "INVALID_REQUEST",
  429: "RELAY_BUSY",
  503: "RELAY_BUSY",
};

export class OneMcpError extends Error {
  override name = "OneMcpError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Converts a response with an error status. Its body is `{"error": MESSAGE}` unless a proxy sent it. */
export function createStatusError(status: number, body: string): OneMcpError {
  let message = body;
  try {
    message = JSON.parse(body).error ?? body;
  } catch {}
  const fileCode = /^E[A-Z]+(?=:)/.exec(message)?.[0] as ErrorCode | undefined;
  return new OneMcpError(fileCode ?? STATUS_CODES[status] ?? "RELAY_ERROR", `The relay answered ${status}: ${message}`);
}

export const describeError = (error: unknown): string => (error instanceof Error ? error.message : String(error));
