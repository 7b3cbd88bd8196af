// node:path, for the session's POSIX paths.
import { process } from "../../process.js";
import { withErrorCode } from "../bytes.js";

/** @param {unknown} path */
function validatePath(path) {
  if (typeof path === "string") return path;
  throw withErrorCode(
    new TypeError(`The "path" argument must be of type string. Received ${path === null ? "null" : typeof path}`),
    "ERR_INVALID_ARG_TYPE",
  );
}

/** @param {string} path */
const isAbsolute = (path) => validatePath(path).startsWith("/");

/** A path's names, with `.` and `..` worked out. @param {string} path */
function getSegments(path) {
  /** @type {string[]} */
  const names = [];
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue;
    if (name === ".." && names.length > 0 && names.at(-1) !== "..") names.pop();
    else if (name !== ".." || !isAbsolute(path)) names.push(name);
  }
  return names;
}

/** @param {string} path */
function normalize(path) {
  const normalized = (isAbsolute(path) ? "/" : "") + getSegments(path).join("/") || ".";
  return path.endsWith("/") && normalized !== "/" ? `${normalized}/` : normalized;
}

/** @param {string[]} paths */
function resolve(...paths) {
  const start = paths.findLastIndex(isAbsolute);
  return `/${getSegments((start < 0 ? [process.cwd(), ...paths] : paths.slice(start)).join("/")).join("/")}`;
}

/** @param {string} from @param {string} to */
function relative(from, to) {
  const [source, target] = [from, to].map((path) => getSegments(resolve(path)));
  let shared = 0;
  while (shared < source.length && source[shared] === target[shared]) shared++;
  return [...source.slice(shared).fill(".."), ...target.slice(shared)].join("/");
}

/** @param {string} path */
function parse(path) {
  const root = isAbsolute(path) ? "/" : "";
  const trimmed = path.replace(/\/+$/, "");
  const slash = trimmed.lastIndexOf("/");
  const base = trimmed.slice(slash + 1);
  const dot = base.lastIndexOf(".");
  const ext = dot > 0 && base !== ".." ? base.slice(dot) : "";
  return {
    root,
    dir: slash > 0 ? trimmed.slice(0, slash) : root,
    base,
    ext,
    name: base.slice(0, base.length - ext.length),
  };
}

const path = {
  sep: "/",
  delimiter: ":",
  isAbsolute,
  normalize,
  resolve,
  relative,
  parse,
  join: (/** @type {string[]} */ ...paths) => normalize(paths.filter(validatePath).join("/")),
  dirname: (/** @type {string} */ filePath) => parse(filePath).dir || ".",
  extname: (/** @type {string} */ filePath) => parse(filePath).ext,
  /** @param {string} filePath @param {string} [suffix] */
  basename(filePath, suffix) {
    const { base } = parse(filePath);
    return suffix && base.endsWith(suffix) && (base !== suffix || filePath === suffix)
      ? base.slice(0, -suffix.length)
      : base;
  },
  /** @param {Partial<ReturnType<typeof parse>>} parts */
  format({ root = "", dir, base, name = "", ext = "" }) {
    const file = base || name + (ext && !ext.startsWith(".") ? "." : "") + ext;
    return dir && dir !== root ? `${dir}/${file}` : root + file;
  },
};

export default Object.assign(path, { posix: path });
