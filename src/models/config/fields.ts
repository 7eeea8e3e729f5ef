// Reading and writing the fields of a JSON file. They have camelCase names here, and errors spell them as their source does.

import { isPlainObject, type JsonObject, numberThat, param, quote, refuse, snakeCase } from "../../internal.js";
import type { JsonFile } from "../folder.js";

export type Kind<Value> = Pick<param.Kind<unknown, Value>, "expected" | "accept">;

/** The keys that a field may have in its source. The first that is there counts, and the last is the usual one. */
export type Spelling = (name: string) => readonly string[];

export const integer = numberThat("a whole number", Number.isSafeInteger);
export const amount = numberThat("a number, 0 or more", (value) => value >= 0 && value < Infinity);
export const positive = numberThat("a number above 0", (value) => value > 0 && value < Infinity);

export const orNull = <Value>({ expected, accept }: Kind<Value>): Kind<Value | null> => ({
  expected: `${expected}, or null`,
  accept: (given) => (given === null ? null : accept(given)),
});

const OBJECT = param.kind<JsonObject>("an object", (given) => (isPlainObject(given) ? given : undefined));

export const isEmpty = (value: unknown): boolean => Object.keys(value ?? {}).length === 0;

export class FieldReader {
  constructor(
    readonly source: JsonFile,
    readonly spell: Spelling = (name) => [snakeCase(name)],
    /** The path of these fields within the file. */
    readonly prefix = "",
  ) {}

  keyOf(name: string): string {
    const keys = this.spell(name);
    return keys.find((key) => this.source.fields[key] !== undefined) ?? keys[keys.length - 1];
  }

  valueOf(name: string): unknown {
    return this.source.fields[this.keyOf(name)];
  }

  /** A missing field has the value `fallback`, and so has `null` unless it is of the kind. Without one it is required. */
  read<Value, Fallback = never>(name: string, kind: Kind<Value>, fallback?: Fallback): Value | Fallback {
    const given = this.valueOf(name);
    const value = kind.accept(given);
    if (value !== undefined) return value;
    return (given ?? null) === null && fallback !== undefined ? fallback : this.reject(name, kind.expected);
  }

  /** The fields of the object in the field `name`. */
  within(name: string): FieldReader {
    const source = { name: this.source.name, fields: this.read(name, OBJECT, {}) };
    return new FieldReader(source, this.spell, `${this.prefix}${this.keyOf(name)}.`);
  }

  reject(name: string, expected: string, value = this.valueOf(name)): never {
    return refuse(this.source, `${this.prefix}${this.keyOf(name)} must be ${expected}, but is ${quote(value)}`);
  }

  /** Refuses a field that asks for what is not built. `neutral` has the values that ask for nothing, beside `null`. */
  requireNeutral(neutral: Readonly<Record<string, readonly unknown[]>>, advice = ""): void {
    for (const [name, allowed] of Object.entries(neutral)) {
      const given = quote(this.valueOf(name) ?? null);
      if (given === "null" || allowed.map(quote).includes(given)) continue;
      const others = allowed.length > 0 ? `; it must be ${allowed.map(quote).join(" or ")}` : "";
      refuse(this.source, `${this.prefix}${this.keyOf(name)} is ${given}, which is not supported${others}${advice}`);
    }
  }
}

/** Transformers refuses a 2 in these fields, where it expects a 2.0. */
const FLOAT_FIELD = /(^|_)(theta|eps|epsilon|dropout|noise|range|coef|factor|penalty|temperature|p)$/;

/** JSON as Python writes it, which tells floats from integers and has `Infinity` and `NaN`. */
export function jsonText(value: unknown, key = "", indent = ""): string {
  if (typeof value === "number") return FLOAT_FIELD.test(key) ? `${value}`.replace(/^-?\d+$/, "$&.0") : `${value}`;
  if (Array.isArray(value)) return `[${value.map((item) => jsonText(item, key, indent)).join(", ")}]`;
  if (!isPlainObject(value) || isEmpty(value)) return JSON.stringify(value);
  const inner = `${indent}  `;
  const lines = Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}: ${jsonText(item, name, inner)}`);
  return `{\n${inner}${lines.join(`,\n${inner}`)}\n${indent}}`;
}
