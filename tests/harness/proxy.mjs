// Proxies between a browser and a relay, which inject the faults of a network.
import { once } from "node:events";
import { createServer, request as sendRequest } from "node:http";
import { connect, createServer as createSocketServer } from "node:net";

const ignoreError = () => {};

async function listen(t, server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return `http://127.0.0.1:${server.address().port}`;
}

function pipeResponse(_, upstream, response) {
  response.writeHead(upstream.statusCode, upstream.headers).flushHeaders();
  upstream.on("error", ignoreError).pipe(response);
}

/**
 * Starts an HTTP proxy. `forwardResponse(path, upstream, response)` sends each response on. Returns its `url`, the
 * `paths` that were requested, and its open `webSockets`.
 */
export async function startProxy(t, relay, { forwardResponse = pipeResponse, blocksWebSockets = false } = {}) {
  const [target, paths, webSockets] = [{ host: "127.0.0.1", port: relay.port }, [], []];
  const proxy = createServer((request, response) => {
    const { url: path, method, headers } = request;
    paths.push(path);
    const forwarded = sendRequest({ ...target, path, method, headers }, (upstream) =>
      forwardResponse(path, upstream, response),
    );
    response.on("close", () => forwarded.destroy());
    request.pipe(forwarded.on("error", () => response.destroy()));
  });
  proxy.on("upgrade", ({ url, headers }, socket) => {
    if (blocksWebSockets) return socket.destroy();
    const upstream = connect(target).on("error", () => socket.destroy());
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${url} HTTP/1.1\r\n${lines.join("")}\r\n`);
    socket
      .on("error", ignoreError)
      .on("close", () => upstream.destroy())
      .pipe(upstream)
      .pipe(socket);
    webSockets.push(socket);
  });
  return { url: await listen(t, proxy), paths, webSockets };
}

/** Starts a TCP proxy that delays each direction by `delayMs`. Returns its `url`, and the `byteCount` so far. */
export async function startSlowLink(t, relay, delayMs) {
  const link = { byteCount: 0 };
  const proxy = createSocketServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: "127.0.0.1", port: relay.port, noDelay: true });
    for (const [source, sink] of [
      [client, upstream],
      [upstream, client],
    ]) {
      source.on("data", (data) => ((link.byteCount += data.length), setTimeout(() => sink.write(data), delayMs)));
      source.on("error", ignoreError).on("close", () => setTimeout(() => sink.end(), delayMs));
    }
  });
  return Object.assign(link, { url: await listen(t, proxy) });
}
