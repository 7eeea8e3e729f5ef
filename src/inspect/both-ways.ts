// `FULMEN_JIT=check`: a call runs compiled, is taken back, and runs again as plain code. The two must agree.

import { type FloatDType, isFloat } from "../base/dtype.js";
import { UsageError } from "../base/errors.js";
import { userLocation } from "../base/location.js";
import { load, store } from "../base/places.js";
import { leavesOf } from "../base/tree.js";
import type { JitPrograms } from "../frontend/jit/jit-programs.js";
import { dataOf, type TensorData } from "../frontend/operator/reading.js";
import type { Prepared } from "../frontend/programs/programs.js";
import { Cell } from "../frontend/tensor/cell.js";
import { describe } from "../frontend/tensor/describe.js";
import { Storage } from "../frontend/tensor/storage.js";
import { SymInt } from "../frontend/tensor/sym-int.js";
import { Tensor } from "../frontend/tensor/tensor.js";

/** Fused code rounds in another order. These are shares of a tensor's largest element. */
const TOLERANCES: Record<FloatDType, number> = { float16: 2e-2, bfloat16: 1e-1, float32: 1e-3, float64: 1e-8 };

interface Seen {
  readonly name: string;
  readonly kind: string;
  readonly elements: TensorData | [];
  readonly tolerance: number;
}

const see = (name: string, tree: unknown): Seen[] =>
  leavesOf(tree).map((leaf, i, all) => ({
    name: all.length > 1 ? `item ${i} of ${name}` : name,
    kind: describe(leaf instanceof SymInt ? leaf.size : leaf),
    elements: leaf instanceof Tensor ? dataOf(leaf) : [],
    tolerance: leaf instanceof Tensor && isFloat(leaf.dtype) ? TOLERANCES[leaf.dtype] : 0,
  }));

function difference(compiled: Seen | undefined, plain: Seen): string | undefined {
  if (compiled?.kind !== plain.kind) return `${plain.name} is ${compiled?.kind} compiled, and ${plain.kind} plain`;
  const { elements } = plain;
  let largest = 0;
  for (const x of elements) if (Number.isFinite(Number(x))) largest = Math.max(largest, Math.abs(Number(x)));
  const isNear = (a: number | bigint, b: number | bigint) =>
    a === b || Object.is(a, b) || (plain.tolerance > 0 && Math.abs(Number(a) - Number(b)) <= plain.tolerance * largest);
  const at = elements.findIndex((element: number | bigint, i) => !isNear(element, compiled.elements[i]));
  return at < 0
    ? undefined
    : `element ${at} of ${plain.name} is ${compiled.elements[at]} compiled, and ${elements[at]} plain`;
}

/** Gives the plain call's result, whose effects are the ones that stay. */
export function runBothWays(programs: JitPrograms, prepared: Prepared, callPlainly: () => unknown): unknown {
  const { recording } = prepared.program;
  const storages = recording.storagesOf(prepared.call.tensors);
  const before = storages.map((storage) => storage.snapshot());
  const histories = prepared.call.tensors.map(({ variable }) => [variable, variable.history] as const);
  const places = recording.placesOf(prepared.call).map(([owner, key]) => [owner, key, load(owner, key)] as const);
  const observe = (result: unknown): Seen[] => [
    ...see("the result", result),
    ...places.flatMap(([owner, key]) => see(owner instanceof Cell ? owner.name : key, load(owner, key))),
  ];
  const seeStorage = (storage: Storage) => see("a tensor that it writes to", Tensor.over(storage, [storage.length]));

  let compiled: Seen[];
  let left: Storage[];
  try {
    compiled = observe(programs.run(prepared));
    left = storages.map(({ dtype, device, length, block }) => new Storage(dtype, device, length, block));
  } finally {
    for (const [i, storage] of storages.entries()) storage.block = before[i].block;
    for (const [variable, history] of histories) variable.history = history;
    for (const place of places) store(...place);
  }
  let result: unknown;
  try {
    result = callPlainly();
  } finally {
    for (const snapshot of before) snapshot.release();
  }
  const plain = observe(result);
  // A write moves a borrowed storage to another block.
  for (const [i, storage] of storages.entries()) {
    if (storage.block === left[i].block) continue;
    compiled.push(...seeStorage(left[i]));
    plain.push(...seeStorage(storage));
  }
  const fault =
    plain.length === compiled.length
      ? plain.map((seen, i) => difference(compiled[i], seen)).find(Boolean)
      : "the results differ in structure";
  if (!fault) return result;
  throw new UsageError(
    `FULMEN_JIT=check: in the call at ${userLocation()}, ${fault}. If the function reads a JavaScript value that has changed since it was traced, pass that as an argument`,
  );
}
