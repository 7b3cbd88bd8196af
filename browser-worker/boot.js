// Follows the wasm-bindgen glue in worker.js. A worker's first message holds the compiled module, the
// name of the export that starts its role, and that export's arguments.
addEventListener(
  "message",
  ({ data: [module, role, ...rest] }) => {
    wasm_bindgen.initSync({ module });
    wasm_bindgen[role](module, ...rest);
  },
  { once: true },
);
