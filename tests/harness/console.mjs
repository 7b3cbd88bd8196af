// Drives the console in Chromium. `page.end()` fails on a console error, a request to another host or injected HTML.
import assert from "node:assert/strict";
import { after } from "node:test";
import { Browser } from "./browser.mjs";
import { startSlowLink } from "./proxy.mjs";
import { Project, TOKEN, createProject } from "./relay.mjs";

const ONE_WAY_DELAY_MS = 75;
const shared = new Project();
const browser = await Browser.launch("chromium", shared);
after(() => shared.close());

export async function openConsole(url) {
  const page = await browser.context.newPage();
  page.setDefaultTimeout(60_000);
  const errors = [];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on(
    "request",
    (request) => /^(blob:|data:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || errors.push(request.url()),
  );
  await page.goto(url);
  return Object.assign(page, {
    errors,
    openView: (name) => page.getByRole("navigation").getByRole("link", { name }).click(),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
    waitForText: (text) => page.locator("main:visible").getByText(text).first().waitFor(),
    async end(expectedErrors = /^$/) {
      assert.deepEqual(
        [
          errors.filter((error) => !expectedErrors.test(error)),
          await page.evaluate(() => window.pwned),
          await page.locator('img[src="x"], b').count(),
        ],
        [[], undefined, 0],
      );
      await page.close();
    },
  });
}

export async function startConsole(t, config) {
  const project = createProject(t, config);
  const relay = await project.serve();
  const page = await openConsole(relay.link);
  await page.locator("[data-state=attached]").waitFor();
  return { project, relay, page, agent: await relay.connectAgent() };
}

/** Starts one relay, and opens its console over a link whose round trip takes 150 ms. */
export async function startSlowConsole(t, config, prepare = () => {}) {
  const project = createProject(t, config);
  prepare(project);
  const relay = await project.serveSingleRelay();
  const { url } = await startSlowLink(t, relay, ONE_WAY_DELAY_MS);
  const page = await openConsole(`${url}/console#token=${TOKEN}`);
  t.after(() => page.close());
  await page.locator("[data-state=attached]").waitFor();
  const startAgain = (env) => project.serveSingleRelay({ port: relay.port, env });
  return { project, relay, page, url, startAgain, agent: await relay.connectAgent() };
}

/** Matches what a browser logs for a request that fails. */
export const FAILED_REQUEST = /Failed to load resource|WebSocket/;
