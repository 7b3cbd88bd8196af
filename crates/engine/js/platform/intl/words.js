// Intl.Collator, PluralRules, RelativeTimeFormat and ListFormat.
import natives from "onemcp:platform";
import { resolveDigitOptions, roundDecimal, toDecimal } from "./digits.js";
import {
  getEnumOption,
  joinParts,
  rejectUnsupportedOptions,
  resolveLocale,
  getLocaleRow,
  withoutUndefined,
} from "./locale.js";
import { expandTemplate, selectPluralForm } from "./number-parts.js";
import { NumberFormat } from "./number.js";

const WIDTHS = ["long", "short", "narrow"];

/** @param {unknown} value @param {import("./digits.js").DigitOptions} options */
function toRoundedString(value, options) {
  const decimal = toDecimal(Number(value));
  if (!decimal) return undefined;
  const { integerPart, fraction } = roundDecimal(decimal, options);
  return fraction ? `${integerPart}.${fraction}` : integerPart;
}

export class Collator {
  #options;
  #compare;

  /** @param {unknown} [locales] @param {any} [options] */
  constructor(locales, options = {}) {
    const { tag, data } = resolveLocale(locales);
    rejectUnsupportedOptions(options, { collation: data === "zh-CN" ? "pinyin" : "default" });
    // These languages have rules of their own for searching, which ICU4X leaves out.
    if (/^(de|ja|ko|zh)/.test(data)) rejectUnsupportedOptions(options, { usage: "sort" });
    this.#options = {
      locale: tag,
      usage: getEnumOption(options, "usage", ["sort", "search"]),
      sensitivity: getEnumOption(options, "sensitivity", ["variant", "base", "accent", "case"]),
      ignorePunctuation: Boolean(options.ignorePunctuation),
      collation: "default",
      numeric: Boolean(options.numeric),
      caseFirst: getEnumOption(options, "caseFirst", ["false", "upper", "lower"]),
    };
    const compare = natives.collator(data, this.#options);
    this.#compare = (/** @type {unknown} */ left, /** @type {unknown} */ right) => compare(`${left}`, `${right}`);
  }

  get compare() {
    return this.#compare;
  }

  resolvedOptions() {
    return { ...this.#options };
  }
}

export class PluralRules {
  #locale;
  #type;
  #digits;

  /** @param {unknown} [locales] @param {any} [options] */
  constructor(locales, options = {}) {
    this.#locale = resolveLocale(locales);
    this.#type = getEnumOption(options, "type", ["cardinal", "ordinal"]);
    this.#digits = resolveDigitOptions(options, 0, 3, false);
  }

  /** @param {unknown} value */
  select(value) {
    const rounded = toRoundedString(value, this.#digits);
    return rounded ? natives.pluralCategory(this.#locale.data, this.#type === "ordinal", rounded) : "other";
  }

  resolvedOptions() {
    return withoutUndefined({ locale: this.#locale.tag, type: this.#type, ...this.#digits });
  }
}

export class RelativeTimeFormat {
  #locale;
  #options;
  #numbers;

  /** @param {unknown} [locales] @param {any} [options] */
  constructor(locales, options = {}) {
    this.#locale = resolveLocale(locales);
    this.#options = {
      style: getEnumOption(options, "style", WIDTHS),
      numeric: getEnumOption(options, "numeric", ["always", "auto"]),
    };
    this.#numbers = new NumberFormat(locales, { numberingSystem: options.numberingSystem });
  }

  /** @param {unknown} value @param {string} units */
  formatToParts(value, units) {
    const number = Number(value);
    const rounded = toRoundedString(number, resolveDigitOptions({}, 0, 3, false));
    if (!rounded) throw new RangeError(`Invalid value for RelativeTimeFormat: ${value}`);
    const unit = String(units).replace(/s$/, "");
    const { relative } = getLocaleRow(`${this.#locale.data}/words`);
    if (!Object.hasOwn(relative, unit)) throw new RangeError(`Invalid unit argument for format() '${units}'`);
    const [past, future, phrases] = relative[unit][WIDTHS.indexOf(this.#options.style)];
    if (this.#options.numeric === "auto" && phrases[number])
      return [{ type: "literal", value: String(phrases[number]) }];
    const template = selectPluralForm(number < 0 || Object.is(number, -0) ? past : future, this.#locale.data, rounded);
    return expandTemplate(template, "literal", () =>
      this.#numbers.formatToParts(Math.abs(number)).map((part) => ({ ...part, unit })),
    );
  }

  /** @param {unknown} value @param {string} unit */
  format(value, unit) {
    return joinParts(this.formatToParts(value, unit));
  }

  resolvedOptions() {
    return { locale: this.#locale.tag, ...this.#options, numberingSystem: "latn" };
  }
}

/** Spanish changes "y" and "o" before a word that starts with the same sound. @param {string} separator @param {string} next */
function adjustSpanishConjunction(separator, next) {
  if (separator === " y " && /^(i|hi(?![ae]))/i.test(next)) return " e ";
  return separator === " o " && /^(h?o|8|11( |$))/i.test(next) ? " u " : separator;
}

export class ListFormat {
  #locale;
  #options;

  /** @param {unknown} [locales] @param {any} [options] */
  constructor(locales, options = {}) {
    this.#locale = resolveLocale(locales);
    this.#options = {
      type: getEnumOption(options, "type", ["conjunction", "disjunction", "unit"]),
      style: getEnumOption(options, "style", WIDTHS),
    };
  }

  /** @param {Iterable<unknown>} list */
  formatToParts(list = []) {
    const { data } = this.#locale;
    const [pair, start, middle, end] = getLocaleRow(`${data}/words`).list[this.#options.type][
      WIDTHS.indexOf(this.#options.style)
    ];
    return [...list].flatMap((value, index, { length }) => {
      if (typeof value !== "string") throw new TypeError(`Iterable yielded ${value} which is not a string`);
      const element = { type: "element", value };
      const separator = length === 2 ? pair : index === 1 ? start : index === length - 1 ? end : middle;
      if (index === 0 || !separator) return [element];
      return [
        { type: "literal", value: data.startsWith("es") ? adjustSpanishConjunction(separator, value) : separator },
        element,
      ];
    });
  }

  /** @param {Iterable<unknown>} list */
  format(list) {
    return joinParts(this.formatToParts(list));
  }

  resolvedOptions() {
    return { locale: this.#locale.tag, ...this.#options };
  }
}
