// The web and Node APIs that scripts assume, as globals and built-in modules.
import { defineBuiltIn, defineGlobals } from "../host.js";
import "./local-date.js";
import "./temporal.js";
import "./web/dom.js";
import { console } from "./console.js";
import { Intl } from "./intl/index.js";
import assert from "./node/assert.js";
import { Buffer, bufferLimits, isUtf8 } from "./node/buffer.js";
import nodeCrypto from "./node/crypto.js";
import events from "./node/events.js";
import os from "./node/os.js";
import path from "./node/path.js";
import querystring from "./node/querystring.js";
import readline from "./node/readline.js";
import { consumers } from "./node/stream.js";
import { StringDecoder } from "./node/string-decoder.js";
import url from "./node/url.js";
import util from "./node/util.js";
import zlib from "./node/zlib.js";
import { Blob, File } from "./web/blob.js";
import { structuredClone } from "./web/clone.js";
import * as compression from "./web/compression.js";
import { crypto } from "./web/crypto.js";
import { TextDecoder, TextEncoder } from "./web/encoding.js";
import * as webEvents from "./web/events.js";
import * as http from "./web/fetch.js";
import { FileReader } from "./web/file-reader.js";
import { FormData } from "./web/form-data.js";
import { Headers } from "./web/headers.js";
import { defineStreamGlobals } from "./web/streams.js";
import { URL, URLSearchParams } from "./web/url.js";

defineStreamGlobals(compression);
defineGlobals({
  ...http,
  ...webEvents,
  Blob,
  Buffer,
  File,
  FileReader,
  FormData,
  Headers,
  Intl,
  TextDecoder,
  TextEncoder,
  URL,
  URLSearchParams,
  console,
  crypto,
  structuredClone,
});

const builtIns = {
  assert,
  "assert/strict": assert.strict,
  buffer: { Blob, Buffer, File, atob, btoa, constants: bufferLimits, kMaxLength: bufferLimits.MAX_LENGTH, isUtf8 },
  crypto: nodeCrypto,
  events,
  os,
  path,
  "path/posix": path,
  querystring,
  readline,
  "stream/consumers": consumers,
  string_decoder: { StringDecoder },
  url,
  util,
  zlib,
};
for (const [name, exports] of Object.entries(builtIns)) defineBuiltIn(name, exports);
