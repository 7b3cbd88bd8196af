// Remembers which of the app's requests each run belongs to, so that its tool calls get that request's options.
import { randomUUID } from "node:crypto";
import type { CallContext, RequestOptions } from "./app-tools.js";

/** The oldest scope of a run in the background is dropped beyond this many, and that run's calls then fail. */
const MAX_BACKGROUND_SCOPES = 1000;

export interface RequestScope {
  options: RequestOptions;
  /** What the AI SDK passed to the call of `run_js`. */
  context?: CallContext;
}

export class RequestScopes {
  readonly clientId = randomUUID();
  readonly #defaults: RequestOptions;
  readonly #active = new Map<string, RequestScope>();
  readonly #background = new Map<string, RequestScope>();
  #lastId = 0;

  constructor(defaults: RequestOptions) {
    this.#defaults = defaults;
  }

  /** Returns the scope of a request's ID. An MCP client that shares the session has no ID, and gets the defaults. */
  find(id: string | undefined): RequestScope | undefined {
    return id === undefined ? { options: this.#defaults } : (this.#active.get(id) ?? this.#background.get(id));
  }

  /** Calls `send` with the query that binds a run to `scope`. The scope is kept if `isUnfinished` says so. */
  async use<Result>(
    scope: RequestScope,
    send: (query: string) => Promise<Result>,
    isUnfinished?: (result: Result) => boolean,
  ): Promise<Result> {
    const overrides = Object.entries(scope.options).filter(([, value]) => value !== undefined);
    const [request, options] = [String(++this.#lastId), { ...this.#defaults, ...Object.fromEntries(overrides) }];
    const query = new URLSearchParams({ client: this.clientId, request, ...(options.tab && { tab: options.tab }) });
    const resolved = { ...scope, options };
    this.#active.set(request, resolved);
    try {
      const result = await send(String(query));
      if (isUnfinished?.(result)) this.#background.set(request, resolved);
      if (this.#background.size > MAX_BACKGROUND_SCOPES)
        this.#background.delete(this.#background.keys().next().value as string);
      return result;
    } finally {
      this.#active.delete(request);
    }
  }
}
