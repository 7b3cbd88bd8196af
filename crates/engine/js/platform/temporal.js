// Temporal, from `temporal-polyfill`.
import { defineGlobals } from "../host.js";
import { onLibraryLoad } from "../libraries.js";
import { Intl } from "./intl/index.js";

onLibraryLoad("temporal-polyfill", ({ Temporal, Intl: { DateTimeFormat }, toTemporalInstant }) => {
  defineGlobals({ Temporal });
  // The package's subclass also formats Temporal's objects.
  Object.assign(Intl, { DateTimeFormat });
  Object.defineProperty(Date.prototype, "toTemporalInstant", {
    value: toTemporalInstant,
    writable: true,
    configurable: true,
  });
});
