// Splits CSV as `csv-core` does for QuickJS. Crossing into WebAssembly and back would take longer than the parsing.

const [FIELD_START, UNQUOTED, QUOTED, AFTER_QUOTE] = [0, 1, 2, 3];
const [LINE_FEED, CARRIAGE_RETURN, QUOTE] = [10, 13, 34];

/** @param {number} delimiter A character code. */
export function createCsvParser(delimiter) {
  /** The record in progress. @type {{fields: string[], field: string, state: number}} */
  let unfinished = { fields: [], field: "", state: FIELD_START };
  return (/** @type {string} */ text) => {
    const [records, { length }] = [/** @type {string[][]} */ ([]), text];
    let { fields, field, state } = unfinished;
    let fieldCount = fields.length;
    for (let index = 0, end = 0; index < length; index = ++end) {
      let code = text.charCodeAt(index);
      if (state === QUOTED) {
        end = text.indexOf('"', index);
        if (end < 0) end = length;
        else state = AFTER_QUOTE;
        field += text.slice(index, end);
      } else if (state !== UNQUOTED && code === QUOTE) {
        if (state === AFTER_QUOTE) field += '"';
        state = QUOTED;
      } else {
        while (code !== delimiter && code !== LINE_FEED && code !== CARRIAGE_RETURN && ++end < length)
          code = text.charCodeAt(end);
        field = field === "" ? text.slice(index, end) : field + text.slice(index, end);
        if (end === length) {
          state = UNQUOTED;
        } else if (code === delimiter || fieldCount > 0 || field !== "" || state !== FIELD_START) {
          fields[fieldCount++] = field;
          field = "";
          state = FIELD_START;
          if (code !== delimiter) {
            if (fields.length > fieldCount) fields.length = fieldCount;
            records.push(fields);
            // oxlint-disable-next-line no-new-array -- The next record usually has this length, and growing is slow.
            fields = new Array(fieldCount);
            fieldCount = 0;
          }
        }
      }
    }
    fields.length = fieldCount;
    unfinished = { fields, field, state };
    return records;
  };
}
