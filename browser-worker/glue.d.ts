/** What wasm-bindgen generates. */
declare const wasm_bindgen: Record<string, (...args: unknown[]) => void>;
