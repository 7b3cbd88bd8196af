// What an app's server can do in a session.
import type { AppChannel } from "./app-channel.js";
import type { RequestOptions } from "./app-tools.js";
import { createModelClient, type ModelClient } from "./model-tools.js";
import type { RelayConnection } from "./relay.js";
import { formatRunRequest, readRunResult, type RunOptions, type RunResult } from "./run-result.js";
import { createSessionFiles, type SessionFiles } from "./session-files.js";

export interface Client extends ModelClient {
  /** Runs a script without a model, and returns its value. It throws a `RunError` if the script fails. */
  run<Value = unknown>(code: string, options?: RunOptions & RequestOptions): Promise<RunResult<Value>>;
  files: SessionFiles;
}

export function createClient(relay: RelayConnection, channel: AppChannel): Client {
  return {
    ...createModelClient(relay, channel),
    files: createSessionFiles(relay, channel.path),
    async run<Value>(code: string, options: RunOptions & RequestOptions = {}) {
      const [body, { signal }] = [formatRunRequest(code, options), options];
      await channel.open();
      return channel.scopes.use({ options }, async (query) => {
        const response = await relay.send("POST", `${channel.path}/run/events?${query}`, body, { signal });
        return readRunResult<Value>(readChunks(response, signal), options);
      });
    },
  };
}

/** A connection that fails ends the chunks, which the caller reports. */
async function* readChunks(response: AsyncIterable<Uint8Array>, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
  try {
    yield* response;
  } catch {
    signal?.throwIfAborted();
  }
}
