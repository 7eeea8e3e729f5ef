// Vectors of the GCC and Clang extension, and the few operations on them that C has no operator for.
//
// Where an instruction must be named, it is by inline assembly: both compilers take it, one template serves every
// register width, and it spares the quarter of a second that reading `immintrin.h` takes.

import type { DType } from "../../../base/dtype.js";
import type { Element } from "../../../codegen/low/ir.js";
import type { CpuTarget } from "../../../host/vector-units.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import SHUFFLE_H from "../native/shuffle.h.js";
import type { CPrinter } from "../render/printer.js";

/** What a lane holds in a register. A `bool` is an `i32` mask of all ones or none, and narrow integers are widened. */
export type Lane = "f32" | "f64" | "i32" | "i64" | "u32" | "u64";

/** Narrow elements only pass through vectors on their way to and from memory. */
export type CType = Lane | "i8" | "u8" | "i16" | "u16";

export function laneOf(dtype: DType | Element): Lane {
  if (dtype === "float16" || dtype === "bfloat16") return "f32";
  return bytesOf(TYPE_NAMES[dtype]) < 4 ? "i32" : (TYPE_NAMES[dtype] as Lane);
}

export const bytesOf = (element: CType): number => Number(element.slice(1)) / 8;

/** The signed integer of a lane's width. */
export const integerOf = (lane: Lane): Lane => (bytesOf(lane) === 8 ? "i64" : "i32");

/** The ending of x86 instructions on packed floats. */
export const packed = (lane: Lane): string => (bytesOf(lane) === 8 ? "pd" : "ps");

/** GCC would make each of these conversions in two halves. */
const WIDENINGS: Record<string, string> = {
  f32_to_f64: "vcvtps2pd",
  i32_to_f64: "vcvtdq2pd",
  i32_to_i64: "vpmovsxdq",
  u16_to_i32: "vpmovzxwd",
};

/** Writes expressions on vectors of one length, and defines the types and functions that they need. */
export class Vectors {
  constructor(
    readonly printer: CPrinter,
    readonly lanes: number,
  ) {}

  get target(): CpuTarget {
    return this.printer.target;
  }

  get isAvx512(): boolean {
    return this.target.isa === "AVX-512";
  }

  get isAvx(): boolean {
    return this.isAvx512 || this.target.isa === "AVX2";
  }

  withLanes(lanes: number): Vectors {
    return this.printer.vectors({ lanes });
  }

  type(element: CType): string {
    return this.printer.definitions.define(
      `${element}x${this.lanes}`,
      (name) => `typedef ${element} ${name} __attribute__((vector_size(${this.lanes * bytesOf(element)})));`,
    );
  }

  get mask(): string {
    return this.type("i32");
  }

  /** Defines the function `name` for this length, and gives what it is called. */
  helper(result: string, name: string, parameters: string, body: () => string): string {
    return this.printer.scalar.helper(result, `${name}x${this.lanes}`, parameters, body);
  }

  /** Calls, and defines, a function whose parameters `a`, `b`, … and whose result are all vectors of `lane`. */
  call(name: string, lane: Lane, operands: readonly string[], body: (type: string) => string): string {
    const type = this.type(lane);
    const parameters = operands.map((_, position) => `${type} ${"abcd"[position]}`).join(", ");
    return `${this.helper(type, `${name}_${lane}`, parameters, () => body(type))}(${operands.join(", ")})`;
  }

  /** A vector with `element(0)`, `element(1)`, and so on. */
  of(lane: Lane, element: (position: number) => string | number): string {
    return `(${this.type(lane)}){${Array.from({ length: this.lanes }, (_, position) => element(position)).join(", ")}}`;
  }

  zero(lane: Lane): string {
    return `(${this.type(lane)}){0}`;
  }

  splat(lane: Lane, scalar: string): string {
    return `${this.helper(this.type(lane), `splat_${lane}`, `${lane} x`, () => `return ${this.of(lane, () => "x")};`)}(${scalar})`;
  }

  /** 0, 1, 2, … */
  iota(lane: Lane): string {
    return `${this.helper(this.type(lane), `iota_${lane}`, "void", () => `return ${this.of(lane, (position) => position)};`)}()`;
  }

  /** Converts each lane as a C cast would. */
  convert(vector: string, from: CType, to: CType): string {
    if (from === to) return vector;
    const [name, type] = [`${from}_to_${to}`, this.type(to)];
    const body = this.#conversion(name, type, this.lanes * Math.max(bytesOf(from), bytesOf(to)));
    if (body === undefined) return `__builtin_convertvector(${vector}, ${type})`;
    return `${this.helper(type, name, `${this.type(from)} x`, () => body)}(${vector})`;
  }

  /** Statements that convert `x` in fewer instructions than the compiler would, if it fills a register before or after. */
  #conversion(name: string, type: string, widerBytes: number): string | undefined {
    if (!this.isAvx || widerBytes !== this.target.vectorBytes) return undefined;
    if (name in WIDENINGS) return `${type} y;\n  __asm__("${WIDENINGS[name]} %1, %0" : "=v"(y) : "v"(x));\n  return y;`;
    if (name !== "i64_to_i32" || this.isAvx512) return undefined;
    const [low, high] = [0, 1].map((half) => `(${type})${this.half("i64", "x", half)}`);
    return `return ${this.shuffle("i32", low, high, (position) => 2 * position)};`;
  }

  /** Selects by a condition as wide as the lanes, which a comparison of them gives. */
  blend(lane: Lane, condition: string, ifTrue: string, ifFalse: string): string {
    const [type, bits] = [this.type(lane), this.type(integerOf(lane))];
    const body = () => `return (${type})((chosen & (${bits})a) | (~chosen & (${bits})b));`;
    const select = this.helper(type, `select_${lane}`, `${bits} chosen, ${type} a, ${type} b`, body);
    return `${select}(${condition}, ${ifTrue}, ${ifFalse})`;
  }

  /** A mask as the bits of an AVX-512 mask register. */
  maskBits(mask: string): string {
    const body = () => `u16 bits;
  __asm__("vpmovd2m %1, %0" : "=k"(bits) : "v"(mask));
  return bits;`;
    return `${this.helper("u16", "mask_bits_i32", `${this.mask} mask`, body)}(${mask})`;
  }

  /** Whether any lane of a mask is set. */
  any(mask: string): string {
    const body = () => {
      if (this.isAvx512) return `return ${this.maskBits("mask")} != 0;`;
      if (this.isAvx)
        return 'int signs;\n  __asm__("vmovmskps %1, %0" : "=r"(signs) : "x"(mask));\n  return signs != 0;';
      const words = Array.from({ length: this.lanes / 2 }, (_, position) => `pairs.words[${position}]`);
      return `union { ${this.mask} mask; u64 words[${words.length}]; } pairs = {mask};
  return (${words.join(" | ")}) != 0;`;
    };
    return `${this.helper("int", "any_i32", `${this.mask} mask`, body)}(${mask})`;
  }

  /** Picks lanes from two vectors laid end to end. */
  shuffle(lane: Lane, a: string, b: string, source: (position: number) => number): string {
    this.printer.definitions.define("SHUFFLE", () => SHUFFLE_H);
    const positions = Array.from({ length: this.lanes }, (_, position) => source(position));
    return `SHUFFLE(${this.type(integerOf(lane))}, ${a}, ${b}, ${positions.join(", ")})`;
  }

  /** The lower (0) or the upper (1) lanes of `vector`. */
  half(lane: Lane, vector: string, half: number): string {
    return `(${this.#halves(lane)}){${vector}}.halves[${half}]`;
  }

  joined(lane: Lane, halves: readonly string[]): string {
    return `(${this.#halves(lane)}){.halves = {${halves.join(", ")}}}.whole`;
  }

  #halves(lane: Lane): string {
    const [whole, half] = [this.type(lane), this.withLanes(this.lanes / 2).type(lane)];
    const write = (name: string) => `typedef union { ${whole} whole; ${half} halves[2]; } ${name};`;
    return this.printer.definitions.define(`${whole}_halves`, write);
  }

  /** The same as `fma`, in the register of `a`. */
  hornerStep(lane: Lane, a: string, b: string, c: string): string {
    if (!this.isAvx) return this.fma(lane, a, b, c);
    const body = () => `__asm__("vfmadd213${packed(lane)} %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));\n  return a;`;
    return this.call("horner_step", lane, [a, b, c], body);
  }

  /** `a * b + c`, rounded once where the CPU can. */
  fma(lane: Lane, a: string, b: string, c: string): string {
    return this.call("fma", lane, [a, b, c], () => {
      if (this.target.isa === "generic") return "return a * b + c;";
      const shape = `${this.lanes}${lane === "f32" ? "s" : "d"}`;
      return this.isAvx
        ? `__asm__("vfmadd231${packed(lane)} %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));\n  return c;`
        : `__asm__("fmla %0.${shape}, %1.${shape}, %2.${shape}" : "+w"(c) : "w"(a), "w"(b));\n  return c;`;
    });
  }
}
