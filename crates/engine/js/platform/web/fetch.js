// Request, Response and fetch. The relay makes the request, under its network policy.
import { hostFetch } from "../../host.js";
import { defineClassTag } from "../inspect.js";
import { Body, Content, takeContent } from "./body.js";
import { AbortSignal } from "./events.js";
import { HTTP_TOKEN, Headers } from "./headers.js";
import { URL } from "./url.js";

const EMPTY_STATUSES = new Set([101, 204, 205, 304]);

/** @param {unknown} method */
function validateMethod(method) {
  const name = `${method}`;
  if (!HTTP_TOKEN.test(name)) throw new TypeError(`'${name}' is not a valid HTTP method.`);
  return /^(delete|get|head|options|post|put)$/i.test(name) ? name.toUpperCase() : name;
}

export class Request extends Body {
  /** @type {boolean} */
  #hasBody;

  /** @param {unknown} input @param {any} [options] */
  constructor(input, options) {
    const base = input instanceof Request ? input : undefined;
    const url = URL.parse(base?.url ?? input);
    if (!url)
      throw new TypeError(`Failed to parse URL from ${input}. It must be absolute, as in https://example.com/path.`);
    const method = validateMethod(options?.method ?? base?.method ?? "GET");
    const body = options?.body ?? (base && base.#hasBody ? takeContent(base, false) : null);
    if (body !== null && (method === "GET" || method === "HEAD"))
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    super(body, new Headers(options?.headers ?? base?.headers));
    this.#hasBody = body !== null;
    /** @type {string} */
    this.url = url.toString();
    /** @type {string} */
    this.method = method;
    /** @type {"follow" | "manual" | "error"} */
    this.redirect = options?.redirect ?? base?.redirect ?? "follow";
    /** @type {AbortSignal} */
    this.signal = options?.signal ?? base?.signal ?? new AbortSignal();
    if (!["follow", "manual", "error"].includes(this.redirect))
      throw new TypeError("redirect must be follow, manual or error.");
  }

  clone() {
    return new Request(this, { method: this.method, body: this.#hasBody ? takeContent(this, true) : null });
  }

  /** @param {unknown} input @param {unknown} [options] */
  static async send(input, options) {
    const request = new Request(input, options);
    const { method, url, redirect, signal } = request;
    const body = request.#hasBody ? await request.bytes() : undefined;
    signal.throwIfAborted();
    const reply = await hostFetch({ method, url, headers: [...request.headers], body, redirect }, signal);
    const content = new Content(EMPTY_STATUSES.has(reply.status) || method === "HEAD" ? null : reply.body);
    const { status, statusText, redirected } = reply;
    return Object.assign(new Response(content, { headers: reply.headers }), {
      status,
      statusText,
      redirected,
      url: reply.url,
      type: "basic",
    });
  }
}

export class Response extends Body {
  type = "default";
  url = "";
  redirected = false;

  /** @param {unknown} [body] @param {any} [options] */
  constructor(body = null, options) {
    const status = Math.trunc(options?.status ?? 200);
    if (!(status >= 200 && status <= 599))
      throw new RangeError('init["status"] must be in the range of 200 to 599, inclusive.');
    if (body !== null && EMPTY_STATUSES.has(status))
      throw new TypeError(`A response with status ${status} cannot have a body.`);
    super(body, body instanceof Content ? Headers.received(options.headers) : new Headers(options?.headers));
    this.status = status;
    this.statusText = `${options?.statusText ?? ""}`;
  }

  get ok() {
    return this.status >= 200 && this.status <= 299;
  }

  clone() {
    return Object.assign(new Response(takeContent(this, true), { headers: this.headers }), this);
  }

  /** @param {unknown} data @param {any} [options] */
  static json(data, options) {
    const headers = new Headers(options?.headers);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(JSON.stringify(data), { ...options, headers });
  }

  /** @param {unknown} url */
  static redirect(url, status = 302) {
    return new Response(null, { status, headers: { location: new URL(url) } });
  }

  static error() {
    return Object.assign(new Response(), { status: 0, type: "error" });
  }
}

/** @param {unknown} input @param {unknown} [options] */
export const fetch = (input, options) => Request.send(input, options);

defineClassTag(Request, ["method", "url", "headers", "redirect"]);
defineClassTag(Response, ["status", "statusText", "headers", "bodyUsed", "ok", "redirected", "url"]);
