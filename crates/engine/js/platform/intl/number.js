// Intl.NumberFormat.
import { resolveDigitOptions } from "./digits.js";
import {
  getEnumOption,
  joinParts,
  rejectUnsupportedOptions,
  resolveLocale,
  getLocaleRow,
  createUnsupportedError,
  withoutUndefined,
} from "./locale.js";
import { formatNumberParts } from "./number-parts.js";

/** @param {any} options */
function resolveCurrencyOptions(options) {
  if (options.currency === undefined) throw new TypeError("Currency code is required with currency style.");
  if (!/^[a-z]{3}$/i.test(options.currency)) throw new RangeError(`Invalid currency code : ${options.currency}`);
  return {
    currency: String(options.currency).toUpperCase(),
    currencyDisplay: getEnumOption(options, "currencyDisplay", ["symbol", "narrowSymbol", "code", "name"]),
    currencySign: getEnumOption(options, "currencySign", ["standard", "accounting"]),
  };
}

/** @param {any} options */
function resolveUnitOptions(options) {
  if (options.unit === undefined) throw new TypeError("Unit is required with unit style.");
  return {
    unit: String(options.unit),
    unitDisplay: getEnumOption(options, "unitDisplay", ["short", "long", "narrow"]),
  };
}

/** @param {any} options @param {boolean} compact */
function resolveGrouping(options, compact) {
  const { useGrouping } = options;
  if (useGrouping === true) return "always";
  if (useGrouping !== undefined && !useGrouping) return false;
  return getEnumOption(options, "useGrouping", [compact ? "min2" : "auto", "auto", "min2", "always"]);
}

/** The symbol or the names that go with the number. @param {string} locale @param {any} options */
function getLabels(locale, { style, currency, currencyDisplay, unit, unitDisplay }) {
  if (style === "unit") {
    const forms = getLocaleRow(`${locale}/units`)?.[unit]?.[["long", "short", "narrow"].indexOf(unitDisplay)];
    if (!forms)
      throw createUnsupportedError(`The unit ${unit} in ${locale}`, "Format the number and add the unit as text.");
    return { symbol: "", forms };
  }
  if (style !== "currency") return { symbol: "", forms: undefined };
  const data = getLocaleRow(`${locale}/currencies`);
  if (currencyDisplay === "name") {
    if (!data.name[currency]) throw createUnsupportedError(`The name of ${currency}`, 'Use currencyDisplay: "code".');
    return { symbol: "", forms: data.name[currency] };
  }
  const symbol =
    currencyDisplay === "code" ? currency : (data[currencyDisplay][currency] ?? data.symbol[currency] ?? currency);
  return { symbol, forms: undefined };
}

export class NumberFormat {
  #layout;

  /** @param {unknown} [locales] @param {any} [options] */
  constructor(locales, options = {}) {
    const { tag, data } = resolveLocale(locales);
    rejectUnsupportedOptions(options, { numberingSystem: "latn" });
    const style = getEnumOption(options, "style", ["decimal", "percent", "currency", "unit"]);
    const notation = getEnumOption(options, "notation", ["standard", "compact", "scientific", "engineering"]);
    const compact = notation === "compact";
    const currencySettings = style === "currency" ? resolveCurrencyOptions(options) : undefined;
    if (notation !== "standard" && (style === "percent" || currencySettings?.currencyDisplay === "name")) {
      throw createUnsupportedError(
        `${notation} notation with a percentage or a currency's name`,
        "Leave notation out.",
      );
    }
    const places =
      currencySettings && notation === "standard"
        ? (getLocaleRow("currencyDigits")[currencySettings.currency] ?? 2)
        : undefined;
    const resolved = {
      locale: tag,
      numberingSystem: "latn",
      style,
      ...currencySettings,
      ...(style === "unit" && resolveUnitOptions(options)),
      ...resolveDigitOptions(options, places ?? 0, places ?? (style === "percent" ? 0 : 3), compact),
      useGrouping: resolveGrouping(options, compact),
      notation,
      compactDisplay: compact ? getEnumOption(options, "compactDisplay", ["short", "long"]) : undefined,
      signDisplay: getEnumOption(options, "signDisplay", ["auto", "never", "always", "exceptZero", "negative"]),
    };
    this.#layout = { locale: data, options: resolved, ...getLabels(data, resolved) };
  }

  get format() {
    return (/** @type {unknown} */ value) => joinParts(formatNumberParts(value, this.#layout));
  }

  /** @param {unknown} value */
  formatToParts(value) {
    return formatNumberParts(value, this.#layout);
  }

  formatRange() {
    throw createUnsupportedError("formatRange", "Format each end and join them.");
  }

  resolvedOptions() {
    return withoutUndefined(this.#layout.options);
  }
}
