import type { Stats } from "node:fs";
import { type ParsedPath, parse } from "node:path";
declare const unused: Stats;
const parsed: ParsedPath = parse("/a/b.txt");
parsed.name
// expect: b
