// The runs that the page starts itself.
import { OneMcpError, createStatusError } from "../errors.js";
import { formatRunRequest, readRunResult, type RunOptions, type RunResult } from "../run-result.js";
import { fetchFromSession, formatSessionUrl, withStreamSlot } from "./http.js";
import { getTabId } from "./tab.js";
import type { Ticket } from "./types.js";

/** The relay's limit on a socket's first message. */
const MAX_SOCKET_REQUEST_BYTES = 256 << 10;

/** A response holds a connection for the whole run, so a WebSocket is used where connections are scarce. */
export async function startPageRun<Value>(
  relayUrl: string,
  ticket: Ticket,
  prefersSocket: boolean,
  code: string,
  options: RunOptions,
): Promise<RunResult<Value>> {
  const [body, query, { signal }] = [
    formatRunRequest(code, options),
    new URLSearchParams({ tab: getTabId() }),
    options,
  ];
  const fitsSocket = new Blob([body]).size < MAX_SOCKET_REQUEST_BYTES;
  return withStreamSlot(relayUrl, async (hasSlot) => {
    signal?.throwIfAborted();
    if (fitsSocket && (prefersSocket || !hasSlot)) {
      const url = formatSessionUrl(relayUrl.replace("http", "ws"), ticket, `run/socket?${query}`);
      return readRunResult(readChunks(openSocketStream(url, `${ticket.attachToken} ${body}`, signal), signal), options);
    }
    const response = await fetchFromSession(relayUrl, ticket, `run/events?${query}`, { body, signal });
    return readRunResult(readChunks(response.body as ReadableStream<Uint8Array>, signal), options);
  });
}

/** Safari cannot iterate over a stream. A connection that fails ends the chunks, which the caller reports. */
async function* readChunks(stream: ReadableStream<Uint8Array>, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
  const reader = stream.getReader();
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) yield chunk.value;
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof OneMcpError) throw error;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** A text message is an error response: an HTTP status, a space, and the body. */
function openSocketStream(url: string, request: string, signal?: AbortSignal): ReadableStream<Uint8Array> {
  const [socket, listeners] = [new WebSocket(url), new AbortController()];
  const close = (): void => (listeners.abort(), socket.close());
  socket.binaryType = "arraybuffer";
  return new ReadableStream({
    cancel: close,
    start(controller) {
      const fail = (error: unknown): void => (close(), controller.error(error));
      const handleMessage = ({ data }: MessageEvent): void =>
        typeof data === "string"
          ? fail(createStatusError(Number.parseInt(data), data.slice(data.indexOf(" ") + 1)))
          : controller.enqueue(new Uint8Array(data));
      socket.addEventListener("open", () => socket.send(request), listeners);
      socket.addEventListener("message", handleMessage, listeners);
      socket.addEventListener("close", () => (close(), controller.close()), listeners);
      signal?.addEventListener("abort", () => fail(signal.reason), listeners);
    },
  });
}
