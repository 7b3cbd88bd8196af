// Generates seeded JSON Schemas: well-formed ones with a valid and an invalid value, and random keyword
// combinations.

const NAMES = ["id", "new", "delete", "a-b", "2fa", "two words", "*/", '"', "é\u2028", "", "$ref", "class", "__x"];
const TEXTS = ["plain", "*/ broken(", "/* `${x}`", "line\nbreak\u2028", "\\", "// @ts-nocheck"];
const KEYWORDS =
  `type properties items prefixItems required enum const anyOf oneOf allOf not $ref $defs additionalProperties
  patternProperties default description nullable minItems a b`.split(/\s+/);
const ATOMS = [
  null,
  true,
  false,
  0,
  -1.5,
  1e21,
  "object",
  "array",
  "string",
  "a",
  "#",
  "#/$defs/a",
  "#/properties/a",
  ...TEXTS,
];

export class SchemaGenerator {
  #state;

  constructor(seed) {
    this.#state = seed;
  }

  nextInt(count) {
    this.#state = (this.#state * 48271) % 2147483647;
    return this.#state % count;
  }

  pick(items) {
    return items[this.nextInt(items.length)];
  }

  /** Returns `{schema, valid, invalid}` for a tool's arguments. */
  generateWellFormed() {
    const $defs = {};
    const { schema, valid, invalid } = this.#generateObject(3, $defs);
    return { schema: { ...schema, $defs }, valid, invalid };
  }

  #generateObject(depth, $defs) {
    const [first, second] = [this.#generateAny(depth - 1, $defs), this.#generateAny(depth - 1, $defs)];
    const name = this.pick(NAMES);
    const properties = { [name]: { ...first.schema, description: this.pick(TEXTS) }, other: second.schema };
    const schema = {
      type: "object",
      properties,
      required: [name],
      ...this.pick([{}, { additionalProperties: false }, { additionalProperties: second.schema }]),
    };
    const invalid = this.pick([
      { [name]: first.invalid },
      { [name]: first.valid, other: second.invalid },
      { other: second.valid },
    ]);
    return { schema, valid: { [name]: first.valid }, invalid };
  }

  #generateAny(depth, $defs) {
    const text = this.pick(TEXTS);
    if (depth <= 0) {
      return this.pick([
        { schema: { type: "string" }, valid: text, invalid: 1 },
        { schema: { type: "integer" }, valid: -3, invalid: "3" },
        { schema: { type: ["boolean", "null"] }, valid: null, invalid: 0 },
        { schema: { enum: [text, -1] }, valid: text, invalid: "other" },
        { schema: { const: text }, valid: text, invalid: 2 },
      ]);
    }
    const kind = this.nextInt(8);
    if (kind === 0) return this.#generateObject(depth, $defs);
    const { schema, valid, invalid } = this.#generateAny(depth - 1, $defs);
    const label = `${this.pick(["node", "Array", "a-b", "1"])}${Object.keys($defs).length}`;
    const reference = { $ref: `#/$defs/${label}` };
    switch (kind) {
      case 1:
        return { schema: { type: "array", items: schema }, valid: [valid], invalid: [invalid] };
      case 2:
        return {
          schema: { type: "array", prefixItems: [schema, { type: "string" }], minItems: 1 },
          valid: [valid, text],
          invalid: [invalid],
        };
      case 3:
        return {
          schema: { type: "object", additionalProperties: schema },
          valid: { key: valid },
          invalid: { key: invalid },
        };
      case 4:
        return { schema: { [this.pick(["anyOf", "oneOf"])]: [schema, { const: "else" }] }, valid, invalid };
      case 5:
        $defs[label] = { type: "object", properties: { a: schema } };
        return {
          schema: { allOf: [reference, { properties: { b: reference }, required: ["a"] }] },
          valid: { a: valid, b: {} },
          invalid: { a: invalid },
        };
      case 6:
        $defs[label] = { type: "object", properties: { value: schema, next: reference } };
        return { schema: reference, valid: { next: { value: valid } }, invalid: { next: { value: invalid } } };
      default:
        $defs[label] = schema;
        return { schema: reference, valid, invalid };
    }
  }

  /** Returns arbitrary JSON whose keys are mostly schema keywords. */
  generateArbitrary(depth = 5) {
    const kind = depth === 0 ? 0 : this.nextInt(6);
    if (kind === 0) return this.pick(ATOMS);
    const inner = Array.from({ length: 1 + this.nextInt(3) }, () => this.generateArbitrary(depth - 1));
    if (kind === 1) return inner;
    const reference = kind === 2 ? { $ref: this.pick(["#", "#/$defs/a", "#/$defs/b", "#/properties/a"]) } : {};
    return { ...reference, ...Object.fromEntries(inner.map((value) => [this.pick(KEYWORDS), value])) };
  }
}
