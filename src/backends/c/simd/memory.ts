// Moves vectors from and to memory. Where there is a mask, the memory of its unset lanes is never touched.

import type { Buffer } from "../../../codegen/low/ir.js";
import { parenthesized, TYPE_NAMES } from "../../c-family/syntax.js";
import { decodeHalves, encodeHalves } from "./halves.js";
import { bytesOf, type CType, integerOf, type Lane, packed, type Vectors } from "./vectors.js";

export type BufferDType = Buffer["dtype"];

const isNarrow = (element: CType): boolean => bytesOf(element) < 4;

/** The lane that holds an element's bits. */
const registerOf = (element: CType): Lane => (isNarrow(element) ? "i32" : (element as Lane));

/** The letter for an element's width in x86 instructions. */
const widthLetter = (element: CType): string => ({ 1: "b", 2: "w", 4: "d", 8: "q" })[bytesOf(element)] as string;

/** Compilers vectorise a conversion only if it doubles or halves the width. */
function resize(v: Vectors, vector: string, from: CType, to: CType): string {
  if (bytesOf(from) !== 1 && bytesOf(to) !== 1) return v.convert(vector, from, to);
  return v.convert(v.convert(vector, from, "i16"), "i16", to);
}

/** The memory operand of inline assembly that moves a whole vector at `p`. */
const wholeVector = (v: Vectors, element: CType): string => `*(${element}(*)[${v.lanes}])p`;

function loadInstruction(element: CType): string {
  if (!isNarrow(element)) return `vmovu${packed(element as Lane)}`;
  return `vpmov${element.startsWith("u") ? "z" : "s"}x${widthLetter(element)}d`;
}

const storeInstruction = (element: CType): string =>
  isNarrow(element) ? `vpmovd${widthLetter(element)}` : `vmovu${packed(element as Lane)}`;

const wideMask = (v: Vectors, element: CType): string =>
  v.convert("mask", "i32", bytesOf(element) === 8 ? "i64" : "i32");

function decode(v: Vectors, dtype: BufferDType, bits: string): string {
  if (dtype === "float16" || dtype === "bfloat16") return decodeHalves(v, dtype, bits);
  return dtype === "bool" ? `-${bits}` : bits;
}

function encode(v: Vectors, dtype: BufferDType, value: string): string {
  if (dtype === "float16" || dtype === "bfloat16") return encodeHalves(v, dtype, value);
  return dtype === "bool" ? `${parenthesized(value)} & 1` : value;
}

function loadBody(v: Vectors, element: CType): string {
  if (v.isAvx && isNarrow(element)) {
    return `${v.type("i32")} x;
  __asm__("${loadInstruction(element)} %1, %0" : "=v"(x) : "m"(${wholeVector(v, element)}));
  return x;`;
  }
  return `${v.type(element)} x;
  __builtin_memcpy(&x, p, sizeof x);
  return ${resize(v, "x", element, registerOf(element))};`;
}

const hasMaskedMoves = (v: Vectors, element: CType): boolean => v.isAvx512 || (v.isAvx && !isNarrow(element));

const loadWhole = (v: Vectors, element: CType): string =>
  v.helper(v.type(registerOf(element)), `load_${element}`, `const ${element} *p`, () => loadBody(v, element));

function maskedLoadBody(v: Vectors, element: CType): string {
  const start = `${v.type(registerOf(element))} x = {0};`;
  if (!hasMaskedMoves(v, element)) {
    return `if (!${v.any("~mask")}) return ${loadWhole(v, element)}(p);
  ${start}
  if (!${v.any("mask")}) return x;
  for (int lane = 0; lane < ${v.lanes}; lane++) x[lane] = mask[lane] ? p[lane] : 0;
  return x;`;
  }
  const memory = `"m"(${wholeVector(v, element)})`;
  const load = v.isAvx512
    ? `__asm__("${loadInstruction(element)} %1, %0%{%2%}%{z%}" : "=v"(x) : ${memory}, "Yk"(${v.maskBits("mask")}));`
    : `__asm__("vmaskmov${packed(element as Lane)} %1, %2, %0" : "=x"(x) : ${memory}, "x"(${wideMask(v, element)}));`;
  return `${start}\n  ${load}\n  return x;`;
}

/** Consecutive elements from `pointer` on, and 0 outside `mask`. */
export function load(v: Vectors, dtype: BufferDType, pointer: string, mask?: string): string {
  const element = TYPE_NAMES[dtype];
  const [type, p] = [v.type(registerOf(element)), `const ${element} *p`];
  if (mask === undefined && dtype === "float16" && v.isAvx) {
    const body = () => `${v.type("f32")} x;
  __asm__("vcvtph2ps %1, %0" : "=v"(x) : "m"(${wholeVector(v, element)}));
  return x;`;
    return `${v.helper(v.type("f32"), "load_float16", p, body)}(${pointer})`;
  }
  if (mask === undefined) return decode(v, dtype, `${loadWhole(v, element)}(${pointer})`);
  const name = v.helper(type, `load_masked_${element}`, `${p}, ${v.mask} mask`, () => maskedLoadBody(v, element));
  return decode(v, dtype, `${name}(${pointer}, ${mask})`);
}

/** The elements at the `offsets` in memory, which are as wide as the lanes. */
export function loadEach(v: Vectors, dtype: BufferDType, pointer: string, offsets: string): string {
  const element = TYPE_NAMES[dtype];
  const lane = registerOf(element);
  const body = () => `return ${v.of(lane, (position) => `p[offsets[${position}]]`)};`;
  const name = v.helper(
    v.type(lane),
    `load_each_${element}`,
    `const ${element} *p, const ${integerOf(lane)} *offsets`,
    body,
  );
  return decode(v, dtype, `${name}(${pointer}, ${offsets})`);
}

/** Elements `stride` apart. */
export function loadStrided(v: Vectors, dtype: BufferDType, pointer: string, stride: string): string {
  const element = TYPE_NAMES[dtype];
  const body = () => `return ${v.of(registerOf(element), (lane) => `p[${lane} * stride]`)};`;
  const name = v.helper(
    v.type(registerOf(element)),
    `load_strided_${element}`,
    `const ${element} *p, i64 stride`,
    body,
  );
  return decode(v, dtype, `${name}(${pointer}, ${stride})`);
}

/** The elements at a vector of int64 `offsets`, and 0 outside `mask`. */
export function gather(v: Vectors, dtype: BufferDType, pointer: string, offsets: string, mask?: string): string {
  const element = TYPE_NAMES[dtype];
  const lane = registerOf(element);
  const body = () => {
    if (!v.isAvx512 || isNarrow(element)) {
      return `static const ${element} zero = 0;
  return ${v.of(lane, (position) => `*(mask[${position}] ? p + offsets[${position}] : &zero)`)};`;
    }
    return `${v.type(lane)} x = {0};
  u16 bits = ${v.maskBits("mask")};
  __asm__("vgatherq${packed(lane)} (%2,%3,${bytesOf(lane)}), %0%{%1%}"
          : "+&v"(x), "+Yk"(bits) : "r"(p), "v"(offsets), "m"(*(const ${element}(*)[1 << 30])p));
  return x;`;
  };
  const parameters = `const ${element} *p, ${v.type("i64")} offsets, ${v.mask} mask`;
  const name = v.helper(v.type(lane), `gather_${element}`, parameters, body);
  return decode(v, dtype, `${name}(${pointer}, ${offsets}, ${mask ?? v.splat("i32", "-1")})`);
}

function storeBody(v: Vectors, element: CType): string {
  if (v.isAvx512 && isNarrow(element)) {
    return `__asm__("${storeInstruction(element)} %1, %0" : "=m"(${wholeVector(v, element)}) : "v"(x));`;
  }
  return `${v.type(element)} elements = ${resize(v, "x", registerOf(element), element)};
  __builtin_memcpy(p, &elements, sizeof elements);`;
}

const storeParameters = (v: Vectors, element: CType): string => `${element} *p, ${v.type(registerOf(element))} x`;

const storeWhole = (v: Vectors, element: CType): string =>
  v.helper("void", `store_${element}`, storeParameters(v, element), () => storeBody(v, element));

function maskedStoreBody(v: Vectors, element: CType): string {
  if (!hasMaskedMoves(v, element)) {
    return `if (!${v.any("~mask")}) ${storeWhole(v, element)}(p, x);
  else
    for (int lane = 0; lane < ${v.lanes}; lane++)
      if (mask[lane]) p[lane] = x[lane];`;
  }
  const memory = `"+m"(${wholeVector(v, element)})`;
  return v.isAvx512
    ? `__asm__("${storeInstruction(element)} %1, %0%{%2%}" : ${memory} : "v"(x), "Yk"(${v.maskBits("mask")}));`
    : `__asm__("vmaskmov${packed(element as Lane)} %1, %2, %0" : ${memory} : "x"(x), "x"(${wideMask(v, element)}));`;
}

/** Stores to consecutive elements from `pointer` on. */
export function store(v: Vectors, dtype: BufferDType, pointer: string, value: string, mask?: string): string {
  const element = TYPE_NAMES[dtype];
  const operands = `${pointer}, ${encode(v, dtype, value)}`;
  if (mask === undefined) return `${storeWhole(v, element)}(${operands})`;
  const parameters = `${storeParameters(v, element)}, ${v.mask} mask`;
  return `${v.helper("void", `store_masked_${element}`, parameters, () => maskedStoreBody(v, element))}(${operands}, ${mask})`;
}

/** A store that goes past the cache if `wanted`, which saves reading the line first. */
export function stream(v: Vectors, dtype: BufferDType, pointer: string, value: string, wanted: string): string {
  const element = TYPE_NAMES[dtype];
  const narrowed = () => `${v.type(element)} elements;
  __asm__("${storeInstruction(element)} %1, %0" : "=v"(elements) : "v"(x));`;
  const body = () => `${isNarrow(element) ? narrowed() : `${v.type(element)} elements = x;`}
  if (wanted && (u64)p % sizeof elements == 0) __asm__("vmovntps %1, %0" : "=m"(${wholeVector(v, element)}) : "v"(elements));
  else __builtin_memcpy(p, &elements, sizeof elements);`;
  const parameters = `${storeParameters(v, element)}, int wanted`;
  return `${v.helper("void", `stream_${element}`, parameters, body)}(${pointer}, ${encode(v, dtype, value)}, ${wanted})`;
}
