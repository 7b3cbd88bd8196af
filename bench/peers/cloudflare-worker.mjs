// Runs the request's body in a dynamic worker.
import { DynamicWorkerExecutor } from "@cloudflare/codemode";

export default {
  async fetch(request, { LOADER, UPSTREAM }) {
    const call = async (name, input) =>
      (await UPSTREAM.fetch(`http://upstream/${name}`, { method: "POST", body: JSON.stringify(input) })).json();
    const fns = Object.fromEntries(["add", "wait", "rows"].map((name) => [name, (input) => call(name, input)]));
    const { result, error } = await new DynamicWorkerExecutor({ loader: LOADER }).execute(await request.text(), [
      { name: "up", fns },
    ]);
    return Response.json(error ?? result);
  },
};
