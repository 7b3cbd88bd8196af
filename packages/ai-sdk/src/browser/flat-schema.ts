// Checks the arguments of a call within the tab, which the relay does not see.

export interface JsonSchema {
  type?: string;
  properties?: Record<string, JsonSchema>;
  required?: string[];
  additionalProperties?: unknown;
}

const ANNOTATIONS = ["$schema", "title", "description", "default", "examples"];
const OBJECT_KEYWORDS = [...ANNOTATIONS, "type", "properties", "required", "additionalProperties"];

const TYPE_CHECKS: Record<string, (value: unknown) => boolean> = {
  string: (value) => typeof value === "string",
  boolean: (value) => typeof value === "boolean",
  number: (value) => typeof value === "number" || typeof value === "bigint",
  integer: (value) => Number.isInteger(value) || typeof value === "bigint",
  array: Array.isArray,
  object: (value) => typeof value === "object" && value !== null && !Array.isArray(value),
};

const hasOnlyKeys = (object: object, keys: string[]): boolean => Object.keys(object).every((key) => keys.includes(key));

/** Returns true if `checkMembers` enforces all of `schema`. */
export function isFlatSchema(schema: JsonSchema): boolean {
  const isSimple = (member: JsonSchema): boolean =>
    hasOnlyKeys(member, [...ANNOTATIONS, "type"]) && Object.hasOwn(TYPE_CHECKS, member.type ?? "string");
  return (
    hasOnlyKeys(schema, OBJECT_KEYWORDS) &&
    typeof schema.additionalProperties !== "object" &&
    Object.values(schema.properties ?? {}).every(isSimple)
  );
}

/** Throws for a member that is missing, undeclared or of another type. */
export function checkMembers(
  { properties = {}, required = [], additionalProperties }: JsonSchema,
  input: unknown,
): void {
  if (!TYPE_CHECKS.object(input)) throw new Error("invalid arguments: they must be one object");
  const [members, declared] = [input as Record<string, unknown>, Object.keys(properties)];
  const problems = required.filter((name) => !Object.hasOwn(members, name)).map((name) => `${name} is required`);
  for (const [name, value] of Object.entries(members)) {
    const type = declared.includes(name) ? properties[name].type : undefined;
    if (type !== undefined && TYPE_CHECKS[type]?.(value) === false) problems.push(`${name} must be of type ${type}`);
    if (!declared.includes(name) && !(additionalProperties ?? declared.length === 0))
      problems.push(`${name} is not one of its properties (${declared.join(", ")})`);
  }
  if (problems.length > 0) throw new Error(`invalid arguments: ${problems.join("; ")}`);
}
