// A session's files, for the app's server.
import { buffer, json } from "node:stream/consumers";
import type { RelayConnection } from "./relay.js";

export interface SessionFiles {
  read(path: string): Promise<Uint8Array>;
  write(path: string, data: string | Uint8Array): Promise<void>;
  /** Every file of the session, without mounts and `/local`. */
  list(): Promise<{ path: string; size: number }[]>;
  remove(path: string): Promise<void>;
}

export function createSessionFiles(relay: RelayConnection, sessionPath: string): SessionFiles {
  const send = async (method: string, path: string, body?: string | Uint8Array): Promise<Buffer> =>
    buffer(await relay.send(method, `${sessionPath}/file?${new URLSearchParams({ path })}`, body));
  return {
    read: (path) => send("GET", path),
    write: async (path, data) => void (await send("PUT", path, data)),
    remove: async (path) => void (await send("DELETE", path)),
    async list() {
      const files = (await json(await relay.send("GET", `${sessionPath}/listing`))) as [string, number][];
      return files.map(([path, size]) => ({ path, size }));
    },
  };
}
