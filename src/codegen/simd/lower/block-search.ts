// Searches one table for all values of a step at once, by the scheme of `search.ts`.
//
// On a target that permutes, the first steps take their pivots from registers, and the last compare each value with a
// whole window of the table. Only those in between load pivots one by one.

import { range } from "../../../base/arrays.js";
import { bytesPerElement, type DType, isFloat } from "../../../base/dtype.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import type { Search } from "../../../kernel/kernel.js";
import { valueTypeOf } from "../../../kernel/scalar-ops.js";
import { type Builder, bufferParameter, subroutine } from "../../low/builder.js";
import {
  add,
  apply,
  BOOL,
  bitcast,
  call,
  cast,
  constant,
  INT32,
  INT64,
  intrinsic,
  load,
  mul,
  pointer,
  sub,
  typeOf,
  variable,
  where,
} from "../../low/expressions.js";
import type { Buffer, Expression, Subroutine, Type, Variable } from "../../low/ir.js";
import type { SimdTarget } from "../schedule.js";
import { ScalarCode } from "./scalar-code.js";
import { at, halved, LENGTH, passes, searchOne, suffixOf } from "./search.js";
import type { Step, VectorCode } from "./vector-code.js";

/** What is known of the table that was searched last: its place and length, the values so far, the levels of pivots. */
const TREE = { place: 0, length: 1, searched: 2, levels: 3 };

const [AT, LEVEL, PLACE] = ["at", "level", "place"].map((name) => variable(name, INT64));

/** Builds the subroutine for `count` values. */
class BlockSearch {
  /** Values fill their lanes, and positions are as wide. */
  readonly element: "float32" | "float64" | "int32" | "int64";
  readonly lanes: number;
  /** The values that whole registers hold, which may be more than `count`. */
  readonly paddedCount: number;
  /** A permute of two registers takes a step for a whole vector, while a level has that few pivots. */
  readonly pivotsPerLevel: number;
  readonly levels: number;
  readonly #position: Type;
  readonly #window: number;
  readonly #table: Buffer;
  readonly #values: Buffer;
  readonly #pivots: Buffer;
  readonly #counts = bufferParameter("counts", "int64", true);
  readonly #tree = bufferParameter("tree", "int64", true);

  constructor(
    readonly dtype: DType,
    readonly right: boolean,
    readonly count: number,
    readonly target: SimdTarget,
  ) {
    const bytes = Math.max(4, bytesPerElement(dtype));
    this.element = `${isFloat(dtype) ? "float" : "int"}${bytes === 8 ? 64 : 32}`;
    this.lanes = target.vectorBytes / bytes;
    this.paddedCount = Math.max(count, this.lanes);
    this.pivotsPerLevel = 2 * this.lanes;
    this.levels = Math.log2(this.pivotsPerLevel) + 1;
    this.#position = typeOf(bytes === 8 ? "int64" : "int32");
    this.#window = CACHE_LINE / bytes;
    this.#table = bufferParameter("table", dtype);
    this.#values = bufferParameter("values", this.element);
    this.#pivots = bufferParameter("pivots", this.element, true);
  }

  /** `(table, length, values, counts)`, and with permutes `(tree, pivots, place)`. What a NaN value gives is undefined. */
  subroutine(): Subroutine {
    const { count, target } = this;
    const { element } = this.#position;
    const state = target.hasPermutes ? [this.#tree, this.#pivots, PLACE] : [];
    const parameters = [this.#table, LENGTH, this.#values, this.#counts, ...state];
    const write = (b: Builder): void => {
      if (element === "int32") b.if(apply("le", 2 ** 31 - 1, LENGTH), () => this.#oneByOne(b));
      const starts = b.allocate("starts", element, this.paddedCount);
      const outcomes = b.mutable("outcomes", cast(add(LENGTH, 1), element));
      const one = constant(1, this.#position);
      const hasWindow = apply("le", this.#window, LENGTH);
      const enough = target.hasPermutes ? b.let("enough", where(hasWindow, this.#window + 1, one)) : one;
      if (target.hasPermutes) this.#firstSteps(b, starts, outcomes, enough);
      else this.#eachVector(b, () => b.store(at(starts, AT), constant(0, typeOf(element, this.lanes))));
      this.#middleSteps(b, starts, outcomes, enough);
      if (target.hasPermutes) b.if(apply("lt", 1, outcomes), () => this.#lastSteps(b, starts));
      b.for(AT, { end: count }, () => b.store(at(this.#counts, AT), cast(load(at(starts, AT)), "int64")));
    };
    const name = `search_${count}_${suffixOf(this.dtype, this.right)}`;
    return subroutine(name, parameters, undefined, write, { inlining: "always" });
  }

  #eachVector(b: Builder, write: () => void): void {
    b.for(AT, { end: this.paddedCount, step: this.lanes }, write);
  }

  /** All ones in the lanes whose value, from `first` on, passes its pivot. */
  #passed(pivots: Expression, first: Expression | number): Expression {
    const values = load(at(this.#values, first), this.lanes);
    return bitcast(passes(this.right, cast(pivots, this.element), values), this.#position.element);
  }

  #oneByOne(b: Builder): void {
    const value = cast(load(at(this.#values, AT)), valueTypeOf(this.dtype));
    const found = call(searchOne(this.dtype, this.right), pointer(this.#table), LENGTH, value);
    b.for(AT, { end: this.count }, () => b.store(at(this.#counts, AT), found));
    b.add({ kind: "return" });
  }

  /** `(pivots, table, length, enough)` lists, for each first step, the element that each path of outcomes leads to. */
  #buildTree(): Subroutine {
    const enough = variable("enough", INT64);
    return subroutine(`search_tree_${this.dtype}`, [this.#pivots, this.#table, LENGTH, enough], INT64, (b) => {
      const starts = b.allocate("starts", "int64", 2 * this.pivotsPerLevel);
      const [level, outcomes] = [b.mutable("level", constant(0, INT64)), b.mutable("outcomes", add(LENGTH, 1))];
      b.store(at(starts, 0), 0);
      b.while(apply("andAlso", apply("lt", level, this.levels), apply("lt", enough, outcomes)), () => {
        const [half, paths] = [b.let("half", halved(outcomes)), b.let("paths", apply("shl", 1, level))];
        // Backwards, since a path's start is replaced by those of its two branches.
        b.for(AT, { end: paths }, () => {
          const path = b.let("path", sub(sub(paths, 1), AT));
          const start = b.let("start", load(at(starts, path)));
          const pivot = cast(load(at(this.#table, sub(add(start, half), 1))), this.element);
          b.store(at(this.#pivots, add(mul(level, this.pivotsPerLevel), path)), pivot);
          b.store(at(starts, mul(path, 2)), start);
          b.store(at(starts, add(mul(path, 2), 1)), add(start, half));
        });
        b.assign(level, add(level, 1));
        b.assign(outcomes, sub(outcomes, half));
      });
      return level;
    });
  }

  /** A tree does not pay for a table that only a few values search. */
  #updateTree(b: Builder, enough: Expression): void {
    const known = (field: keyof typeof TREE): Expression => load(at(this.#tree, TREE[field]));
    const note = (field: keyof typeof TREE, value: Expression | number) => b.store(at(this.#tree, TREE[field]), value);
    b.if(apply("orElse", apply("ne", known("length"), LENGTH), apply("ne", known("place"), PLACE)), () => {
      note("place", PLACE);
      note("length", LENGTH);
      note("searched", 0);
      note("levels", 0);
    });
    b.if(apply("le", known("searched"), this.pivotsPerLevel), () => {
      note("searched", add(known("searched"), this.count));
      const operands = [pointer(this.#pivots), pointer(this.#table), LENGTH, cast(enough, "int64")];
      b.if(apply("lt", this.pivotsPerLevel, known("searched")), () =>
        note("levels", call(this.#buildTree(), ...operands)),
      );
    });
  }

  #firstSteps(b: Builder, starts: Buffer, outcomes: Variable, enough: Expression): void {
    const { lanes } = this;
    const zero = constant(0, typeOf(this.#position.element, lanes));
    this.#updateTree(b, enough);
    const vectors = range(this.paddedCount / lanes).map((i) => ({
      first: i * lanes,
      path: b.mutable(`path_${i}`, zero),
      start: b.mutable(`start_${i}`, zero),
    }));
    b.for(LEVEL, { end: load(at(this.#tree, TREE.levels)) }, () => {
      const half = b.let("half", halved(outcomes));
      const [low, high] = ["low", "high"].map((name, i) =>
        b.let(name, load(at(this.#pivots, add(mul(LEVEL, this.pivotsPerLevel), i * lanes)), lanes)),
      );
      for (const [i, { first, path, start }] of vectors.entries()) {
        const passed = b.let(
          `passed_${i}`,
          this.#passed(intrinsic({ name: "permute" }, low.type, low, high, path), first),
        );
        b.assign(path, sub(add(path, path), passed));
        b.assign(start, add(start, apply("and", passed, half)));
      }
      b.assign(outcomes, sub(outcomes, half));
    });
    for (const { first, start } of vectors) b.store(at(starts, first), start);
  }

  /** Pivots are loaded one by one, since a gather instruction is no faster on many CPUs. */
  #middleSteps(b: Builder, starts: Buffer, outcomes: Variable, enough: Expression): void {
    b.while(apply("lt", enough, outcomes), () => {
      const half = b.let("half", halved(outcomes));
      const operands = [pointer(this.#table, sub(cast(half, "int64"), 1)), pointer(starts, AT)];
      const pivots = intrinsic({ name: "loadEach" }, typeOf(valueTypeOf(this.dtype), this.lanes), ...operands);
      const moved = add(load(at(starts, AT), this.lanes), apply("and", this.#passed(pivots, AT), half));
      this.#eachVector(b, () => b.store(at(starts, AT), moved));
      b.assign(outcomes, sub(outcomes, half));
    });
  }

  #lastSteps(b: Builder, starts: Buffer): void {
    // A window that would pass the end is moved back, over elements that are known to be passed.
    const last = b.let("last", cast(sub(LENGTH, this.#window), this.#position.element));
    this.#eachVector(b, () => b.store(at(starts, AT), apply("min", load(at(starts, AT), this.lanes), last)));
    const unroll = Math.min(4, this.count);
    const countBelow = { name: "countBelow", orEqual: this.right, length: this.#window } as const;
    b.for(AT, { end: this.count, step: unroll }, () => {
      for (const i of range(unroll)) {
        const start = b.let(`window_${i}`, cast(load(at(starts, add(AT, i))), "int64"));
        const below = intrinsic(countBelow, INT32, pointer(this.#table, start), load(at(this.#values, add(AT, i))));
        b.store(at(this.#counts, add(AT, i)), add(start, cast(below, "int64")));
      }
    });
    b.add({ kind: "return" });
  }
}

/** All lanes must search the same table. Masks are in the opposite order of `bool`s, so those are left out. */
export const isSearchedTogether = ({ task, uniformity }: Step, { buffer, index, length }: Search): boolean =>
  task.source.dtypeOf(buffer) !== "bool" && uniformity.patternOf([...index, ...length]).kind === "uniform";

export function searchTogether(codes: readonly VectorCode[], search: Search): void {
  const { task, loop } = codes[0].step;
  const { b, target } = task;
  const { name, guard } = search;
  const block = new BlockSearch(task.source.dtypeOf(search.buffer), search.right, codes.length * loop.lanes, target);
  const scalar = new ScalarCode(task);
  const [table, length] = [scalar.pointer(search), scalar.index(search.length)];
  const values = b.allocate(`_values_${name}`, block.element, block.paddedCount);
  const counts = b.allocate(`_counts_${name}`, "int64", block.count);
  for (const i of range(block.paddedCount / loop.lanes))
    b.store(at(values, i * loop.lanes), cast(codes[i % codes.length].vector(search.value), block.element));

  const operands = [table, length, pointer(values), pointer(counts)];
  if (target.hasPermutes) {
    const state = task.lasting(`_tree_${name}`, (setup, treeName) => {
      const tree = setup.allocate(treeName, "int64", Object.keys(TREE).length);
      setup.store(at(tree, TREE.length), -1);
      return [tree, setup.allocate(`_pivots_${name}`, block.element, block.levels * block.pivotsPerLevel)];
    });
    operands.push(...state.map((buffer) => pointer(buffer)), table.index);
  }
  const masks = guard === undefined ? undefined : codes.map((code) => code.mask(guard) as Expression);
  const isWanted =
    masks &&
    intrinsic(
      { name: "any" },
      BOOL,
      masks.reduce((all, mask) => apply("or", all, mask)),
    );
  b.if(isWanted, () => b.call(block.subroutine(), ...operands));

  for (const code of codes) {
    const [value, found] = [code.vector(search.value), load(at(counts, code.copy * loop.lanes), loop.lanes)];
    const result = isFloat(block.dtype) ? where(apply("ne", value, value), length, found) : found;
    code.define(name, masks ? where(masks[code.copy], result, 0) : result);
  }
}
