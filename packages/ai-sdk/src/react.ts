"use client";
// A React hook that keeps this tab attached while a component is mounted.
import { useEffect, useEffectEvent, useState } from "react";
import { RelayBrowserClient, type Options, type PageTools, type State } from "./browser/index.js";

export interface RelayBrowser {
  /** `undefined` until the component has mounted, and while `url` is. */
  browser: RelayBrowserClient | undefined;
  state: State;
  sessionId?: string;
  tabId?: string;
  /** Why the tab is not attached. */
  reason?: string;
}

/**
 * The tab attaches again only when `url`, the session, the `/local` name, the engine or the set of tools changes. The functions in
 * `options` need not be memoized: the latest ones are called.
 */
export function useRelayBrowser<Inputs>(url: string | undefined, options: Options<Inputs> = {}): RelayBrowser {
  const [current, setCurrent] = useState<RelayBrowser>({ browser: undefined, state: "detached" });
  const getOptions = useEffectEvent(() => options as Options);
  const { sessionId, token, local, tools = {} } = options;
  const identity = JSON.stringify([sessionId, token, local?.name, options.engine, Object.keys(tools)]);
  useEffect(() => {
    if (url === undefined) return;
    const browser = new RelayBrowserClient(url, forwardToLatest(getOptions));
    const stopListening = browser.on("state", (event) => setCurrent({ ...event, browser, tabId: browser.tabId }));
    // The state carries the reason for a failure.
    browser.connect().catch(() => {});
    return () => {
      stopListening();
      setCurrent({ browser: undefined, state: "detached" });
      void browser.disconnect();
    };
  }, [url, identity]);
  return current;
}

function forwardToLatest(getOptions: () => Options): Options {
  const { getTicket, onApproval, tools = {}, ...fixed } = getOptions();
  const forwarded: PageTools = {};
  for (const key of Object.keys(tools))
    forwarded[key] = new Proxy(tools[key], {
      get: (initial, member) => Reflect.get(getOptions().tools?.[key] ?? initial, member),
    });
  return {
    ...fixed,
    tools: forwarded,
    getTicket: getTicket && (() => (getOptions().getTicket ?? getTicket)()),
    onApproval: onApproval && ((request) => (getOptions().onApproval ?? onApproval)(request)),
  };
}
