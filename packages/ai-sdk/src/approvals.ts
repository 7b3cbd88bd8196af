// Decides whether a call of the app's own tool may run, by the rules of the AI SDK's `toolApproval`.

/** `true` is `"once"` and `false` is `"decline"`. `"tool"` and `"server"` allow from now on. */
export type Decision = boolean | "once" | "tool" | "server" | "decline";

export interface ApprovalRequest {
  /** `"tools"` for the app's own tools. */
  server: string;
  tool: string;
  args: unknown;
  sessionId: string;
  /** Aborted if the run ends first. */
  signal: AbortSignal;
}

export type OnApproval = (request: ApprovalRequest) => Decision | Promise<Decision>;

type StatusName = "not-applicable" | "approved" | "denied" | "user-approval";
export type ToolApprovalStatus = undefined | StatusName | { type: StatusName; reason?: string };
type StatusResult = ToolApprovalStatus | PromiseLike<ToolApprovalStatus>;

// The functions take the arguments that the AI SDK gives them, whose types depend on the app's tools.
export type ToolApproval =
  | ((options: any) => StatusResult)
  | Record<string, ToolApprovalStatus | ((input: any, options: any) => StatusResult)>;

export interface ApprovalOptions {
  /** Decides calls that require user approval. Without it they are denied. */
  onApproval?: OnApproval;
  /** As in `generateText`, for the app's own tools. It takes precedence over a tool's `needsApproval`. */
  toolApproval?: ToolApproval;
  /** Passed to the functions of `toolApproval`. */
  runtimeContext?: unknown;
}

export interface ToolApprovalCall {
  tools: object;
  key: string;
  input: unknown;
  context: { toolCallId: string; messages?: unknown[]; context?: unknown; abortSignal: AbortSignal };
  needsApproval?: boolean | ((input: unknown, context: object) => boolean | PromiseLike<boolean>);
  sessionId: string;
  /** Pauses or resumes the run's timeout while the user decides. */
  setApprovalPending(isPending: boolean): Promise<void>;
}

/** Calls `onApproval`. Any result other than an explicit approval declines. */
export async function requestDecision(
  onApproval: OnApproval | undefined,
  request: ApprovalRequest,
): Promise<Exclude<Decision, boolean>> {
  const decision = await onApproval?.(request);
  if (decision === true) return "once";
  return decision === "once" || decision === "tool" || decision === "server" ? decision : "decline";
}

async function resolveStatus(
  { tools, key, input, context, needsApproval }: ToolApprovalCall,
  { toolApproval, runtimeContext, toolsContext }: ApprovalOptions & { toolsContext?: object },
): Promise<ToolApprovalStatus> {
  const { toolCallId, messages } = context;
  if (typeof toolApproval === "function") {
    const toolCall = { type: "tool-call", toolCallId, toolName: key, input };
    return toolApproval({ toolCall, tools, toolsContext: toolsContext ?? {}, runtimeContext, messages });
  }
  const entry = Object.hasOwn(toolApproval ?? {}, key) ? toolApproval?.[key] : undefined;
  if (typeof entry === "function")
    return entry(input, { toolCallId, messages, toolContext: context.context, runtimeContext });
  if (entry) return entry;
  return (typeof needsApproval === "function" ? await needsApproval(input, context) : needsApproval)
    ? "user-approval"
    : undefined;
}

/** Throws unless the call may run. No policy or saved decision overrides this. */
export async function requireApproval(call: ToolApprovalCall, options: ApprovalOptions): Promise<void> {
  const status = await resolveStatus(call, options);
  const { type = "not-applicable", reason } = typeof status === "object" ? status : { type: status, reason: undefined };
  if (type === "not-applicable" || type === "approved") return;
  if (type !== "user-approval") throw new Error(`the app denied it${reason ? `: ${reason}` : ""}. Do not retry it.`);
  if (!options.onApproval)
    throw new Error("it requires user approval, and the app passed no onApproval to convertTo1MCP.");
  const request = {
    server: "tools",
    tool: call.key,
    args: call.input,
    sessionId: call.sessionId,
    signal: call.context.abortSignal,
  };
  await call.setApprovalPending(true);
  const decision = await requestDecision(options.onApproval, request).finally(() => call.setApprovalPending(false));
  if (decision === "decline") throw new Error("the user declined it. Do not retry it unless they ask.");
}
