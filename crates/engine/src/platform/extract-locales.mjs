// Rewrites locales.tsv, the CLDR facts behind the engine's Intl, from Node's own Intl:
//   node crates/engine/src/platform/extract-locales.mjs
// A row is a key, a tab, and either JSON or the key of an earlier row with the same content.
// Templates stand for the parts of `formatToParts`; js/platform/intl/{number-parts,date}.js read them.
import { readFileSync, writeFileSync } from "node:fs";

// The first locale of each language also serves the bare language tag.
const LOCALES = "en-US en-GB en-CA en-AU en-IN de-DE fr-FR es-ES es-MX it-IT nl-NL pt-BR sv-SE ja-JP ko-KR zh-CN".split(
  " ",
);
const NAMED_CURRENCIES = "USD EUR GBP JPY CNY INR CAD AUD CHF BRL MXN SEK KRW".split(" ");
const RATES =
  "kilometer-per-hour mile-per-hour meter-per-second mile-per-gallon kilobyte-per-second megabyte-per-second megabit-per-second".split(
    " ",
  );
const WIDTHS = ["long", "short", "narrow"];
const DIGITS = [undefined, "numeric", "2-digit"];
const STYLES = [undefined, "full", "long", "medium", "short"];
const ZONE_STYLES = [undefined, "short", "long", "shortOffset", "longOffset"];
const FIELDS = {
  era: "G",
  year: "y",
  month: "M",
  day: "d",
  weekday: "E",
  hour: "h",
  minute: "m",
  second: "s",
  dayPeriod: "a",
};
const MINUTE = 60_000;
const LAST_MONTH = (2028 - 1900) * 12;
const NUMERIC = new Set(["integer", "group", "decimal", "fraction"]);

const range = (length, from = 0) => Array.from({ length }, (_, i) => i + from);
const buildTable = (keys, valueOf) =>
  Object.fromEntries(keys.map((key) => [key, valueOf(key)]).filter(([, value]) => value !== undefined));
const listCombinations = (choices) =>
  Object.entries(choices).reduce(
    (all, [key, values]) => all.flatMap((one) => values.map((value) => ({ ...one, [key]: value }))),
    [{}],
  );
const findPart = (parts, type) => parts.find((p) => p.type === type)?.value;

/** Returns the index of `value` in `pool`, appending it if it is missing. */
function intern(pool, value) {
  const at = pool.findIndex((other) => String(other) === String(value));
  return at < 0 ? pool.push(value) - 1 : at;
}

function toNumberTemplate(parts) {
  const token = ({ type, value }) => {
    if (NUMERIC.has(type)) return "#";
    if (type === "minusSign") return "±";
    return type === "literal" ? value : `{${value}}`;
  };
  return parts.map(token).join("").replace(/#+/, "#");
}

/** Templates by plural category, without those that repeat `other`. */
function getPluralForms(locale, templateOf) {
  const rules = new Intl.PluralRules(locale);
  const forms = { other: templateOf(5), one: rules.select(1) === "one" ? templateOf(1) : undefined };
  return forms.one === undefined || forms.one === forms.other ? [forms.other] : [forms.other, forms.one];
}

function extractNumbers(locale) {
  const parts = (value, options) => new Intl.NumberFormat(locale, options).formatToParts(value);
  const template = (value, options) => toNumberTemplate(parts(value, options)).replace("{€}", "¤");
  const euro = { style: "currency", currency: "EUR", currencyDisplay: "narrowSymbol" };
  const compact = (options) =>
    range(12, 3).map((power) => {
      const all = { notation: "compact", useGrouping: false, ...options };
      const shift = power + 1 - findPart(parts(5 * 10 ** power, all), "integer").length;
      const forms = getPluralForms(locale, (n) => template(-n * 10 ** power, all));
      // French has a word for exactly one thousand, with no digit.
      const word = template(10 ** power, all);
      return word.includes("#") ? [shift, forms] : [shift, forms, word];
    });
  const sample = parts(-123456789.5);
  return {
    decimal: findPart(sample, "decimal"),
    group: findPart(sample, "group"),
    minus: findPart(sample, "minusSign"),
    exponent: findPart(parts(1, { notation: "scientific" }), "exponentSeparator"),
    groupSize: sample.filter((p) => p.type === "integer").at(-2).value.length,
    minGrouping: findPart(parts(1000), "group") ? 1 : 2,
    percent: template(-1, { style: "percent" }),
    currency: template(-1, euro),
    accounting: template(-1, { ...euro, currencySign: "accounting" }),
    short: compact({}),
    long: compact({ compactDisplay: "long" }),
    shortCurrency: compact(euro),
  };
}

function extractCurrencies(locale) {
  const parts = (value, currency, currencyDisplay) =>
    new Intl.NumberFormat(locale, {
      style: "currency",
      currency,
      currencyDisplay,
      maximumFractionDigits: 0,
    }).formatToParts(value);
  const symbol = (code, display) => findPart(parts(1, code, display), "currency");
  const omitIfEqual = (value, usual) => (value === usual ? undefined : value);
  const codes = Intl.supportedValuesOf("currency");
  return {
    symbol: buildTable(codes, (code) => omitIfEqual(symbol(code, "symbol"), code)),
    narrowSymbol: buildTable(codes, (code) => omitIfEqual(symbol(code, "narrowSymbol"), symbol(code, "symbol"))),
    name: buildTable(NAMED_CURRENCIES, (code) =>
      getPluralForms(locale, (n) => toNumberTemplate(parts(-n, code, "name"))),
    ),
  };
}

function extractUnits(locale) {
  const forms = (unit, unitDisplay) => {
    const format = new Intl.NumberFormat(locale, { style: "unit", unit, unitDisplay });
    return getPluralForms(locale, (n) => toNumberTemplate(format.formatToParts(-n)));
  };
  return buildTable([...Intl.supportedValuesOf("unit"), ...RATES], (unit) => WIDTHS.map((width) => forms(unit, width)));
}

function extractDates(locale) {
  const names = [];
  const templates = [];
  const at = (month, day, hour) => Date.UTC(2009, month, day, hour, 5, 6);
  const samples = {
    month: range(12).map((month) => at(month, 3, 4)),
    weekday: range(7).map((day) => at(1, 1 + day, 4)),
    era: [Date.UTC(-100, 0), at(1, 3, 4)],
    dayPeriod: [at(1, 3, 4), at(1, 3, 16)],
  };
  function toPattern(options) {
    const format = new Intl.DateTimeFormat(locale, { ...options, timeZone: "UTC" });
    const token = ({ type, value }) => {
      if (type === "literal") return value;
      if (type === "timeZoneName") return "%z0";
      if (type in samples)
        return `%${FIELDS[type]}${intern(
          names,
          samples[type].map((time) => findPart(format.formatToParts(time), type)),
        )}`;
      return `%${FIELDS[type]}${value.length === 2 ? 2 : 1}`;
    };
    return format
      .formatToParts(at(1, 3, 4))
      .map(token)
      .join("");
  }
  const template = (options) => intern(templates, toPattern(options));
  const dateChoices = listCombinations({
    weekday: [undefined, ...WIDTHS],
    year: DIGITS,
    month: [...DIGITS, ...WIDTHS],
    day: DIGITS,
  });
  const cycles = ["h12", "h23"];
  const timeChoices = listCombinations({
    hourCycle: cycles,
    timeZoneName: ZONE_STYLES,
    hour: DIGITS,
    minute: DIGITS,
    second: DIGITS,
  });
  const date = dateChoices.map(template);
  const time = timeChoices.map(template);
  // What joins a date to a time depends on the date alone, but for a weekday by itself.
  const clock = { hourCycle: "h23", hour: "numeric", minute: "numeric", second: "numeric", timeZoneName: "short" };
  const joint = (options) =>
    intern(
      templates,
      toPattern({ ...options, ...clock })
        .replace(toPattern(options), "%D")
        .replace(toPattern(clock), "%T"),
    );
  return {
    hourCycle: new Intl.DateTimeFormat(locale, { hour: "numeric" }).resolvedOptions().hourCycle,
    date,
    time,
    // Date libraries ask for this in order to work out a zone's offset.
    dateWithEra: locale === "en-US" ? dateChoices.map((options) => template({ era: "short", ...options })) : undefined,
    joint: dateChoices.map(joint),
    weekdayTime: WIDTHS.map((weekday) => timeChoices.map((options) => template({ weekday, ...options }))),
    styles: listCombinations({ hourCycle: cycles, dateStyle: STYLES, timeStyle: STYLES }).map(template),
    names,
    templates,
  };
}

function extractWords(locale) {
  const list = (type, style) => {
    const joints = (items) => new Intl.ListFormat(locale, { type, style }).format(items).split("#").slice(1, -1);
    return [...joints(["#", "#"]), ...joints(["#", "#", "#", "#"])];
  };
  const relative = (unit, style) => {
    const always = new Intl.RelativeTimeFormat(locale, { style });
    const auto = new Intl.RelativeTimeFormat(locale, { style, numeric: "auto" });
    const phrase = (n) => (auto.format(n, unit) === always.format(n, unit) ? undefined : auto.format(n, unit));
    const forms = (sign) => getPluralForms(locale, (n) => toNumberTemplate(always.formatToParts(sign * n, unit)));
    return [forms(-1), forms(1), buildTable(range(5, -2), phrase)];
  };
  return {
    list: buildTable(["conjunction", "disjunction", "unit"], (type) => WIDTHS.map((style) => list(type, style))),
    relative: buildTable("year quarter month week day hour minute second".split(" "), (unit) =>
      WIDTHS.map((style) => relative(unit, style)),
    ),
  };
}

/** The first minute after `from` at which `valueAt` has changed, as it has by `to`. */
function findFirstChange(valueAt, from, to) {
  if (to - from <= 1) return to;
  const middle = Math.floor((from + to) / 2);
  return valueAt(middle * MINUTE) === valueAt(from * MINUTE)
    ? findFirstChange(valueAt, middle, to)
    : findFirstChange(valueAt, from, middle);
}

/** Each zone's periods, newest first: its names by UTC offset, and when it starts. Both are in minutes. */
function extractZones() {
  const name = (locale, timeZone, timeZoneName) => {
    const format = new Intl.DateTimeFormat(locale, { timeZone, timeZoneName });
    return (time) => findPart(format.formatToParts(time), "timeZoneName");
  };
  const minutes = (text) => {
    const [, sign = "+", hours = 0, rest = 0] = /([+-])(\d\d):(\d\d)/.exec(text) ?? [];
    return Number(sign + 1) * (hours * 60 + Number(rest));
  };
  const zoneNames = [];
  const byZone = buildTable(["UTC", ...Intl.supportedValuesOf("timeZone")], (zone) => {
    const [offsetAt, englishAt] = [name("en-US", zone, "longOffset"), name("en-US", zone, "long")];
    const periods = [{ seen: new Map() }];
    for (let month = LAST_MONTH; month >= 0; month--) {
      const [time, later] = [Date.UTC(1900, month, 15), Date.UTC(1900, month + 1, 15)];
      const offset = minutes(offsetAt(time));
      const known = periods.at(-1).seen.get(offset);
      if (known !== undefined && englishAt(known) !== englishAt(time)) {
        periods.at(-1).start = findFirstChange((at) => englishAt(at) + offsetAt(at), time / MINUTE, later / MINUTE);
        periods.push({ seen: new Map() });
      }
      if (!periods.at(-1).seen.has(offset)) periods.at(-1).seen.set(offset, time);
    }
    // A name that is only an offset is left to the formatter.
    const toPattern = (time) =>
      LOCALES.flatMap((locale) =>
        ["short", "long"].map((width) => name(locale, zone, width)(time).replace(/^(GMT|UTC)[+−-].*/, "")),
      );
    const named = (time) => (toPattern(time).some(Boolean) ? intern(zoneNames, toPattern(time)) : undefined);
    return periods
      .map(({ seen, start }) => [
        buildTable([...seen.keys()], (offset) => named(seen.get(offset))),
        ...(start === undefined ? [] : [start]),
      ])
      .filter(([names, start]) => start !== undefined || Object.keys(names).length > 0);
  });
  const ids = [...readFileSync("/usr/share/zoneinfo/tzdata.zi", "utf8").matchAll(/^(?:Z|L \S+) (\S+)/gm)].map(
    (match) => match[1],
  );
  const aliases = buildTable(ids.filter((id) => id !== "Factory").toSorted(), (id) => {
    const { timeZone } = new Intl.DateTimeFormat("en-US", { timeZone: id }).resolvedOptions();
    return timeZone === id ? undefined : timeZone;
  });
  const rows = [["zones", { aliases, byZone }]];
  for (const [i, locale] of LOCALES.entries()) {
    const [, prefix, minus] = /^(.*?)([−-])/.exec(name(locale, "Etc/GMT+5", "shortOffset")(0));
    const [short, long] = [0, 1].map((width) => zoneNames.map((spelling) => spelling[2 * i + width]));
    rows.push([`${locale}/zones`, { prefix, minus, short, long }]);
  }
  return rows;
}

const getCurrencyDigits = (currency) =>
  new Intl.NumberFormat("en-US", { style: "currency", currency }).resolvedOptions().maximumFractionDigits;
const rows = [
  [
    "version",
    { format: 1, source: `Unicode CLDR ${process.versions.cldr}, © Unicode, Inc., under the Unicode License v3` },
  ],
  ["locales", LOCALES],
  [
    "currencyDigits",
    buildTable(
      Intl.supportedValuesOf("currency").filter((code) => getCurrencyDigits(code) !== 2),
      getCurrencyDigits,
    ),
  ],
  ...LOCALES.flatMap((locale) =>
    Object.entries({
      numbers: extractNumbers,
      currencies: extractCurrencies,
      dates: extractDates,
      words: extractWords,
    }).map(([section, extract]) => [`${locale}/${section}`, extract(locale)]),
  ),
  ...LOCALES.filter((locale) => locale.startsWith("en")).map((locale) => [`${locale}/units`, extractUnits(locale)]),
  ...extractZones(),
];
const keyOf = new Map();
const lines = rows.map(([key, value]) => {
  const json = JSON.stringify(value);
  if (keyOf.has(json)) return `${key}\t${keyOf.get(json)}\n`;
  keyOf.set(json, key);
  return `${key}\t${json}\n`;
});
writeFileSync(new URL("locales.tsv", import.meta.url), lines.join(""));
