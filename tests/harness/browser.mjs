// Attaches real browsers to a relay: as the operator, or as a visitor to a site on another origin.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { waitUntil } from "./relay.mjs";

const BROWSER_TIMEOUT_MS = 90_000;

function findExecutable(variableName, names) {
  const directories = process.env.PATH.split(delimiter);
  const found =
    process.env[variableName] ??
    names.flatMap((name) => directories.map((directory) => join(directory, name))).find(existsSync);
  if (!found) throw new Error(`${names[0]} is not on PATH. Install it, or set ${variableName}.`);
  return found;
}

const getChromiumOptions = () => ({
  executablePath: findExecutable("ONEMCP_CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
  ],
});

/** All disable DNS, so that a browser's background traffic cannot leave the machine. */
const LAUNCHERS = {
  async chromium(profileDirectory) {
    const options = getChromiumOptions();
    if (profileDirectory) {
      const context = await chromium.launchPersistentContext(profileDirectory, options);
      return { process: context, context };
    }
    const process = await chromium.launch(options);
    return { process, context: await process.newContext() };
  },
  // For benchmarks: Playwright has every request and WebSocket frame copied to it, which slows them down.
  async uninstrumentedChromium(profileDirectory) {
    const { launch } = await import("puppeteer-core");
    const { executablePath, args } = getChromiumOptions();
    const userDataDir = profileDirectory || undefined;
    const process = await launch({
      executablePath,
      args: [...args, "--no-sandbox"],
      userDataDir,
      networkEnabled: false,
    });
    return { process, context: process.defaultBrowserContext() };
  },
  // Playwright cannot drive a stock Firefox ESR. Puppeteer's pages have the same `goto`, `evaluate` and `close`.
  async firefox() {
    const { launch } = await import("puppeteer-core");
    const executablePath = findExecutable("ONEMCP_FIREFOX", ["firefox-esr", "firefox"]);
    const extraPrefsFirefox = { "network.dns.disabled": true };
    const process = await launch({
      browser: "firefox",
      executablePath,
      extraPrefsFirefox,
      timeout: BROWSER_TIMEOUT_MS,
    });
    return { process, context: process.defaultBrowserContext() };
  },
};

/** The Content-Security-Policy that docs/browser.md returns. The visitors' site sends it. */
export const buildStrictCsp = (relayUrl) =>
  [
    "default-src 'none'",
    `script-src 'self' ${relayUrl} 'wasm-unsafe-eval'`,
    "worker-src blob:",
    `frame-src ${relayUrl}`,
    `connect-src ${relayUrl} ${relayUrl.replace("http", "ws")}`,
  ].join("; ");

/** The site's one script. Tests reach the module and the client through `window`. */
const buildSiteScript = (relayUrl) => `
  import * as sdk from "${relayUrl}/client.js";
  window.sdk = sdk;
  window.events = [];
  window.attach = (options, url = "${relayUrl}") => {
    window.client = new sdk.RelayBrowserClient(url, options);
    for (const type of ["state", "run", "output"]) client.on(type, (event) => events.push({ type, ...event }));
    return client.connect();
  };`;

/** One browser. Its tabs share storage and connections. */
export class Browser {
  #site;

  /** `name` is a key of `LAUNCHERS`. Call `close` when done, or pass the `Project` that should. Without `isPersistent`, Chromium keeps OPFS in memory. */
  static async launch(name = "chromium", project, { isPersistent = false } = {}) {
    const browser = Object.assign(new Browser(), await LAUNCHERS[name](isPersistent && join(project.root, "profile")));
    project?.defer(() => browser.close());
    return browser;
  }

  /** Attaches a site's page with the API token, so that it runs the operator's scripts on `engine`. */
  async openOperatorTab(relay, engine = "quickjs") {
    const page = await this.openSite(relay);
    await page.evaluate((options) => window.attach(options), { token: relay.token, engine });
    return page;
  }

  /** Opens the sign-in link, and returns the console's page once it is attached. */
  async openConsole(relay) {
    const page = await this.#open(relay.link);
    const readFinalState = () => {
      const status = document.querySelector("[data-state=attached], [data-state=unavailable], [data-state=detached]");
      return status && { state: status.dataset.state, text: status.textContent };
    };
    const { state, text } = await waitUntil(() => page.evaluate(readFinalState), "the operator's tab to attach");
    if (state !== "attached") throw new Error(text);
    return page;
  }

  async #open(url) {
    const page = await this.context.newPage();
    page.setDefaultTimeout(BROWSER_TIMEOUT_MS);
    await page.goto(url);
    return page;
  }

  /**
   * Opens the visitors' site without attaching. In the page, `sdk` is the module, `attach(options)` makes
   * `client` and connects it, and `events` collects its events. `relay` needs only a `url`.
   */
  async openSite(relay, { policy = buildStrictCsp(relay.url) } = {}) {
    this.#site ??= serveSite();
    const { port } = (await this.#site).address();
    return this.#open(`http://localhost:${port}/?${new URLSearchParams({ relay: relay.url, policy })}`);
  }

  /**
   * A visitor's tab, attached with the client's `options` (such as what `relay.createAppSession()` gives) or
   * to a session of its own. Gives `{page, sessionId, agent}`; the agent is on that session.
   */
  async openVisitorTab(relay, options = {}) {
    const page = await this.openSite(relay);
    const sessionId = await page.evaluate((attachOptions) => window.attach(attachOptions), options);
    const { state, reason } = await page.evaluate(() => window.events.findLast((event) => event.type === "state"));
    if (state !== "attached") throw new Error(reason);
    return { page, sessionId, agent: await relay.connectAgent({ session: sessionId }) };
  }

  async close() {
    await this.process.close();
    const site = await this.#site;
    site?.close();
    site?.closeAllConnections();
  }
}

async function serveSite() {
  const server = createServer((request, response) => {
    const { pathname, search, searchParams } = new URL(request.url, "http://localhost");
    if (pathname === "/site.js") {
      response.writeHead(200, { "content-type": "text/javascript" }).end(buildSiteScript(searchParams.get("relay")));
    } else {
      response.writeHead(200, {
        "content-type": "text/html",
        "content-security-policy": searchParams.get("policy") ?? "",
      });
      response.end(`<!doctype html><title>A site</title><script type="module" src="/site.js${search}"></script>`);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

/** Every file in the page's OPFS, as `{path: text}`. */
export function readOpfsFiles(page) {
  return page.evaluate(async () => {
    const files = {};
    const directories = [["", await navigator.storage.getDirectory()]];
    for (const [path, directory] of directories) {
      for await (const [name, handle] of directory.entries()) {
        if (handle.kind === "directory") directories.push([`${path}/${name}`, handle]);
        else files[`${path}/${name}`] = await (await handle.getFile()).text();
      }
    }
    return files;
  });
}

/** Ways to make a tab fail. All but `close` need Chromium. */
export const tabFailures = {
  close: (page) => page.close(),
  async crash(page) {
    const [crashed, devtools] = [page.waitForEvent("crash"), await page.context().newCDPSession(page)];
    devtools.send("Page.crash").catch(() => {}); // There is nothing left to answer.
    await crashed;
  },
  /**
   * Freezes the page as a browser does a hidden tab: workers stop and connections stay open. Returns a resume
   * function.
   */
  async freeze(page) {
    // The client would detach on this event. Without it, the relay has to notice the silence.
    await page.evaluate(() => addEventListener("freeze", (event) => event.stopPropagation(), true));
    // Playwright keeps a page focused, and so unfreezable, through a DevTools session that only its internals expose.
    const devtools = page["_connection"].toImpl(page).delegate["_mainFrameSession"]["_client"];
    await devtools.send("Emulation.setFocusEmulationEnabled", { enabled: false });
    await devtools.send("Page.setWebLifecycleState", { state: "frozen" });
    return () => devtools.send("Page.setWebLifecycleState", { state: "active" });
  },
};
