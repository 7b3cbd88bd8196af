// Converts each browser's stack frames to those of QuickJS, which the relay maps to the source.
import { browser } from "./browser.js";

const V8_FRAME = /^ {4}at (?:async )?(?:(.*?) \()?(\S+):(\d+):(\d+)\)?$/;
/** SpiderMonkey and JavaScriptCore. */
const AT_SIGN_FRAME = /^(?:\w+\*)?([^@\s]*)@(\S+):(\d+):(\d+)$/;
const POSITION = /\((\S+):(\d+):(\d+)\)$/gm;

/** The program's sources, by their names in frames. @type {Map<string, string>} */
const sources = new Map();

/** Returns the comment that names `source` in frames. @param {string} file @param {string} source */
export function registerSource(file, source) {
  const name = encodeURI(file).replaceAll("'", "%27");
  sources.set(name, source);
  return `\n//# sourceURL=${name}`;
}

/** A frame without a position, such as that of a built-in function, is dropped. @param {string} stack */
export function normalizeFrames(stack) {
  return stack
    .split("\n")
    .map((text) => {
      const [, name, file, line, column] = V8_FRAME.exec(text) ?? AT_SIGN_FRAME.exec(text) ?? [];
      const isAnonymous = !name || name === "eval" || name.endsWith("<");
      return file && !file.startsWith("blob:")
        ? `    at ${isAnonymous ? "<anonymous>" : name} (${file}:${line}:${column})`
        : "";
    })
    .join("\n");
}

/** Browsers count a column in UTF-16 code units, and the relay counts it in bytes. @param {string} frames */
export const convertColumns = (frames) =>
  frames.replace(POSITION, (position, file, line, column) => {
    const prefix = sources
      .get(file)
      ?.split("\n")
      [line - 1]?.slice(0, column - 1);
    return prefix === undefined
      ? position
      : `(${decodeURI(file)}:${line}:${new browser.TextEncoder().encode(prefix).length + 1})`;
  });
