// A kernel's sizes and numbers are written into its code until they are seen to change; from then on they are passed.
// So a function that is traced again for another size or number soon needs no new kernel, and the steps of an unrolled
// loop share theirs.

import { memoized } from "../base/arrays.js";
import { BoundedMap } from "../base/bounded-map.js";
import { environment } from "../base/environment.js";
import { checkKernel } from "./check.js";
import { type EmitContext, type Emitted, emit, isPassable } from "./emit.js";
import type { Kernel } from "./kernel.js";
import type { Nest } from "./nest.js";
import type { ValueType } from "./scalar-ops.js";

/** A kernel's constants, with `undefined` for those that are passed. */
type Constants = readonly (number | undefined)[];

interface Variant {
  readonly constants: Constants;
  readonly program: number;
}

const REMEMBERED_FORMS = 512;
const REMEMBERED_VARIANTS = 32;
/** So many kernels of a program that differ only in incidental constants become one. */
const FEWEST_SHARING = 3;

/** A kernel without the constants that could be passed. */
const formOf = ({ kernel }: Emitted): string =>
  JSON.stringify(kernel, function (this: { kind?: string; type: ValueType; factors?: unknown[] }, key, value) {
    if (key === "value" && this.kind === "constant") return isPassable(this.type, value) ? 0 : String(value);
    return key === "coefficient" && (Math.abs(value) !== 1 || this.factors?.length === 0) ? 0 : value;
  });

const keyOf = (constants: Constants): string => constants.map((value) => (Object.is(value, -0) ? "-0" : value)).join();

/** What `a` and `b` agree on. */
const common = (a: Constants, b: Constants): Constants =>
  a.map((constant, i) => (Object.is(constant, b[i]) ? constant : undefined));

/** The constants that each of a program's kernels keeps, once those that are nearly the same have become so. */
function sharedConstants(kernels: readonly Emitted[], forms: readonly string[]): Constants[] {
  const own = kernels.map(({ constants }): Constants => constants.map(({ value }) => value));
  const families = new Map<string, number[]>();
  for (const [i, { kernel, constants }] of kernels.entries()) {
    const essential = constants.map(({ value, isIncidental }) =>
      isIncidental || kernel.isRepeated ? undefined : value,
    );
    memoized(families, forms[i] + keyOf(essential), () => []).push(i);
  }
  for (const family of families.values()) {
    const members = family.map((i) => own[i]);
    if (!kernels[family[0]].kernel.isRepeated && new Set(members.map(keyOf)).size < FEWEST_SHARING) continue;
    const shared = members.reduce(common);
    for (const i of family) own[i] = shared;
  }
  return own;
}

/** The kernels that one function has needed so far. */
export class KernelHistory {
  readonly #variants = new BoundedMap<string, Variant[]>(REMEMBERED_FORMS);
  #program = 0;

  /** Kernels of one program that differ in their sizes are different work, and no sign of change. */
  beginProgram(): void {
    this.#program++;
  }

  /** Emits the kernels of a plan. Equal ones are one object. */
  emit(nests: readonly (readonly [Nest, Omit<EmitContext, "isPassed">])[]): Emitted[] {
    const exact = nests.map(([nest, context]) => emit(nest, { ...context, isPassed: () => false }));
    const forms = exact.map(formOf);
    const kernels = new Map<Variant, Kernel>();
    const isChecking = environment("FULMEN_CHECK_PASSES");
    return sharedConstants(exact, forms).map((wanted, i) => {
      const [[nest, context], variant] = [nests[i], this.#variantFor(forms[i], wanted)];
      const emitted = variant.constants.includes(undefined)
        ? emit(nest, { ...context, isPassed: (position) => variant.constants[position] === undefined })
        : exact[i];
      if (isChecking) checkKernel(emitted.kernel);
      return { ...emitted, kernel: memoized(kernels, variant, () => emitted.kernel) };
    });
  }

  #variantFor(form: string, wanted: Constants): Variant {
    const variants = memoized(this.#variants, form, () => []);
    const misfits = ({ constants }: Variant) =>
      constants.filter((constant, i) => constant !== undefined && !Object.is(constant, wanted[i])).length;
    const known = variants.find((candidate) => misfits(candidate) === 0);
    if (known) return known;

    const [nearest] = variants
      .filter(({ program }) => program < this.#program)
      .reverse()
      .sort((a, b) => misfits(a) - misfits(b));
    const variant = { constants: nearest ? common(wanted, nearest.constants) : wanted, program: this.#program };
    if (variants.push(variant) > REMEMBERED_VARIANTS) variants.shift();
    return variant;
  }
}
