/** The functions that `src/natives.rs` provides to these modules, or `native/engine.js` on a browser's own engine. */
declare module "onemcp:engine" {
  /** How to serialize values that are not plain data. Must be an object literal. */
  export interface Style {
    /** Returns the replacement for a BigInt, a non-finite number, or an object that is neither plain nor an array. */
    convert(value: any, key: string): unknown;
    /** Returns the text for a circular reference, or throws. */
    cycle(): string;
    /** A plain object with this key is converted too. */
    marker?: string;
    /** Any `JSON.rawJSON` value. Others of its class are written verbatim. */
    raw: object;
    /** Whether it differs from the language's `JSON.stringify` only for a BigInt. */
    isStandard?: boolean;
  }

  export interface FetchRequest {
    method: string;
    url: string;
    headers: [string, string][];
    body?: Uint8Array | null;
    redirect: string;
  }

  export type FileRequest = { path: string } & (
    | { op: "read"; position: number; length?: number; text: boolean }
    | { op: "overwrite" | "append" | "create"; data: string | Uint8Array }
    | { op: "readdir" | "remove"; recursive: boolean }
    | { op: "mkdir" | "stat" }
    | { op: "rename"; to: string }
    | { op: "files" | "content"; pattern: string; filePattern?: string; caseSensitive: boolean; maxResults: number }
  );

  const natives: {
    // Each of these seven makes a request and returns its id.
    timer(ms: number): number;
    tool(server: string, tool: string, json: string, raw: boolean): number;
    searchTools(query: string, maxResults: number): number;
    fetch(request: FetchRequest): number;
    file(request: FileRequest): number;
    /** Takes a `FileRequest` of `onemcp-protocol`, encoded with postcard. */
    encodedFile(request: Uint8Array): number;
    exportFile(name: string, data: Uint8Array): number;
    cancel(id: number): void;

    // The first call to any of these four ends the run.
    returned(text: string | undefined, blocks: string[]): void;
    threw(message: string, stack: string): void;
    exit(code: number): never;
    exhausted(): never;

    print(stream: number, text: string): void;
    random(): number;
    randomBytes(length: number): Uint8Array<ArrayBuffer>;
    /** Rewrites each frame of a stack trace as `    at NAME (FILE:LINE:COLUMN)`. */
    normalizeFrames(stack: string): string;
    /** Returns `undefined` for text that is not JSON or is nested too deeply. */
    parse(text: string): unknown;
    stringify(value: unknown, style: Style, gap: string): string | undefined;
  };
  export default natives;
}
