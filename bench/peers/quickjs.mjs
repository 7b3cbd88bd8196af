// quickjs-emscripten: one wasm instance, and a new runtime in it for each run.
import { RELEASE_SYNC, newQuickJSWASMModule, newVariant } from "quickjs-emscripten";
import { bareScript } from "./bare.mjs";

export async function start({ texts }) {
  // It aborts on the 5 MB result if its memory has to grow.
  const wasmMemory = new WebAssembly.Memory({ initial: 4096, maximum: 32768 });
  const engine = await newQuickJSWASMModule(newVariant(RELEASE_SYNC, { wasmMemory }));
  return async (source) => {
    using context = engine.newContext();
    using call = context.newFunction("call", (name, input) => {
      const deferred = context.newPromise();
      texts[context.getString(name)](JSON.parse(context.getString(input))).then((text) => {
        context.newString(text).consume(deferred.resolve);
        context.runtime.executePendingJobs();
      });
      return deferred.handle;
    });
    context.setProp(context.global, "call", call);
    using promise = context.unwrapResult(context.evalCode(bareScript(source, "call")));
    const settled = context.resolvePromise(promise);
    context.runtime.executePendingJobs();
    using result = context.unwrapResult(await settled);
    return JSON.parse(context.getString(result));
  };
}
