// Requests to a relay. `node:http` has a fraction of the overhead of `fetch`, and no time limit on a reply.
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { OneMcpError, createStatusError } from "./errors.js";

interface SendOptions {
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export const formatSessionPath = (sessionId: string): string => `/session/${encodeURIComponent(sessionId)}`;

export class RelayConnection {
  readonly url: string;
  readonly #token: string;
  readonly #agent: http.Agent;
  readonly #protocol: typeof http | typeof https;
  #closed = false;

  constructor(url: string, token: string) {
    const protocol = URL.parse(url)?.protocol;
    if (protocol !== "http:" && protocol !== "https:")
      throw new OneMcpError("INVALID_CONFIG", `relayUrl must be an http or https URL, and is ${JSON.stringify(url)}.`);
    this.url = url.replace(/\/+$/, "");
    this.#token = token;
    this.#protocol = protocol === "https:" ? https : http;
    this.#agent = new this.#protocol.Agent({ keepAlive: true });
  }

  /** Returns the response stream. Throws with the relay's message on an error status. */
  async send(
    method: string,
    path: string,
    body?: string | Uint8Array,
    { headers, signal }: SendOptions = {},
  ): Promise<IncomingMessage> {
    if (this.#closed) throw new OneMcpError("CLOSED", "This 1mcp client has been cleaned up.");
    const requestHeaders = { authorization: `Bearer ${this.#token}`, "content-type": "application/json", ...headers };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = this.#protocol.request(
        this.url + path,
        { method, agent: this.#agent, headers: requestHeaders, signal },
        resolve,
      );
      request.on("error", (cause) =>
        reject(
          signal?.aborted
            ? signal.reason
            : new OneMcpError(
                this.#closed ? "CLOSED" : "RELAY_UNREACHABLE",
                `No answer from the relay at ${this.url}: ${cause.message}`,
                { cause },
              ),
        ),
      );
      request.end(body);
    });
    const { statusCode = 0 } = response;
    if (statusCode >= 200 && statusCode < 300) return response;
    throw createStatusError(statusCode, await text(response));
  }

  /** Posts JSON text, and parses the reply. */
  async post<Reply>(path: string, body: string, options?: SendOptions): Promise<Reply> {
    return JSON.parse((await text(await this.send("POST", path, body, options))) || "null");
  }

  /** Ends every request in flight, which cancels its run. */
  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }
}
