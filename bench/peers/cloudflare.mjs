// Cloudflare's codemode in workerd, under Miniflare. A worker cannot hold a stdio pipe, so its tools
// call back to this process through a service binding.
import { build } from "esbuild";
import { Miniflare, convertV4MiniflareOptions } from "miniflare";

export async function start({ texts, defer }) {
  const entryPoints = [`${import.meta.dirname}/cloudflare-worker.mjs`];
  const { outputFiles } = await build({
    entryPoints,
    bundle: true,
    write: false,
    format: "esm",
    external: ["cloudflare:*", "node:*"],
  });
  const options = {
    modules: true,
    script: outputFiles[0].text,
    compatibilityDate: "2026-06-01",
    compatibilityFlags: ["nodejs_compat"],
    workerLoaders: { LOADER: {} },
    serviceBindings: {
      UPSTREAM: async (request) => new Response(await texts[request.url.split("/").at(-1)](await request.json())),
    },
    // Otherwise it downloads the `cf` object.
    cf: false,
    telemetry: { enabled: false },
  };
  const miniflare = new Miniflare(convertV4MiniflareOptions(options));
  defer(() => miniflare.dispose());
  const url = await miniflare.ready;
  return async (source) => (await fetch(url, { method: "POST", body: `async () => { ${source} }` })).json();
}
