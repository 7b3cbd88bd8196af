// Lets the page see each capsule before it runs.
import { OneMcpError, describeError } from "../errors.js";
import type { LazySupervisor } from "./supervisor.js";
import type { Capsule, Result } from "./types.js";

/** The supervisor of each intercepted run that is in flight. */
export const interceptedRuns = new Map<string, LazySupervisor>();

/** Verifies a capsule given to `onCapsule`, and runs it in a worker. Rejects if the capsule is refused. */
export async function executeInWorker(capsule: Capsule): Promise<Result> {
  const result = await interceptedRuns
    .get(capsule?.run)
    ?.sendIfStarted<Result>("execute", { run: capsule.run, capsule });
  if (result) return result;
  throw new OneMcpError(
    "INVALID_REQUEST",
    "executeInWorker takes a capsule from onCapsule, while its run is in flight.",
  );
}

/** Passes `capsule` to `handler`, and declines the run if that throws. */
export async function interceptCapsule(
  supervisor: LazySupervisor,
  capsule: Capsule,
  handler?: (capsule: Capsule) => unknown,
): Promise<void> {
  interceptedRuns.set(capsule.run, supervisor);
  try {
    await handler?.(capsule);
  } catch (error) {
    const ending = { declined: `the page's onCapsule handler failed: ${describeError(error)}` };
    await supervisor.sendIfStarted("finish", { run: capsule.run, ending }).catch(() => {});
  }
}
