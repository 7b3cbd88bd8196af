// The sandboxed frame in which the browser's own engine runs scripts.
import { fetchBytes } from "./http.js";

/** A frame that a policy has blocked fires `load` too. A working one posts its message within this long after that. */
const MESSAGE_TIMEOUT_MS = 2000;

export interface NativeFrame {
  element: HTMLIFrameElement;
  /** For the supervisor. */
  port: MessagePort;
}

/** Returns `undefined` if the frame does not load, as under a Content-Security-Policy without `frame-src`. */
export async function openNativeFrame(relayUrl: string): Promise<NativeFrame | undefined> {
  const element = Object.assign(document.createElement("iframe"), { src: `${relayUrl}/native.html`, hidden: true });
  element.sandbox.add("allow-scripts");
  const listeners = new AbortController();
  const loaded = new Promise((resolve, reject) => {
    addEventListener("message", ({ source }) => source === element.contentWindow && resolve(source), listeners);
    addEventListener(
      "securitypolicyviolation",
      ({ effectiveDirective }) => effectiveDirective === "frame-src" && reject(),
      listeners,
    );
    element.addEventListener("load", () => setTimeout(reject, MESSAGE_TIMEOUT_MS), listeners);
  });
  // A framework may replace the body's children.
  document.documentElement.append(element);
  try {
    const downloads = ["native.js", "native.wasm", "native-locales.tsv"].map((name) =>
      fetchBytes(`${relayUrl}/${name}`),
    );
    const [, script, wasm, locales] = await Promise.all([loaded, ...downloads]);
    const { port1, port2 } = new MessageChannel();
    // Its origin is opaque, so it cannot be named.
    element.contentWindow?.postMessage({ script, wasm, locales }, "*", [port2]);
    return { element, port: port1 };
  } catch {
    element.remove();
    return undefined;
  } finally {
    listeners.abort();
  }
}
