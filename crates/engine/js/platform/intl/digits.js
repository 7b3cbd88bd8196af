// Decimal rounding, done on a number's shortest digits as ICU does it: 1.005 rounds to 1.01.
import { getEnumOption, getIntegerOption, rejectUnsupportedOptions } from "./locale.js";

/** @typedef {{ negative: boolean, digits: string, point: number }} Decimal The value is 0.digits × 10^point; zero has no digits. */
/** @typedef {ReturnType<typeof resolveDigitOptions>} DigitOptions */

const MODES = ["halfExpand", "ceil", "floor", "expand", "trunc", "halfCeil", "halfFloor", "halfTrunc", "halfEven"];
const DECIMAL = /^([+-]?)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i;

/** @param {boolean} negative @param {string} digits @param {number} point @returns {Decimal} */
function trimZeros(negative, digits, point) {
  let [start, end] = [0, digits.length];
  while (digits[start] === "0") start++;
  while (end > start && digits[end - 1] === "0") end--;
  return { negative, digits: digits.slice(start, end), point: start === end ? 1 : point - start };
}

/** The exact value of a finite number, BigInt or numeric string. @param {any} value @returns {Decimal | undefined} */
export function toDecimal(value) {
  const number = Number(value);
  if (typeof value !== "bigint" && !Number.isFinite(number)) return undefined;
  const exact = typeof value === "bigint" || (typeof value === "string" && number !== 0 && DECIMAL.test(value));
  const [, , integerPart, fraction, exponent = 0] = DECIMAL.exec(String(exact ? value : number)) ?? [];
  return trimZeros(number < 0 || Object.is(number, -0), integerPart + fraction, integerPart.length + Number(exponent));
}

/** @param {Decimal} decimal @param {number} places */
export const shiftPoint = (decimal, places) =>
  decimal.digits ? { ...decimal, point: decimal.point + places } : decimal;

/** @param {Decimal} decimal @param {number} keptDigits How many leading digits stay. @param {string} mode */
function roundsAwayFromZero({ negative, digits }, keptDigits, mode) {
  if (mode.startsWith("half")) {
    const rest = keptDigits < 0 ? "0" : digits.slice(keptDigits);
    if (rest !== "5") return rest > "5";
  }
  const direction = mode.replace("half", "").toLowerCase();
  if (direction === "even") return Number(digits[keptDigits - 1] ?? 0) % 2 === 1;
  return direction === "expand" || direction === (negative ? "floor" : "ceil");
}

/** @param {Decimal} decimal @param {number} keptDigits @param {string} mode */
function roundToDigits(decimal, keptDigits, mode) {
  const { negative, digits, point } = decimal;
  if (!digits || keptDigits >= digits.length) return decimal;
  const head = keptDigits > 0 ? digits.slice(0, keptDigits) : "0";
  const next = roundsAwayFromZero(decimal, keptDigits, mode) ? String(BigInt(head) + 1n) : head;
  return trimZeros(negative, next, point - keptDigits + next.length);
}

/** Rounds, and returns the digits on each side of the point. @param {Decimal} decimal @param {DigitOptions} options */
export function roundDecimal(decimal, options) {
  const { maximumSignificantDigits: significant, maximumFractionDigits: places, roundingPriority } = options;
  const byPlaces = decimal.point + (places ?? 0);
  const bySignificance =
    significant !== undefined &&
    (places === undefined || significant >= byPlaces === (roundingPriority === "morePrecision"));
  const result = roundToDigits(decimal, bySignificance ? significant : byPlaces, options.roundingMode);
  const { digits, point } = result;
  const integerPart = point > 0 ? digits.slice(0, point).padEnd(point, "0") : "0";
  let fraction = point > 0 ? digits.slice(point) : "0".repeat(-point) + digits;
  if (fraction || options.trailingZeroDisplay === "auto") {
    const minFractionDigits = bySignificance
      ? (options.minimumSignificantDigits ?? 1) - point
      : (options.minimumFractionDigits ?? 0);
    fraction = fraction.padEnd(minFractionDigits, "0");
  }
  return { result, integerPart: integerPart.padStart(options.minimumIntegerDigits, "0"), fraction };
}

/**
 * Resolves the digit options as ECMA-402 does.
 * @param {any} options @param {number} defaultMinPlaces @param {number} defaultMaxPlaces @param {boolean} compact
 */
export function resolveDigitOptions(options, defaultMinPlaces, defaultMaxPlaces, compact) {
  rejectUnsupportedOptions(options, { roundingIncrement: 1 });
  let roundingPriority = getEnumOption(options, "roundingPriority", ["auto", "morePrecision", "lessPrecision"]);
  let minPlaces = getIntegerOption(options, "minimumFractionDigits", 0, 100);
  let maxPlaces = getIntegerOption(options, "maximumFractionDigits", 0, 100);
  let minDigits = getIntegerOption(options, "minimumSignificantDigits", 1, 21);
  let maxDigits = getIntegerOption(options, "maximumSignificantDigits", minDigits ?? 1, 21);
  const hasDigits = (minDigits ?? maxDigits) !== undefined;
  const both = roundingPriority !== "auto";
  if (hasDigits || both) [minDigits, maxDigits] = [minDigits ?? 1, maxDigits ?? 21];
  if (hasDigits && !both) {
    minPlaces = maxPlaces = undefined;
  } else if (compact && !both && (minPlaces ?? maxPlaces) === undefined) {
    [minPlaces, maxPlaces, minDigits, maxDigits, roundingPriority] = [0, 0, 1, 2, "morePrecision"];
  } else {
    minPlaces ??= Math.min(defaultMinPlaces, maxPlaces ?? defaultMinPlaces);
    maxPlaces ??= Math.max(defaultMaxPlaces, minPlaces);
    if (maxPlaces < minPlaces) throw new RangeError("maximumFractionDigits value is out of range.");
  }
  return {
    minimumIntegerDigits: getIntegerOption(options, "minimumIntegerDigits", 1, 21) ?? 1,
    minimumFractionDigits: minPlaces,
    maximumFractionDigits: maxPlaces,
    minimumSignificantDigits: minDigits,
    maximumSignificantDigits: maxDigits,
    roundingIncrement: 1,
    roundingMode: getEnumOption(options, "roundingMode", MODES),
    roundingPriority,
    trailingZeroDisplay: getEnumOption(options, "trailingZeroDisplay", ["auto", "stripIfInteger"]),
  };
}
