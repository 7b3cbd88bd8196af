// A script is JavaScript or TypeScript with top-level await, return and import. Its last expression is its result.
// Files last from run to run; variables do not. File calls are all async.
// As in Node: console, timers, fetch (if policy allows the host), URL, TextDecoder (any encoding), crypto, Buffer, Blob, FormData,
// web streams, CompressionStream, AbortController, structuredClone, Temporal, Intl (en-US and the user's zone), and node:assert,
// buffer, crypto, events, fs/promises, os, path, querystring, readline, stream, string_decoder, timers/promises, url, util, zlib.
// As in a browser: DOMParser, FileReader. No child_process, http or document.
// An integer over 2**53, in a result, in JSON or as a literal, is a BigInt, and is sent with the same digits.
// import "/out/lib.ts" loads a file saved in an earlier run. In /routines it outlasts the session, and search finds its
// commented exports. npm packages other than those that run_js lists must be allowed by the config.
/// <reference lib="esnext" />
/// <reference lib="dom" />

/** Skips `offset` lines and gives at most `limit`. */
// `read` also takes the URI of a server's resource, such as that of a resource_link.
declare function read(path: string, options?: { offset?: number; limit?: number; encoding?: "utf8" | "base64" | "windows-1252" | "shift_jis" | (string & {}) }): Promise<string>;
declare function read(path: string, encoding: "bytes"): Promise<Uint8Array>;
/** Makes parent directories. Data other than text or bytes is written as JSON. */
declare function write(path: string, data: unknown, options?: { mode?: "overwrite" | "append" | "create"; encoding?: "utf8" | "base64" }): Promise<void>;
/** Finds lines by regex, or with `type: "files"` paths by glob. */
declare function search(pattern: string | RegExp, options?: { type?: "content" | "files"; path?: string; filePattern?: string; caseSensitive?: boolean; maxResults?: number }): Promise<{ path: string; line?: number; text?: string }[]>;
declare function search(query: string, options: { type: "tools"; maxResults?: number }): Promise<{ server: string; tool: string; call: string; description: string; signature: string }[]>;

declare var fs: {
  read: typeof read;
  write: typeof write;
  readdir(path: string, options?: { recursive?: boolean }): Promise<string[]>;
  mkdir(path: string): Promise<void>;
  exists(path: string): Promise<boolean>;
  stat(path: string): Promise<{ type: "file" | "directory"; size: number; mtimeMs: number }>;
  remove(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Copies a file to the user's machine, where the user and the servers can open it. `url` is a link that lasts an hour. */
  export(path: string): Promise<{ path?: string; url?: string }>;
  /** Streams rows of strings. The delimiter is detected. A total or units row is an error unless `strict` is false. */
  csv(path: string, options?: { delimiter?: string; encoding?: string; skipRows?: number; strict?: boolean; header?: true | string[] }): AsyncIterable<Record<string, string>>;
  csv(path: string, options: { delimiter?: string; encoding?: string; skipRows?: number; header: false }): AsyncIterable<string[]>;
  /** For files too big to read whole. */
  lines(path: string, options?: { encoding?: string }): AsyncIterable<string>;
  chunks(path: string): AsyncIterable<Uint8Array>;
};

/** From the call to run_js, never from the host. */
declare var args: string[], stdin: string;
declare var process: { env: Record<string, string | undefined>; argv: string[]; cwd(): string; exit(code?: number): never };

/** Thrown when a tool reports an error. */
declare class ToolError extends Error {
  server: string;
  tool: string;
  content: unknown[];
}
