// How `inspect` quotes text and breaks lines, matching Node.

/** @type {Record<string, string>} */
const ESCAPES = { "\b": "\\b", "\t": "\\t", "\n": "\\n", "\f": "\\f", "\r": "\\r", "\\": "\\\\", "'": "\\'" };
const NEEDS_ESCAPE = /[\p{Cc}\p{Cs}\\']/gu;
const WIDE =
  /[\u1100-\u115f\u2e80-\u303e\u3040-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6b\uff01-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}\p{Emoji_Presentation}]/u;
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Mn}\p{Me}]/u;

/** Quotes with the first kind of mark that needs no escape. @param {string} text */
export function quote(text) {
  let quoteChar = "'";
  if (text.includes("'"))
    quoteChar = !text.includes('"') ? '"' : !text.includes("`") && !text.includes("${") ? "`" : "'";
  const escaped = text.replace(NEEDS_ESCAPE, (char) => {
    if (char === "'" && quoteChar !== "'") return char;
    const hex = char.charCodeAt(0).toString(16);
    return ESCAPES[char] ?? (hex.length > 2 ? `\\u${hex}` : `\\x${hex.toUpperCase().padStart(2, "0")}`);
  });
  return quoteChar + escaped + quoteChar;
}

/** Returns the width of `text` in terminal columns. @param {string} text */
export function getDisplayWidth(text) {
  if (!/[^ -~]/.test(text)) return text.length;
  let columns = 0;
  for (const char of text.normalize("NFC")) columns += INVISIBLE.test(char) ? 0 : WIDE.test(char) ? 2 : 1;
  return columns;
}

/** @param {string} text @param {number} columns */
export const getPadding = (text, columns) => " ".repeat(Math.max(columns - getDisplayWidth(text), 0));

/**
 * Arranges many short items in rows, about as tall as they are wide. Other lists stay as they are.
 * @param {string[]} entries @param {number} count How many lead the list and may be arranged.
 * @param {{ indent: number, breakLength: number, compact: number, alignRight: boolean }} settings
 */
export function arrangeInColumns(entries, count, { indent, breakLength, compact, alignRight }) {
  const items = entries.slice(0, count);
  const widths = items.map(getDisplayWidth);
  const widest = widths.reduce((a, b) => Math.max(a, b), 0);
  const cell = widest + 2;
  const total = widths.reduce((sum, size) => sum + size + 2, 0);
  if (cell * 3 + indent >= breakLength || (total / cell <= 5 && widest > 6)) return entries;
  const typical = Math.max(cell - 3 - Math.sqrt(cell - total / entries.length), 1);
  const square = Math.round(Math.sqrt(2.5 * typical * count) / typical);
  const columns = Math.min(square, Math.floor((breakLength - indent) / cell), compact * 4, 15);
  if (columns <= 1) return entries;
  const sizes = Array.from({ length: columns }, () => 0);
  for (const [index, size] of widths.entries()) sizes[index % columns] = Math.max(sizes[index % columns], size);
  const rows = [];
  for (let start = 0; start < count; start += columns) {
    const cells = items.slice(start, start + columns).map((item, column, { length }) => {
      const gap = getPadding(item, sizes[column]);
      if (column === length - 1) return alignRight ? gap + item : item;
      return alignRight ? `${gap}${item}, ` : `${item}, ${gap}`;
    });
    rows.push(cells.join(""));
  }
  return [...rows, ...entries.slice(count)];
}
