/** The functions of `src/platform`, or of `native/platform.js` on a browser's own engine. */
declare module "onemcp:platform" {
  type Bytes = Uint8Array<ArrayBuffer>;
  const natives: {
    encodeUtf8(text: string): Bytes;
    decodeUtf8(bytes: Uint8Array, strict: false): string;
    decodeUtf8(bytes: Uint8Array, strict: boolean): string | undefined;
    getEncodingName(label: string): string | undefined;
    /** The function returns `undefined` for an invalid chunk, if `isFatal` is set. */
    createDecoder(
      name: string,
      isFatal: boolean,
      keepsBom: boolean,
    ): (chunk: Uint8Array, isLast: boolean) => string | undefined;
    /** Without a `level` it decompresses. After a step that `isFull`, there may be more output for the same input. */
    createDeflateCodec(
      format: string,
      level: number | undefined,
    ): (input: Uint8Array, flush: string) => { output: Bytes; readLength: number; isEnded: boolean; isFull: boolean };
    crc32(data: Uint8Array, value: number): number;
    /** The function takes the next piece of text, and returns the records that it completes. */
    createCsvParser(delimiter: number): (text: string) => string[][];
    parseUrl(input: string, base: string | undefined): string[] | undefined;
    changeUrl(href: string, component: string, value: string): string[] | undefined;
    digest(algorithm: string, data: Uint8Array, key: Uint8Array | undefined): Bytes | undefined;
    localeRow(key: string): string | undefined;
    collator(locale: string, resolved: object): (left: string, right: string) => number;
    pluralCategory(locale: string, ordinal: boolean, decimal: string): string;
    zoneName(name: string): string | undefined;
    zoneOffset(name: string, seconds: number): number;
    promiseState(promise: Promise<unknown>): {
      state: "pending" | "fulfilled" | "rejected" | "unknown";
      value: unknown;
    };
    proxyTarget(value: unknown): object | undefined;
  };
  export default natives;
}
