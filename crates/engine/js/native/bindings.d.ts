/** The exports of `crates/native-engine`. */
declare const wasm_bindgen: {
  seedRandom(seed: Uint8Array, isForLayers: boolean): void;
  drawNumber(): number;
  drawBytes(length: number): Uint8Array<ArrayBuffer>;
  computeDigest(algorithm: string, data: Uint8Array, key?: Uint8Array): Uint8Array<ArrayBuffer> | undefined;
  updateCrc32(data: Uint8Array, value: number): number;
  DeflateCodec: new (
    format: string,
    level?: number,
  ) => {
    step(input: Uint8Array, flush: string): Uint8Array<ArrayBuffer>;
    readLength: number;
    isEnded: boolean;
    isFull: boolean;
  };
};
