// The module `onemcp:engine` on a browser's own engine.
import { parse, stringify } from "./json.js";
import { convertColumns, normalizeFrames } from "./stack-frames.js";
import { copyBytes, emitEffect, emitEncodedFileRequest, emitRequest, finishRun, print } from "./supervisor.js";

/** @param {import("onemcp:engine").FileRequest} request */
function toFileRequest(request) {
  const { path } = request;
  switch (request.op) {
    case "read":
      return { read: { ...request, offset: request.position } };
    case "overwrite":
    case "append":
    case "create":
      return { write: { path, data: copyBytes(request.data), mode: request.op } };
    case "rename":
      return { rename: { from: path, to: request.to } };
    case "files":
    case "content":
      return { search: { ...request, kind: request.op } };
    default:
      return { [{ readdir: "readDir", mkdir: "makeDir", stat: "stat", remove: "remove" }[request.op]]: request };
  }
}

/** @param {object} call */
const emitCall = (call) => emitRequest({ Call: call });

/** @type {typeof import("onemcp:engine").default} */
const natives = {
  timer: (ms) => emitRequest({ Timer: { ms: Math.trunc(ms) } }),
  tool: (server, tool, json, raw) => emitCall({ tool: { server, tool, arguments: json, raw } }),
  searchTools: (query, maxResults) => emitCall({ searchTools: { query: `${query}`, maxResults } }),
  fetch: ({ method, url, headers, body, redirect }) =>
    emitCall({
      fetch: {
        method,
        url,
        headers,
        body: body && copyBytes(body),
        redirect: /^(manual|error)$/.test(redirect) ? redirect : "follow",
      },
    }),
  file: (request) => emitRequest({ File: toFileRequest(request) }),
  encodedFile: emitEncodedFileRequest,
  exportFile: (name, data) => emitCall({ export: { name, data: copyBytes(data) } }),
  cancel: (id) => emitEffect({ Cancel: { id } }),
  returned: (text, blocks) => finishRun({ returned: { text, blocks } }),
  threw: (message, stack) => finishRun({ threw: { message, stack: convertColumns(stack) } }),
  exit(code) {
    finishRun({ exited: { code } });
    throw new Error("process.exit");
  },
  exhausted() {
    throw new RangeError("Invalid string length");
  },
  print,
  random: wasm_bindgen.drawNumber,
  randomBytes: wasm_bindgen.drawBytes,
  normalizeFrames,
  parse,
  stringify,
};

export default natives;
