// isolated-vm: a new V8 isolate for each run.
import ivm from "isolated-vm";
import { bareScript } from "./bare.mjs";

const CALL = "(...args) => host.apply(undefined, args, { result: { promise: true } })";

export function start({ texts }) {
  return async (source) => {
    const isolate = new ivm.Isolate({ memoryLimit: 256 });
    try {
      const context = isolate.createContextSync();
      context.global.setSync("host", new ivm.Reference((name, input) => texts[name](JSON.parse(input))));
      return JSON.parse(await context.eval(bareScript(source, CALL), { promise: true }));
    } finally {
      isolate.dispose();
    }
  };
}
