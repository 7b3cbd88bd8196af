// Recognizes the rows that spreadsheets add to a table, which a sum would count as data.

const TOTAL_LABEL = /^\s*((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt(summe)?|合計|合计)\s*:?\s*$/i;
/** The first letters of those labels. Testing every row with the pattern would be slow. */
const TOTAL_INITIALS = " TtSsGg合";
const MISSING_VALUE = /^\s*(n\/?a|nan|null|none|nil|unknown|tbd|-+|\?)?\s*$/i;
const NUMBER_OR_DATE = /^\W*\d[\d\WT]*Z?$/;
const SAMPLE_ROWS = 20;

export const isTotalLabel = (text = "") => TOTAL_INITIALS.includes(text[0]) && TOTAL_LABEL.test(text);

/**
 * Returns true if the columns that hold numbers or dates in the following records hold only text in `fields`.
 * @param {string[]} fields The first record below the header.
 * @param {string[][]} records The batch that contains it.
 */
export function looksLikeSecondHeader(fields, records) {
  const sample = records.slice(records.indexOf(fields) + 1).slice(0, SAMPLE_ROWS);
  const isPresent = (text = "") => !MISSING_VALUE.test(text);
  const cells = fields.filter((_, index) => {
    const values = sample.map((record) => record[index]).filter(isPresent);
    return values.length > 1 && values.every((value) => NUMBER_OR_DATE.test(value));
  });
  return cells.some(isPresent) && !cells.some((cell) => NUMBER_OR_DATE.test(cell));
}
