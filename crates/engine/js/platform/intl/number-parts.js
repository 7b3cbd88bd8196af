// A number as the parts of `formatToParts`. In a template, `#` is the number, `±` its sign, `¤` the
// currency symbol, and `{text}` a unit, a compact suffix or the like.
import natives from "onemcp:platform";
import { roundDecimal, shiftPoint, toDecimal } from "./digits.js";
import { getLocaleRow } from "./locale.js";

/** @import { Decimal } from "./digits.js" */
/** @import { Part } from "./locale.js" */

/**
 * @typedef {object} Layout
 * @property {string} locale
 * @property {any} options As `resolvedOptions` gives them.
 * @property {string} symbol The currency's.
 * @property {string[] | undefined} forms Templates with a unit or a currency's name: plural, then singular.
 */

const LARGEST_COMPACT = 14;

/** @param {string[]} forms @param {string} locale @param {string} decimal */
export const selectPluralForm = (forms, locale, decimal) =>
  forms[forms.length > 1 && natives.pluralCategory(locale, false, decimal) === "one" ? 1 : 0];

/** @param {string} template @param {string} textType @param {(slot: string) => Part[]} fill @returns {Part[]} */
export function expandTemplate(template, textType, fill) {
  const parts = [];
  for (const token of template.match(/[#±¤]|\{.*?\}|[^#±¤{]+/g) ?? []) {
    if (token[0] === "{") parts.push({ type: textType, value: token.slice(1, -1) });
    else if ("#±¤".includes(token)) parts.push(...fill(token));
    else parts.push({ type: "literal", value: token });
  }
  return parts;
}

/** @param {string} integerPart @param {string} fraction @param {any} data @param {unknown} useGrouping */
function getDigitParts(integerPart, fraction, data, useGrouping) {
  const minGrouping = useGrouping === "always" ? 1 : useGrouping === "min2" ? 2 : data.minGrouping;
  const parts = [];
  let end = integerPart.length;
  if (useGrouping && end >= 3 + minGrouping) {
    for (let size = 3; end > size; end -= size, size = data.groupSize) {
      parts.push({ type: "integer", value: integerPart.slice(end - size, end) }, { type: "group", value: data.group });
    }
  }
  parts.push({ type: "integer", value: integerPart.slice(0, end) });
  parts.reverse();
  if (fraction) parts.push({ type: "decimal", value: data.decimal }, { type: "fraction", value: fraction });
  return parts;
}

/** Rounds after taking out the power of ten that the notation shows apart. @param {Decimal} decimal @param {any} options @param {any[]} table */
function scaleForNotation(decimal, options, table) {
  const scaleAt = (/** @type {number} */ magnitude) => {
    const [compactPower = 0, forms, word] = table[Math.min(magnitude, LARGEST_COMPACT) - 3] ?? [];
    const { notation } = options;
    const power =
      notation === "scientific" ? magnitude : notation === "engineering" ? Math.floor(magnitude / 3) * 3 : compactPower;
    return { power, forms, word, rounded: roundDecimal(shiftPoint(decimal, -power), options) };
  };
  const first = scaleAt(decimal.point - 1);
  // Rounding can carry into the next power, as 999,999 does into 1M.
  const carried = options.notation !== "standard" && first.rounded.result.point + first.power > decimal.point;
  return carried && first.rounded.result.digits ? scaleAt(decimal.point) : first;
}

/** @param {string} signDisplay @param {boolean} negative @param {boolean} zero */
function getSignType(signDisplay, negative, zero) {
  if (signDisplay === "never" || (zero && (signDisplay === "exceptZero" || signDisplay === "negative")))
    return undefined;
  if (negative) return "minusSign";
  return signDisplay === "always" || signDisplay === "exceptZero" ? "plusSign" : undefined;
}

/** @param {unknown} value @param {Layout} layout @returns {Part[]} */
export function formatNumberParts(value, { locale, options, symbol, forms }) {
  const data = getLocaleRow(`${locale}/numbers`);
  const decimal = toDecimal(value);
  let template = symbol ? data.currency : options.style === "percent" ? data.percent : "±#";
  let textType = "percentSign";
  let body, sign;
  if (decimal) {
    const table = options.notation === "compact" ? data[symbol ? "shortCurrency" : options.compactDisplay] : [];
    const {
      power,
      forms: compact,
      word,
      rounded,
    } = scaleForNotation(shiftPoint(decimal, options.style === "percent" ? 2 : 0), options, table);
    const plain = rounded.fraction ? `${rounded.integerPart}.${rounded.fraction}` : rounded.integerPart;
    body = getDigitParts(rounded.integerPart, rounded.fraction, data, options.useGrouping);
    sign = getSignType(options.signDisplay, decimal.negative, !rounded.result.digits);
    if (options.notation === "scientific" || options.notation === "engineering") {
      body.push({ type: "exponentSeparator", value: data.exponent });
      if (power < 0) body.push({ type: "exponentMinusSign", value: data.minus });
      body.push({ type: "exponentInteger", value: String(Math.abs(power)) });
    } else if (power) {
      template = word && plain === "1" && !decimal.negative ? `±${word}` : selectPluralForm(compact, locale, plain);
      textType = "compact";
    }
    if (forms) {
      if (textType === "compact")
        body = expandTemplate(
          template.replace("±", ""),
          textType,
          (
            (digits) => () =>
              digits
          )(body),
        );
      template = power ? forms[0] : selectPluralForm(forms, locale, plain);
    }
  } else {
    const number = Number(value);
    body = [Number.isNaN(number) ? { type: "nan", value: "NaN" } : { type: "infinity", value: "∞" }];
    sign = getSignType(options.signDisplay, number < 0, Number.isNaN(number));
    template = forms?.[0] ?? template;
  }
  if (forms) textType = options.style;
  if (symbol && sign === "minusSign" && options.currencySign === "accounting" && textType !== "compact")
    template = data.accounting;
  if (!sign) template = template.replace("±", "");
  // A symbol that ends in a letter is kept apart from the digits.
  if (symbol && decimal && !/\p{S}$/u.test(symbol)) template = template.replace("¤#", "¤\u00a0#");
  return expandTemplate(template, textType, (slot) => {
    if (slot === "#") return body;
    return [
      slot === "¤"
        ? { type: "currency", value: symbol }
        : { type: String(sign), value: sign === "plusSign" ? "+" : data.minus },
    ];
  });
}
