// Counts the elements of a sorted table that come before a value. No search branches on what it finds.
//
// All use one scheme. The count is one of `outcomes` numbers from `start` on; a step looks at the element before
// `start + outcomes / 2`, moves `start` there if that element is passed, and keeps the larger half of `outcomes`.
// So the steps' sizes depend on the length alone, and many values can take them side by side.

import { type DType, isFloat } from "../../../base/dtype.js";
import { valueTypeOf } from "../../../kernel/scalar-ops.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import type { Scalars } from "../scalars.js";
import { load, loadEach, store } from "./memory.js";
import { ALWAYS_INLINED, bytesOf, integerOf, type Lane, laneOf, packed, type Vectors } from "./vectors.js";

export interface SearchKind {
  readonly dtype: DType;
  readonly right: boolean;
}

const suffixOf = ({ dtype, right }: SearchKind): string => `${right ? "right" : "left"}_${dtype}`;

const passes = ({ right }: SearchKind, element: string, value: string): string =>
  `${element} ${right ? "<=" : "<"} ${value}`;

/** The function `(table, length, value)`. */
export function searchOne(scalars: Scalars, kind: SearchKind): string {
  const { dtype } = kind;
  const parameters = `const ${TYPE_NAMES[dtype]} *table, i64 length, ${TYPE_NAMES[valueTypeOf(dtype)]} value`;
  const body = () => `i64 start = 0;
  for (i64 outcomes = length + 1, half; (half = outcomes / 2) > 0; outcomes -= half)
    start += half & -(i64)(${passes(kind, scalars.decode(dtype, "table[start + half - 1]"), "value")});
  return ${isFloat(dtype) ? "value != value ? length : " : ""}start;`;
  return scalars.helper("i64", `search_${suffixOf(kind)}`, parameters, body);
}

/** The function `(table, length, value, &last)`, which first tries its last result: queries often come in order. */
export function searchNear(scalars: Scalars, kind: SearchKind): string {
  const { dtype } = kind;
  const parameters = `const ${TYPE_NAMES[dtype]} *table, i64 length, ${TYPE_NAMES[valueTypeOf(dtype)]} value, i64 *last`;
  const passed = (position: string) => `(${passes(kind, scalars.decode(dtype, `table[${position}]`), "value")})`;
  const body = () => `i64 guess = *last;
  if (guess > 0 && guess < length && ${passed("guess - 1")} & !${passed("guess")}) return guess;
  return *last = ${searchOne(scalars, kind)}(table, length, value);`;
  return scalars.helper("i64", `search_near_${suffixOf(kind)}`, parameters, body);
}

/** Whether `searchMany` takes this dtype. Masks are in the opposite order. */
export const isSearchedInBlocks = (dtype: DType): boolean => dtype !== "bool";

/** The dtype that fills the lanes which hold `dtype`, and in which `searchMany` takes its values. */
export const widened = (dtype: DType): DType =>
  bytesOf(TYPE_NAMES[dtype]) >= 4 ? dtype : isFloat(dtype) ? "float32" : "int32";

/** The most values that `searchMany` takes at once. */
export const SEARCH_BLOCK = 64;

/** On x86, a permute of two registers takes a step for a whole vector while a level has that few pivots. */
const treeLevels = (v: Vectors): number => Math.log2(2 * v.lanes) + 1;

/** The last steps compare a value with this many neighbours, if the table has them: an AVX-512 vector, or two of AVX2. */
const windowOf = (lane: Lane): number => 64 / bytesOf(lane);

/** The type of the variable in which `searchMany` keeps what it knows of a table. It starts with `table` at 0. */
export function searchTreeType(v: Vectors, dtype: DType): string {
  const [element, lane] = [TYPE_NAMES[dtype], laneOf(dtype)];
  const lanes = v.target.vectorBytes / bytesOf(lane);
  const levels = treeLevels(v.withLanes(lanes));
  const top = v.isAvx
    ? ` int searched, levels; ${lane} pivots[${levels}][${2 * lanes}] __attribute__((aligned(64)));`
    : "";
  const write = (name: string) => `typedef struct { const ${element} *table; i64 length;${top} } ${name};`;
  return v.scalars.definitions.define(`search_tree_${dtype}`, write);
}

/** Lists, for each of the first steps, the element that each path of earlier outcomes leads to. */
function plant(v: Vectors, dtype: DType): string {
  const element = TYPE_NAMES[dtype];
  const body = () => `i64 starts[${4 * v.lanes}], outcomes = length + 1;
  starts[0] = 0;
  int level = 0;
  for (; level < ${treeLevels(v)} && outcomes > enough; level++, outcomes -= outcomes / 2)
    for (int path = (1 << level) - 1; path >= 0; path--) {
      i64 start = starts[path];
      tree->pivots[level][path] = ${v.scalars.decode(dtype, "table[start + outcomes / 2 - 1]")};
      starts[2 * path] = start, starts[2 * path + 1] = start + outcomes / 2;
    }
  tree->levels = level;`;
  return v.helper(
    "void",
    `plant_${dtype}`,
    `${searchTreeType(v, dtype)} *tree, const ${element} *table, i64 length, int enough`,
    body,
  );
}

/** Picks lanes from two vectors laid end to end, by a vector of positions. */
function pick(v: Vectors, lane: Lane, low: string, high: string, positions: string): string {
  const [vector, integers] = [v.type(lane), v.type(integerOf(lane))];
  const body = () => {
    if (v.isAvx512)
      return `__asm__("vpermt2${packed(lane)} %2, %1, %0" : "+v"(low) : "v"(positions), "v"(high));\n  return low;`;
    // AVX2 permutes only words of 32 bits by a variable.
    return `${integers} words = ${bytesOf(lane) === 8 ? "(positions << 1 | positions << 33) + (1LL << 32)" : "positions"};
  __asm__("vpermps %0, %1, %0" : "+x"(low) : "x"(words));
  __asm__("vpermps %0, %1, %0" : "+x"(high) : "x"(words));
  return ${v.blend(lane, `positions > ${v.lanes - 1}`, "high", "low")};`;
  };
  const parameters = `${vector} low, ${vector} high, ${integers} positions`;
  return `${v.helper(vector, `pick_${lane}`, parameters, body)}(${low}, ${high}, ${positions})`;
}

function topSteps(v: Vectors, kind: SearchKind): string {
  const { dtype } = kind;
  const lane = laneOf(dtype);
  const [vector, integers] = [v.type(lane), v.type(integerOf(lane))];
  const [low, high] = ["", ` + ${v.lanes}`].map((offset) => load(v, widened(dtype), `tree->pivots[level]${offset}`));
  const pointer = "starts + first";
  const few = 2 * v.lanes;
  return `if (tree->table != table || tree->length != length)
    tree->table = table, tree->length = length, tree->searched = tree->levels = 0;
  // A tree does not pay for a table that only a few values search.
  if (tree->searched <= ${few} && (tree->searched += count) > ${few}) ${plant(v, dtype)}(tree, table, length, enough);
  ${integers} paths[${SEARCH_BLOCK / v.lanes}] = {0}, reached[${SEARCH_BLOCK / v.lanes}] = {0};
  for (int level = 0; level < tree->levels; level++, outcomes -= outcomes / 2) {
    ${vector} low = ${low}, high = ${high};
    _Pragma("GCC unroll 8") for (int at = 0; at * ${v.lanes} < count; at++) {
      ${vector} pivots = ${pick(v, lane, "low", "high", "paths[at]")};
      ${integers} passed = ${passes(kind, "pivots", load(v, widened(dtype), `values + at * ${v.lanes}`))};
      paths[at] += paths[at] - passed;
      reached[at] += passed & (${integerOf(lane)})(outcomes / 2);
    }
  }
  _Pragma("GCC unroll 8") for (int first = 0; first < count; first += ${v.lanes})
    ${store(v, bytesOf(lane) === 8 ? "int64" : "int32", pointer, `reached[first / ${v.lanes}]`)};`;
}

/** Pivots are loaded one by one, since a gather instruction is no faster on many CPUs. */
function middleSteps(v: Vectors, kind: SearchKind): string {
  const lane = laneOf(kind.dtype);
  const position = integerOf(lane);
  return `for (${position} half; outcomes > enough; outcomes -= half) {
    half = outcomes / 2;
    const ${TYPE_NAMES[kind.dtype]} *ahead = table + half - 1;
    _Pragma("GCC unroll 1") for (int first = 0; first < count; first += ${v.lanes}) {
      ${position} *start = starts + first;
      ${v.type(lane)} pivots = ${loadEach(v, kind.dtype, (at) => `ahead[start[${at}]]`)};
      *(${v.type(position)} *)start += (${passes(kind, "pivots", load(v, widened(kind.dtype), "values + first"))}) & half;
    }
  }`;
}

/** Statements that set `counts[at]` from the window at `starts[at]`. */
function compareWindow(v: Vectors, kind: SearchKind): string {
  const lane = laneOf(kind.dtype);
  const part = (offset: string) => load(v, kind.dtype, `table + starts[at]${offset}`);
  if (v.isAvx512) {
    const predicate = kind.right ? "le" : "lt";
    const compare = isFloat(kind.dtype)
      ? `vcmp${predicate}${packed(lane)}`
      : `vpcmp${predicate}${lane === "i64" ? "q" : "d"}`;
    return `__asm__("${compare} %2, %1, %0" : "=k"(passed) : "v"(${part("")}), "v"(value));
      counts[at] = starts[at] + __builtin_popcount(passed);`;
  }
  return `${v.type(integerOf(lane))} both;
      __asm__("vpackssdw %2, %1, %0" : "=x"(both) : "x"(${passes(kind, part(""), "value")}), "x"(${passes(kind, part(` + ${v.lanes}`), "value")}));
      __asm__("vpmovmskb %1, %0" : "=r"(passed) : "x"(both));
      counts[at] = starts[at] + (u32)__builtin_popcount(passed) / ${bytesOf(lane) / 2};`;
}

function lastSteps(v: Vectors, kind: SearchKind): string {
  const lane = laneOf(kind.dtype);
  return `if (outcomes > 1) {
    // A window that would pass the end is moved back, over elements that are known to be passed.
    ${integerOf(lane)} last = length - ${windowOf(lane)};
    for (int at = 0; at < count; at++) starts[at] = starts[at] < last ? starts[at] : last;
    _Pragma("GCC unroll 4") for (int at = 0; at < count; at++) {
      u32 passed;
      ${v.type(lane)} value = ${v.splat(lane, "values[at]")};
      ${compareWindow(v, kind)}
    }
    return;
  }`;
}

/**
 * The function `(&tree, table, length, values, counts, count)` for a constant `count`. `values` has room for
 * `SEARCH_BLOCK`. What a NaN value gives is left to the caller to replace.
 */
export function searchMany(vectors: Vectors, kind: SearchKind): string {
  const lane = laneOf(kind.dtype);
  const v = vectors.withLanes(vectors.target.vectorBytes / bytesOf(lane));
  const position = integerOf(lane);
  const overlong = `if (length >= 0x7fffffff) {
    for (int at = 0; at < count; at++) counts[at] = ${searchOne(v.scalars, kind)}(table, length, values[at]);
    return;
  }`;
  const body = () =>
    [
      ...(position === "i32" ? [overlong] : []),
      `${position} starts[${SEARCH_BLOCK}] __attribute__((aligned(64))), outcomes = length + 1;`,
      `const int enough = ${v.isAvx ? `length >= ${windowOf(lane)} ? ${windowOf(lane) + 1} : ` : ""}1;`,
      v.isAvx ? topSteps(v, kind) : "__builtin_memset(starts, 0, sizeof starts);",
      middleSteps(v, kind),
      ...(v.isAvx ? [lastSteps(v, kind)] : []),
      "for (int at = 0; at < count; at++) counts[at] = starts[at];",
    ].join("\n  ");
  const parameters = `${searchTreeType(v, kind.dtype)} *tree, const ${TYPE_NAMES[kind.dtype]} *table, i64 length, const ${lane} *values, i64 *counts, int count`;
  return v.helper(ALWAYS_INLINED, `search_many_${suffixOf(kind)}`, parameters, body);
}
