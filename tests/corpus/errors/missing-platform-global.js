return WebAssembly.validate(new Uint8Array());
// rejected before running
// fails: WebAssembly is not available in the sandbox
// lacks: server
