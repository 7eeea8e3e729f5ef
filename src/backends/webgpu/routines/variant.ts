// WGSL has no templates, so a hand-written shader is compiled behind a generated head: its constants, its arguments, a
// few functions for each buffer, which hide how the elements lie there, and an entry point that calls `run(group, thread)`.

import { type DType, isHalf } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import type { Shader } from "../gpu.js";
import HALVES from "../native/halves.wgsl.js";

/**
 * A buffer `x` has `x_word(at)`, or `set_x_word(at, word)` if it is written. One of floats has `x_at(at)` and
 * `x_four(at, step, count)`, which gives zeros from `count` on, or `set_x_four(at, count, values)`.
 */
export interface Binding {
  /** Of several, the shader's variable `stack` picks one. With none, `HAS_X` is false and the buffer reads as zeros. */
  readonly memories: readonly Memory[];
  readonly isWritten?: boolean;
  /** That of its floats. */
  readonly dtype?: DType;
  /** Whether its fours are whole and contiguous, and start at multiples of 4. */
  readonly isAligned?: boolean;
}

/** One launch. The source, the constants and the kinds of buffers make up the variant. */
export interface Dispatch {
  /** The name stands for the text. */
  readonly source: { readonly name: string; readonly text: string };
  readonly constants: { readonly THREADS: number } & Readonly<Record<string, number | boolean>>;
  readonly buffers: Readonly<Record<string, Binding>>;
  /** Each is a `u32`, or a `vec4u` that is filled up with zeros. A variant always has the same ones. */
  readonly args: Readonly<Record<string, number | readonly number[]>>;
  readonly workgroups: number;
}

export function keyOf({ source, constants, buffers }: Dispatch): string {
  let key = source.name;
  for (const name in constants) key += ` ${constants[name]}`;
  for (const name in buffers) {
    const { memories, dtype, isAligned } = buffers[name];
    key += ` ${memories.length}${dtype}${isAligned}`;
  }
  return key;
}

/** The same launch, with every buffer read and written element by element. */
export function unaligned(dispatch: Dispatch): Dispatch {
  const buffers = Object.entries(dispatch.buffers).map(([name, binding]) => [name, { ...binding, isAligned: false }]);
  return { ...dispatch, buffers: Object.fromEntries(buffers) };
}

const words = new Uint32Array(128);

/** The bytes of `args` in the shader, which last until the next call. */
export function wordsOf({ args, workgroups }: Dispatch): Uint32Array {
  let at = 0;
  words[at++] = workgroups;
  for (const name in args) {
    const value = args[name];
    if (typeof value === "number") words[at++] = value;
    else {
      at += -at & 3;
      for (let i = 0; i < 4; i++) words[at++] = value[i] ?? 0;
    }
  }
  return words.subarray(0, at);
}

function wordTypeOf({ dtype, isAligned }: Binding): string {
  if (!dtype) return "u32";
  if (isHalf(dtype)) return isAligned ? "vec2u" : "u32";
  return isAligned ? "vec4f" : "f32";
}

/** `statement` for the array that `stack` picks. */
function onStack(arrays: readonly string[], statement: (array: string) => string): string {
  if (arrays.length === 1) return statement(arrays[0]);
  const cases = arrays.map((array, i) => `${i === 0 ? "default" : `case ${i}`} { ${statement(array)} }`);
  return `switch stack { ${cases.join(" ")} }`;
}

function readers(name: string, binding: Binding, arrays: readonly string[]): string[] {
  const [{ dtype, isAligned }, type] = [binding, wordTypeOf(binding)];
  const read = arrays.length === 0 ? `return ${type}();` : onStack(arrays, (array) => `return ${array}[at];`);
  const word = `fn ${name}_word(at: u32) -> ${type} { ${read} }`;
  if (!dtype) return [word];
  const four = (body: string) => `fn ${name}_four(at: u32, step: u32, count: u32) -> vec4f { ${body} }`;
  if (isAligned) {
    const values = isHalf(dtype) ? `vec4(from_${dtype}(word.x), from_${dtype}(word.y))` : "word";
    return [word, four(`let word = ${name}_word(at / 4); return ${values};`)];
  }
  const element = isHalf(dtype) ? `from_${dtype}(${name}_word(at / 2))[at % 2]` : `${name}_word(at)`;
  return [
    word,
    `fn ${name}_at(at: u32) -> f32 { return ${element}; }`,
    four(`
  var values = vec4f();
  for (var i = 0u; i < 4; i++) { if (i < count) { values[i] = ${name}_at(at + i * step); } }
  return values;
`),
  ];
}

/** Whether two threads may write one word. */
const sharesWords = ({ isWritten, dtype, isAligned }: Binding): boolean =>
  isWritten === true && dtype !== undefined && isHalf(dtype) && !isAligned;

function writers(name: string, binding: Binding, arrays: readonly string[]): string[] {
  const { dtype, isAligned } = binding;
  const half = (array: string) =>
    `atomicAnd(&${array}[at / 2], 0xffff0000u >> (at % 2 * 16)); atomicOr(&${array}[at / 2], word << (at % 2 * 16));`;
  const write = onStack(arrays, sharesWords(binding) ? half : (array) => `${array}[at] = word;`);
  const word = `fn set_${name}_word(at: u32, word: ${wordTypeOf(binding)}) { ${write} }`;
  if (!dtype) return [word];
  const [stored, packed] = isHalf(dtype)
    ? [`to_${dtype}(values)`, "stored.xz | (stored.yw << vec2(16))"]
    : ["values", "stored"];
  const stores = isAligned
    ? `set_${name}_word(at / 4, ${packed});`
    : `for (var i = 0u; i < 4; i++) { if (i < count) { set_${name}_word(at + i, stored[i]); } }`;
  return [word, `fn set_${name}_four(at: u32, count: u32, values: vec4f) {\n  let stored = ${stored};\n  ${stores}\n}`];
}

/** More workgroups than one dimension of a launch holds go on along the second. */
const ENTRY_POINT = `
var<private> stack: u32;

@compute @workgroup_size(THREADS)
fn main(
  @builtin(workgroup_id) id: vec3u,
  @builtin(num_workgroups) grid: vec3u,
  @builtin(local_invocation_index) thread: u32,
) {
  let group = id.y * grid.x + id.x;
  if (group < args.workgroups) { run(group, thread); }
}
`;

/**
 * For the bound of a loop with a long body. An adapter in software takes seconds to compile such a loop
 * unrolled, and gains little, so there the bound is hidden from its compiler.
 */
const tripsFunction = (isSoftware: boolean): string =>
  `fn trips(count: u32) -> u32 { return count${isSoftware ? " * min(args.workgroups, 1)" : ""}; }`;

export function shaderOf(dispatch: Dispatch, isSoftware: boolean): Shader {
  const { source, constants, buffers, args } = dispatch;
  const fields = Object.entries(args).map(([name, value]) => `${name}: ${typeof value === "number" ? "u32" : "vec4u"}`);
  const lines = [
    ...Object.entries(constants).map(
      ([name, value]) => `const ${name} = ${value}${typeof value === "number" ? "u" : ""};`,
    ),
    `struct Arguments { workgroups: u32, ${fields.join(", ")} }`,
    "@group(0) @binding(0) var<uniform> args: Arguments;",
  ];
  const bindings: Shader["bindings"][number][] = [];
  for (const [name, binding] of Object.entries(buffers)) {
    const arrays = binding.memories.map((_, i) => `${name}_${i}`);
    const type = sharesWords(binding) ? "atomic<u32>" : wordTypeOf(binding);
    lines.push("", `const HAS_${name.toUpperCase()} = ${arrays.length > 0};`);
    for (const array of arrays) {
      const number = bindings.push(binding.isWritten ? "storage" : "read-only-storage");
      const access = binding.isWritten ? "read_write" : "read";
      lines.push(`@group(0) @binding(${number}) var<storage, ${access}> ${array}: array<${type}>;`);
    }
    lines.push(...(binding.isWritten ? writers : readers)(name, binding, arrays));
  }
  const hasHalves = Object.values(buffers).some(({ dtype }) => dtype && isHalf(dtype));
  return {
    name: source.name,
    source: [...lines, ENTRY_POINT, tripsFunction(isSoftware), hasHalves ? HALVES : "", source.text].join("\n"),
    argumentBytes: 16 * Math.ceil(wordsOf(dispatch).length / 4),
    bindings,
  };
}
