import { double } from "/lib/math.ts";
import settings from "/lib/settings.json";
double(settings.base)
// files: {"/lib/math.ts": "export const double = (n: number): number => n * 2;", "/lib/settings.json": "{\"base\": 21}"}
// expect: 42
