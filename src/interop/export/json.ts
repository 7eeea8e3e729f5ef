// Reads a file's JSON by its schema, so that whatever does not fit is refused along with its place.

import { isPlainObject } from "../../base/tree.js";
import { quote, refuse } from "../../io/sources.js";

export class Json {
  constructor(
    readonly value: unknown,
    readonly source: { readonly name: string },
    readonly parent?: Json,
    readonly key?: string | number,
  ) {}

  get #path(): string {
    const { parent, key } = this;
    if (!parent) return "";
    return parent.#path + (typeof key === "number" ? `[${key}]` : parent.parent ? `.${key}` : key);
  }

  /** `expected` completes "must be". */
  refuse(expected: string): never {
    return refuse(this.source, `${this.#path || "the file"} must be ${expected}, but is ${quote(this.value)}`);
  }

  get isMissing(): boolean {
    return this.value === undefined || this.value === null;
  }

  /** `undefined` where it is missing. */
  get optional(): Json | undefined {
    return this.isMissing ? undefined : this;
  }

  get #object(): Record<string, unknown> {
    return isPlainObject(this.value) ? this.value : this.refuse("an object");
  }

  get(key: string): Json {
    return new Json(Object.hasOwn(this.#object, key) ? this.#object[key] : undefined, this.source, this, key);
  }

  entries(): [key: string, value: Json][] {
    return Object.keys(this.#object).map((key) => [key, this.get(key)]);
  }

  /** The key that it stands under, to be read as a value. */
  get keyAsValue(): Json {
    return new Json(this.key, this.source, this.parent, this.key);
  }

  /** A tagged union is an object with one field. */
  variant(): [tag: string, value: Json] {
    const entries = this.entries();
    return entries.length === 1 ? entries[0] : this.refuse("an object with one field");
  }

  items(): Json[] {
    if (!Array.isArray(this.value)) this.refuse("an array");
    return this.value.map((item, i) => new Json(item, this.source, this, i));
  }

  text(): string {
    return typeof this.value === "string" ? this.value : this.refuse("a string");
  }

  integer(): number {
    return Number.isInteger(this.value) ? (this.value as number) : this.refuse("a whole number");
  }

  flag(): boolean {
    return typeof this.value === "boolean" ? this.value : this.refuse("true or false");
  }

  /** The JSON inside this string. */
  embedded(): Json {
    const text = this.text();
    try {
      return new Json(JSON.parse(text), this.source, this.parent, this.key);
    } catch {
      return this.refuse("a string of JSON");
    }
  }

  /** What `table` has under this value. */
  among<T>(table: Readonly<Record<string | number, T>>, expected: string): T {
    const { value } = this;
    const isKey = (typeof value === "string" || typeof value === "number") && Object.hasOwn(table, value);
    return isKey ? table[value] : this.refuse(expected);
  }
}
