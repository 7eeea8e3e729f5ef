// The CUDA C of single instructions.

import { bytesPerElement, type DType, isHalf } from "../../../base/dtype.js";
import type { Staging } from "../../../codegen/analysis/tiles.js";
import type {
  Access,
  Effect,
  IndexDefinition,
  Instruction,
  Kernel,
  Name,
  ValueDefinition,
} from "../../../kernel/kernel.js";
import { constantOf, namesIn } from "../../../kernel/queries.js";
import { type Combiner, ROUNDED_TO, type ValueType, valueTypeOf } from "../../../kernel/scalar-ops.js";
import { Definitions } from "../../c-family/definitions.js";
import { ScalarText } from "../../c-family/scalar.js";
import { type Dialect, indexText, TYPE_NAMES } from "../../c-family/syntax.js";

export type Definition = IndexDefinition | ValueDefinition;
type Search = Extract<Instruction, { kind: "search" }>;
type Store = Extract<Instruction, { kind: "store" }>;

const CUDA: Dialect = {
  qualifier: "INLINE",
  mathPrefix: "",
  bitCount: "__popc",
  infinity: "__int_as_float(0x7f800000)",
  functions: { "max float32": "max_or_nan", "min float32": "min_or_nan" },
  nan: "__int_as_float(0x7fc00000)",
};

const MAX_TREE_LEVELS = 11;
/** What a block's 48 KiB of shared memory has to spare. */
const MAX_TREE_BYTES = 24 * 1024;

/** The combinations that the hardware does atomically, with the type that it knows them by. */
const NATIVE_ATOMICS: Partial<Record<`${Combiner} ${DType}`, readonly [name: string, type: string]>> = {
  "add float32": ["atomicAdd", "f32"],
  "add float64": ["atomicAdd", "f64"],
  "add int32": ["atomicAdd", "i32"],
  "add int64": ["atomicAdd", "u64"],
  "max int32": ["atomicMax", "i32"],
  "max int64": ["atomicMax", "i64"],
  "min int32": ["atomicMin", "i32"],
  "min int64": ["atomicMin", "i64"],
};

/** The value of an element of `dtype`. */
export const decoded = (element: string, dtype: DType): string =>
  isHalf(dtype) ? `from_${dtype}(${element})` : element;

/** A value as an element of `dtype`. */
export const encoded = (value: string, dtype: DType): string => (isHalf(dtype) ? `to_${dtype}(${value})` : value);

/** The type in which `Stores` takes the values for a buffer of `dtype`, and `value` as one of those. */
export function storable(value: string, dtype: DType): [type: string, value: string] {
  return isHalf(dtype) ? [`for_${dtype}`, `{${value}}`] : [TYPE_NAMES[dtype], value];
}

export const isDefinition = (instruction: Instruction): instruction is Definition => "name" in instruction;

export const typeNameOf = (definition: Definition): string =>
  "type" in definition ? TYPE_NAMES[definition.type] : "i64";

/** The conditions that are given, together; nothing if none is. */
export const allOf = (...conditions: (string | undefined)[]): string | undefined =>
  conditions.filter((condition) => condition !== undefined).join(" && ") || undefined;

const when = (condition: string | undefined, statement: string): string =>
  condition ? `if (${condition}) ${statement}` : statement;

const orZero = (condition: string | undefined, value: string): string =>
  condition ? `${condition} ? ${value} : 0` : value;

/** Writes the instructions of one kernel, and gathers what they need before them. */
export class InstructionText {
  readonly definitions = new Definitions();
  readonly scalar = new ScalarText(CUDA, this.definitions);
  /** The lines that build search trees. They belong after the prelude. */
  readonly trees: string[] = [];
  #treeBytes = 0;
  readonly #dtypes: ReadonlyMap<Name, DType>;
  /** The names that are the same for all rows. */
  readonly #invariant: ReadonlySet<Name>;

  constructor({ buffers, scalars, prelude }: Kernel, stagings: readonly Staging[] = []) {
    this.#dtypes = new Map([
      ...buffers.map(({ name, dtype }) => [name, dtype] as const),
      ...stagings.map(({ target, dtype }) => [target, dtype] as const),
    ]);
    this.#invariant = new Set([...scalars, ...prelude].map(({ name }) => name));
  }

  dtypeOf(buffer: Name): DType {
    return this.#dtypes.get(buffer) as DType;
  }

  isInvariant(name: Name): boolean {
    return this.#invariant.has(name);
  }

  /** Memory is read only where the condition `live` holds. */
  definition(definition: Definition, live?: string): string {
    return `const ${typeNameOf(definition)} ${definition.name} = ${this.#expression(definition, live)};`;
  }

  /** It takes effect only where the condition `enabled` holds. */
  effect(effect: Effect, enabled?: string): string {
    if (effect.kind === "store") return when(allOf(enabled, effect.guard), this.#store(effect));
    return when(allOf(enabled, `!${effect.ok}`), `fail(failure, first_site + ${effect.site}, ${effect.witness});`);
  }

  /** A function object of two values. */
  combiner(combiner: Combiner, type: ValueType): string {
    const name = TYPE_NAMES[type];
    return `[](${name} a, ${name} b) -> ${name} { return ${this.scalar.apply(combiner, type, ["a", "b"])}; }`;
  }

  #expression(definition: Definition, live: string | undefined): string {
    switch (definition.kind) {
      case "index":
        return this.scalar.index(
          definition.op,
          definition.operands.map((operand) => indexText(operand)),
        );
      case "toIndex":
        return definition.value;
      case "constant":
        return this.scalar.literal(definition.value, definition.type);
      case "fromIndex":
        return indexText(definition.index);
      case "inRange": {
        const index = indexText(definition.index);
        return definition.extent ? `0 <= ${index} && ${index} < ${indexText(definition.extent)}` : `0 <= ${index}`;
      }
      case "load":
        return orZero(allOf(live, definition.guard), this.#element(definition));
      case "search":
        return this.#search(definition, live);
      case "apply": {
        const { op, type, operands } = definition;
        if (op !== "roundToFloat16" && op !== "roundToBfloat16") return this.scalar.apply(op, type, operands);
        return `round_to_${ROUNDED_TO[op]}(${operands[0]})`;
      }
    }
  }

  #element({ buffer, index }: Access): string {
    return decoded(`${buffer}[${indexText(index)}]`, this.dtypeOf(buffer));
  }

  #store({ buffer, index, value, combiner }: Store): string {
    const dtype = this.dtypeOf(buffer);
    const target = `${buffer}[${indexText(index)}]`;
    if (!combiner) return `${target} = ${encoded(value, dtype)};`;
    const native = NATIVE_ATOMICS[`${combiner} ${dtype}`];
    if (native) return `${native[0]}((${native[1]}*)&${target}, (${native[1]})${value});`;
    if (combiner === "add" && isHalf(dtype)) return `add_${dtype}(&${target}, ${value});`;
    const combined = this.scalar.apply(combiner, valueTypeOf(dtype), [decoded("held", dtype), value]);
    return `update_atomically(&${target}, [&](${TYPE_NAMES[dtype]} held) { return ${encoded(combined, dtype)}; });`;
  }

  #search(search: Search, live: string | undefined): string {
    const { buffer, index, guard, value, right } = search;
    const element = this.#element({ buffer, index: [...index, { coefficient: 1, factors: ["at"] }] });
    const length = indexText(search.length);
    const sequence = `[&](i64 at) { return ${element}; }, ${length}`;
    const tree = this.#plantTree(search, sequence);
    if (tree) return `${tree}.search<${right}>(${sequence}, ${value})`;
    return orZero(allOf(live, guard), `bisect<${right}>(${sequence}, ${value}, 0, ${length})`);
  }

  /** Gives the name of a tree for `search`, if all rows search the same sequence and there is room for one. */
  #plantTree({ name, buffer, index, length, guard }: Search, sequence: string): string | undefined {
    const shared = namesIn([...index, ...length]).every((input) => this.#invariant.has(input));
    if (!shared || guard || this.#invariant.has(name)) return undefined;
    const levels = Math.min(Math.ceil(Math.log2((constantOf(length) ?? Infinity) + 1)), MAX_TREE_LEVELS);
    const type = valueTypeOf(this.dtypeOf(buffer));
    const bytes = bytesPerElement(type) * 2 ** levels;
    if (levels === 0 || this.#treeBytes + bytes > MAX_TREE_BYTES) return undefined;
    this.#treeBytes += bytes;
    const tree = `${name}_tree`;
    this.trees.push(`__shared__ SearchTree<${TYPE_NAMES[type]}, ${levels}> ${tree};`, `${tree}.plant(${sequence});`);
    return tree;
  }
}
