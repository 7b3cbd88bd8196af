// `/local`, whose files never leave this browser.
import { OneMcpError } from "../errors.js";
import type { LazySupervisor } from "./supervisor.js";

/** See `StoreId` in browser-worker/src/session_directories.rs. */
export type StoreId = { name: string } | { session: string } | { leftover: string };

/** The `/local` of a session that had no `local.name`, and that no tab is attached to. */
export interface Leftover {
  id: string;
  fileCount: number;
  size: number;
}

export class LocalFiles {
  readonly #supervisor: LazySupervisor;
  readonly #getStore: () => Promise<StoreId>;

  constructor(supervisor: LazySupervisor, getStore: () => Promise<StoreId>) {
    this.#supervisor = supervisor;
    this.#getStore = getStore;
  }

  /** The file appears only once it is whole. Until then, readers get the one that it replaces. */
  async write(
    path: string,
    data: string | Blob | ArrayBuffer | ArrayBufferView | ReadableStream<Uint8Array>,
  ): Promise<void> {
    const isBlobPart =
      typeof data === "string" || data instanceof Blob || data instanceof ArrayBuffer || ArrayBuffer.isView(data);
    if (!isBlobPart && !(data instanceof ReadableStream))
      throw new OneMcpError(
        "INVALID_REQUEST",
        "local.write takes a string, bytes, a Blob or a ReadableStream of bytes.",
      );
    // A browser keeps a large Blob on the disk.
    await this.#send("writeLocal", {
      path,
      data: isBlobPart ? new Blob([data as BlobPart]) : await new Response(data).blob(),
    });
  }

  /** The `File` can be read until the file is next changed. */
  read(path: string): Promise<File> {
    return this.#send("readLocal", { path });
  }

  list(): Promise<{ path: string; size: number }[]> {
    return this.#send("listLocal", {});
  }

  remove(path: string): Promise<void> {
    return this.#send("removeLocal", { path });
  }

  /** Removes every file. */
  clear(): Promise<void> {
    return this.remove("/local");
  }

  /** Asks the browser not to evict this origin's storage. Returns true if it agrees. */
  async persist(): Promise<boolean> {
    return (await navigator.storage?.persist?.()) ?? false;
  }

  listLeftovers(): Promise<Leftover[]> {
    return this.#send("listLeftovers", {});
  }

  /** Moves a leftover's files here. One whose path is taken stays in the leftover. */
  adoptLeftover(id: string): Promise<void> {
    return this.#send("adoptLocal", { source: { leftover: id } });
  }

  removeLeftover(id: string): Promise<void> {
    return this.#send("removeLeftover", { id });
  }

  async #send<Reply>(command: string, input: object): Promise<Reply> {
    const store = await this.#getStore();
    return (await this.#supervisor.get()).sendCommand(command, { ...input, store });
  }
}
