// Instructions as vector C. What has no vector form runs lane by lane, in order.

import { bytesPerElement, type DType, isFloat } from "../../../base/dtype.js";
import type { Uniformity } from "../../../codegen/analysis/uniformity.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import type { Access, Effect, Index, Instruction, Name, Statement } from "../../../kernel/kernel.js";
import { instructionsIn } from "../../../kernel/queries.js";
import { type ValueType, valueTypeOf } from "../../../kernel/scalar-ops.js";
import { indexText, parenthesized } from "../../c-family/syntax.js";
import { elementaryInTurns, hasVectorForm } from "../simd/math.js";
import { canStream, gather, load, loadStrided, store, stream } from "../simd/memory.js";
import { applyToVectors, combine } from "../simd/operations.js";
import { isSearchedInBlocks, SEARCH_BLOCK, searchMany, searchTreeType, widened } from "../simd/search.js";
import { laneOf, type Vectors } from "../simd/vectors.js";
import { identifier } from "./identifier.js";
import type { Lines } from "./lines.js";
import type { Prefetch } from "./prefetches.js";
import { type Definition, ScalarCode } from "./scalar-code.js";
import type { KernelScope } from "./scope.js";

/** A line at the end of a run may get both kinds of store, which costs more than streaming saves in a shorter one. */
const SHORTEST_LED_BYTES = 2048;

/** One pass through the body of a vector loop. The axis' variable holds the position of the first lane. */
export interface Step {
  readonly scope: KernelScope;
  readonly out: Lines;
  readonly v: Vectors;
  readonly uniformity: Uniformity;
  readonly copies: number;
  /** Whether only `_count` lanes are in use, those of the mask `_live`. */
  readonly partial: boolean;
}

/** Writes the code for one of a step's vectors. */
export class VectorCode {
  /** Code for the lane `_lane`. */
  readonly lane: ScalarCode;
  readonly #firstLane: ScalarCode;

  constructor(
    readonly step: Step,
    readonly copy: number,
  ) {
    const { scope, uniformity, v } = step;
    const start = `${identifier(uniformity.axis)}${copy === 0 ? "" : ` + ${copy * v.lanes}`}`;
    this.#firstLane = new ScalarCode(scope, (name) =>
      name === uniformity.axis ? parenthesized(start) : identifier(name),
    );
    this.lane = new ScalarCode(scope, (name) => {
      if (name === uniformity.axis) return `(${start} + _lane)`;
      if (!uniformity.varies(name)) return identifier(name);
      return scope.typeOf(name) === "bool" ? `(-${this.variable(name)}[_lane])` : `${this.variable(name)}[_lane]`;
    });
  }

  variable(name: Name): string {
    return this.step.copies === 1 ? identifier(name) : `${identifier(name)}_${this.copy}`;
  }

  /** Any name as a vector. */
  vector(name: Name): string {
    const { scope, uniformity, v } = this.step;
    if (name === uniformity.axis) return `(${v.iota("i64")} + ${this.#firstLane.spell(name)})`;
    if (uniformity.varies(name)) return this.variable(name);
    const type = scope.typeOf(name);
    return v.splat(laneOf(type), `${type === "bool" ? "-" : ""}${identifier(name)}`);
  }

  /** The lanes that are in use and pass `guard`, or `undefined` for all. */
  mask(guard?: Name): string | undefined {
    const masks = [...(this.step.partial ? ["_live"] : []), ...(guard === undefined ? [] : [this.vector(guard)])];
    return masks.join(" & ") || undefined;
  }

  define(name: Name, value: string): void {
    const { out, v, scope } = this.step;
    out.add(`${v.type(laneOf(scope.typeOf(name)))} ${this.variable(name)} = ${value};`);
  }

  /** The header of a loop over the lanes in use. */
  get eachLane(): string {
    return `for (int _lane = 0; _lane < ${this.step.partial ? "_count" : this.step.v.lanes}; _lane++)`;
  }

  instruction(instruction: Instruction): void {
    if (instruction.kind === "store") this.#store(instruction);
    else if (instruction.kind === "check") this.#check(instruction);
    else this.#definition(instruction);
  }

  /** Of a step's vectors that share a line of the cache, only the first asks for it. */
  prefetch(access: Prefetch): void {
    const { scope, v, out } = this.step;
    if ((this.copy * v.lanes * bytesPerElement(scope.dtypeOf(access.buffer))) % CACHE_LINE !== 0) return;
    out.add(`__builtin_prefetch(${this.#firstLane.pointer(access)}, 0, ${access.isNear ? 3 : 2});`);
  }

  /** Stores a vector variable that is no name of the kernel. */
  storeVector(access: Access, variable: string, type: ValueType): void {
    const { scope, uniformity, v, out } = this.step;
    if (uniformity.patternOf(access.index).kind === "contiguous") {
      out.add(`${store(v, scope.dtypeOf(access.buffer), this.#firstLane.pointer(access), variable, this.mask())};`);
    } else {
      out.add(`${this.eachLane} ${this.lane.store(access, `${type === "bool" ? "-" : ""}${variable}[_lane]`)}`);
    }
  }

  #store(effect: Effect & { kind: "store" }): void {
    const { scope, uniformity, v, out } = this.step;
    if (uniformity.patternOf(effect.index).kind !== "contiguous") {
      out.add(`${this.eachLane} ${this.lane.effect(effect)}`);
      return;
    }
    const dtype = scope.dtypeOf(effect.buffer);
    const [pointer, mask] = [this.#firstLane.pointer(effect), this.mask(effect.guard)];
    let value = this.vector(effect.value);
    if (effect.combiner) {
      value = `(${combine(v, effect.combiner, valueTypeOf(dtype), load(v, dtype, pointer, mask), value)})`;
    }
    const streams = this.#streams(effect);
    out.add(`${streams ? stream(v, dtype, pointer, value, streams) : store(v, dtype, pointer, value, mask)};`);
  }

  /** The condition under which a store goes past the cache, if it can. */
  #streams(effect: Effect & { kind: "store" }): string | undefined {
    const { scope, uniformity, v } = this.step;
    const dtype = scope.dtypeOf(effect.buffer);
    const isWhole = uniformity.patternOf(effect.index).kind === "contiguous" && this.mask(effect.guard) === undefined;
    if (!isWhole || effect.combiner || scope.isLoaded(effect.buffer)) return undefined;
    if (!canStream(v, dtype) || this.#splitsLines(dtype)) return undefined;
    return scope.streams(v, dtype, !scope.kernel.body.includes(effect));
  }

  /**
   * A store streams only where it is aligned. This gives, as C, the lanes that a run up to `stop` should take first to
   * align one of the stores of `body`.
   */
  leadOf(body: readonly Statement[], stop: string, extent = Infinity): string | undefined {
    const { scope, uniformity, v } = this.step;
    for (const effect of body) {
      if (effect.kind !== "store") continue;
      const [streams, bytes] = [this.#streams(effect), bytesPerElement(scope.dtypeOf(effect.buffer))];
      if (!streams || extent * bytes < SHORTEST_LED_BYTES) continue;
      const isLong = `${stop} - ${identifier(uniformity.axis)} >= ${SHORTEST_LED_BYTES / bytes}`;
      return `${streams} && ${isLong} ? -(u64)(${this.#firstLane.pointer(effect)}) / ${bytes} % ${v.lanes} : 0`;
    }
    return undefined;
  }

  /** On some processors a gather flushes a line that is half streamed, which costs many times what streaming saves. */
  #splitsLines(dtype: DType): boolean {
    const { scope, uniformity, v, copies } = this.step;
    const isGather = (each: Instruction) =>
      each.kind === "load" && uniformity.patternOf(each.index).kind === "scattered";
    return copies * v.lanes * bytesPerElement(dtype) < CACHE_LINE && instructionsIn(scope.kernel.body).some(isGather);
  }

  #check(check: Effect & { kind: "check" }): void {
    const { v, out, partial } = this.step;
    const failed = v.any(`~${this.vector(check.ok)}${partial ? " & _live" : ""}`);
    out.add(`if (__builtin_expect(${failed}, 0))`, `  ${this.eachLane} ${this.lane.effect(check)}`);
  }

  #definition(definition: Definition): void {
    const { scope, v, out } = this.step;
    const type = scope.typeOf(definition.name);
    const whole = this.#wholeVector(definition);
    this.define(definition.name, whole ?? v.zero(laneOf(type)));
    if (whole !== undefined) return;
    const value = this.lane.expression(definition);
    out.add(`${this.eachLane} ${this.variable(definition.name)}[_lane] = ${type === "bool" ? `-(${value})` : value};`);
  }

  #wholeVector(definition: Definition): string | undefined {
    const { scope, v } = this.step;
    switch (definition.kind) {
      case "toIndex":
        return this.vector(definition.value);
      case "fromIndex":
        return definition.type === "int32" ? this.#narrowIndex(definition.index) : this.#index(definition.index);
      case "index":
        return this.#indexOperation(definition);
      case "inRange":
        return this.#inRange(definition);
      case "load":
        return this.#load(definition);
      case "apply": {
        const { op, type, operands } = definition;
        return applyToVectors(
          v,
          op,
          type,
          operands.map((name) => this.vector(name)),
          scope.typeOf(operands[0]),
        );
      }
      default:
        return undefined;
    }
  }

  /** An index as a vector of int64, safe as an operand. */
  #index(index: Index): string {
    const { uniformity, v } = this.step;
    if (uniformity.patternOf(index).kind === "uniform") return v.splat("i64", this.#firstLane.index(index));
    return parenthesized(indexText(index, (name) => (uniformity.varies(name) ? this.vector(name) : identifier(name))));
  }

  #narrowIndex(index: Index): string {
    const { uniformity, v } = this.step;
    if (uniformity.patternOf(index).kind !== "contiguous") return v.convert(this.#index(index), "i64", "i32");
    return `${v.iota("i32")} + (i32)${parenthesized(this.#firstLane.index(index))}`;
  }

  #indexOperation({ op, operands }: Definition & { kind: "index" }): string | undefined {
    if (op === "isZero" || op === "nonNegative")
      return `-(${this.#index(operands[0])} ${op === "isZero" ? "==" : ">="} 0)`;
    if (op !== "min" && op !== "max") return undefined;
    return combine(this.step.v, op, "int64", this.#index(operands[0]), this.#index(operands[1]));
  }

  #inRange(range: Definition & { kind: "inRange" }): string {
    const { uniformity, v } = this.step;
    const { index, extent } = range;
    if (uniformity.isInterval(range)) {
      const first = parenthesized(this.#firstLane.index(index));
      const below = extent ? ` & ${v.firstLanes(`${this.#firstLane.index(extent)} - ${first}`)}` : "";
      return `~${v.firstLanes(`-${first}`)}${below}`;
    }
    const below = extent ? ` & (${this.#index(index)} < ${this.#index(extent)})` : "";
    return v.maskOf("i64", `(${this.#index(index)} >= 0)${below}`);
  }

  #load(access: Access): string | undefined {
    const { scope, uniformity, v } = this.step;
    const [dtype, pattern, mask] = [
      scope.dtypeOf(access.buffer),
      uniformity.patternOf(access.index),
      this.mask(access.guard),
    ];
    if (pattern.kind === "contiguous") return load(v, dtype, this.#firstLane.pointer(access), mask);
    if (pattern.kind === "scattered")
      return gather(v, dtype, identifier(access.buffer), this.#index(access.index), mask);
    if (pattern.kind !== "strided" || mask !== undefined) return undefined;
    return loadStrided(v, dtype, this.#firstLane.pointer(access), this.#firstLane.index(pattern.stride));
  }
}

/** Searches one table for all values of a step at once. */
function writeBlockSearch(codes: readonly VectorCode[], search: Definition & { kind: "search" }): void {
  const { scope, v, out } = codes[0].step;
  const scalar = new ScalarCode(scope);
  const dtype = scope.dtypeOf(search.buffer);
  const [tree, values, counts] = ["tree", "values", "counts"].map((role) => `_${role}_${search.name}`);
  const count = codes.length * v.lanes;
  const length = scalar.index(search.length);
  scope.setup.add(`${searchTreeType(v, dtype)} ${tree};`).add(`${tree}.table = 0;`);
  out.add(`${laneOf(dtype)} ${values}[${SEARCH_BLOCK}];`, `i64 ${counts}[${count}];`);
  for (const code of codes)
    out.add(`${store(v, widened(dtype), `${values} + ${code.copy * v.lanes}`, code.vector(search.value))};`);
  const call = `${searchMany(v, { dtype, right: search.right })}(&${tree}, ${scalar.pointer(search)}, ${length}, ${values}, ${counts}, ${count});`;
  const masks = codes.map((code) => (search.guard === undefined ? undefined : code.mask(search.guard)));
  out.add(search.guard === undefined ? call : `if (${v.any(masks.map((mask) => `(${mask})`).join(" | "))}) ${call}`);
  for (const code of codes) {
    const [value, mask] = [code.vector(search.value), masks[code.copy]];
    let result = load(v, "int64", `${counts} + ${code.copy * v.lanes}`);
    if (isFloat(dtype))
      result = v.select("i64", v.maskOf(laneOf(dtype), `${value} != ${value}`), v.splat("i64", length), result);
    code.define(search.name, mask === undefined ? result : v.select("i64", mask, result, v.zero("i64")));
  }
}

/** Applies an elementary function to all vectors of a step in one call. */
function writeInTurns(
  codes: readonly VectorCode[],
  { name, op, type, operands }: Definition & { kind: "apply" },
): void {
  const { v, out } = codes[0].step;
  const variables = codes.map((code) => code.variable(name));
  const call = elementaryInTurns(v, op, type, variables);
  for (const code of codes) code.define(name, code.vector(operands[0]));
  out.add(`${call};`);
}

/** Writes an instruction for all vectors of a step, or once if they share it. */
export function writeInstruction(codes: readonly VectorCode[], instruction: Instruction): void {
  const { scope, uniformity, v, out } = codes[0].step;
  const isShared = (index: Index): boolean => uniformity.patternOf(index).kind === "uniform";
  if (uniformity.isUniform(instruction)) {
    out.add(new ScalarCode(scope).statement(instruction));
  } else if (
    instruction.kind === "search" &&
    isSearchedInBlocks(scope.dtypeOf(instruction.buffer)) &&
    isShared(instruction.index) &&
    isShared(instruction.length)
  ) {
    writeBlockSearch(codes, instruction);
  } else if (instruction.kind === "apply" && codes.length > 1 && hasVectorForm(v, instruction.op, instruction.type)) {
    writeInTurns(codes, instruction);
  } else {
    for (const code of codes) code.instruction(instruction);
  }
}
