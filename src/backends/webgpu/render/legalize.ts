// Takes a lowered kernel through the passes that leave only what WGSL has.

import { memoized } from "../../../base/arrays.js";
import { environment } from "../../../base/environment.js";
import { type Fact, Facts } from "../../../codegen/legalize/facts.js";
import { flatten, Names } from "../../../codegen/legalize/flatten.js";
import { narrowToWords } from "../../../codegen/legalize/low-words.js";
import { promote } from "../../../codegen/legalize/promote.js";
import { simplify } from "../../../codegen/legalize/simplify.js";
import { type Placement, storeInWords } from "../../../codegen/legalize/storage.js";
import { checkSubroutine } from "../../../codegen/low/check.js";
import { apply, constant, typeOf, UINT32, variable } from "../../../codegen/low/expressions.js";
import {
  type Block,
  type Buffer,
  type Expression,
  isBuffer,
  type Subroutine,
  type Variable,
} from "../../../codegen/low/ir.js";
import { mapExpressions, walk } from "../../../codegen/low/visit.js";
import { maxThreadsOf } from "../../../codegen/simt/geometry.js";
import { lower } from "../../../codegen/simt/lower.js";
import type { Schedule } from "../../../codegen/simt/schedule.js";
import { isLoop, type Kernel, type Name } from "../../../kernel/kernel.js";
import type { Argument } from "./arguments.js";
import type { Binding } from "./bindings.js";
import { selectOperations } from "./operations.js";

export const MAX_WORKGROUPS = 65_535;
/** The most rows of a launch, and the most steps of a loop. */
export const MAX_POINTS = 2 ** 30 - 1;

/** The entry point defines these. */
export const [THREAD, WORKGROUP, WORKGROUPS] = ["thread", "workgroup", "workgroups"].map((name) =>
  variable(name, UINT32),
);

export interface LegalKernel {
  /** One for each binding. */
  readonly buffers: readonly Buffer[];
  /** Those that the body reads. */
  readonly arguments: readonly Argument[];
  readonly body: Block;
}

/** The positions of the scalars that are extents. The passes take them to be at most `MAX_POINTS`. */
export function extentScalars({ axes, body, scalars }: Kernel): number[] {
  const extents = [...axes, ...body.filter(isLoop).flatMap((loop) => loop.axes)].map(({ extent }) => extent);
  const names = extents.flatMap((extent) =>
    extent.length === 1 && extent[0].factors.length === 1 && extent[0].coefficient > 0 ? extent[0].factors : [],
  );
  return scalars.flatMap(({ name }, position) => (names.includes(name) ? position : []));
}

class Legalizer {
  readonly #arguments = new Map<Name, Argument>();
  readonly #given = new Map<Name, Partial<Fact>>();

  constructor(
    readonly kernel: Kernel,
    readonly schedule: Schedule,
  ) {
    this.#given.set(THREAD.name, { range: [0, maxThreadsOf(schedule) - 1] });
    this.#given.set(WORKGROUP.name, { range: [0, MAX_WORKGROUPS - 1] });
    this.#given.set(WORKGROUPS.name, { range: [1, MAX_WORKGROUPS] });
  }

  legalize(bindings: readonly Binding[]): LegalKernel {
    const nested = lower(this.kernel, this.schedule);
    const names = new Names([...nested.parameters, THREAD, WORKGROUP, WORKGROUPS].map(({ name }) => name));
    const lowered = flatten(nested, names);
    const extents = extentScalars(this.kernel);
    for (const [position, scalar] of (lowered.parameters.filter((each) => !isBuffer(each)) as Variable[]).entries())
      this.#argument(
        scalar,
        ({ launch }) => launch.scalars[position],
        extents.includes(position) ? { range: [0, MAX_POINTS] } : {},
      );
    const placements = new Map<Name, Placement>();
    const buffers = bindings.map((binding) => this.#place(binding, lowered.parameters as Buffer[], placements));

    const body = mapExpressions(lowered.body, (each) => this.#fromLaunch(each));
    const stored = storeInWords({ ...lowered, body }, placements, this.kernel.collides, names);
    const variables = [...this.#arguments.values()].map((argument) => argument.variable);
    let code: Subroutine = { ...stored, parameters: [...buffers, ...variables, THREAD, WORKGROUP, WORKGROUPS] };
    const facts = new Facts(this.#given);
    // The branches that the first round folds leave more to promote.
    const tidy = (each: Subroutine) => simplify(promote(each, names), facts, names);
    for (const pass of [tidy, tidy, (each: Subroutine) => narrowToWords(each, facts)]) {
      code = pass(code);
      if (environment("FULMEN_CHECK_PASSES")) checkSubroutine(code);
    }

    const read = new Set(walk(code.body).map((node) => (node.kind === "variable" ? node.name : "")));
    const passed = (code.parameters as Variable[]).filter(({ name }) => read.has(name) && this.#arguments.has(name));
    return {
      buffers,
      arguments: passed.map((narrowed) => ({
        ...(this.#arguments.get(narrowed.name) as Argument),
        variable: narrowed,
      })),
      body: selectOperations(code.body),
    };
  }

  #argument(defined: Variable, valueIn: Argument["valueIn"], fact: Partial<Fact> = {}): Variable {
    this.#given.set(defined.name, fact);
    return memoized(this.#arguments, defined.name, () => ({ variable: defined, valueIn })).variable;
  }

  /** Gives the binding's words. They have the dtype of their elements if they can, which reads better. */
  #place(
    { buffers: positions, written }: Binding,
    buffers: readonly Buffer[],
    placements: Map<Name, Placement>,
  ): Buffer {
    const [first, isPack] = [buffers[positions[0]], positions.length > 1];
    const keepsDtype =
      !isPack && (first.dtype === "int32" || (first.dtype === "float32" && !(written && this.kernel.collides)));
    const name = isPack ? (written ? "packed_outputs" : "packed_inputs") : first.name;
    const words: Buffer = { name, dtype: keepsDtype ? first.dtype : "uint32", space: "global", written };
    for (const position of positions) {
      const start = variable(`${buffers[position].name}_start`, UINT32);
      const offset = isPack
        ? this.#argument(start, ({ offsets }) => offsets[position] / 4, { divisor: 4 })
        : constant(0, UINT32);
      placements.set(buffers[position].name, { words, offset });
    }
    return words;
  }

  /** What a launch says, in the entry point's terms. A workgroup has one dimension, whatever the shape of its block. */
  #fromLaunch(expression: Expression): Expression {
    if (expression.kind === "apply" && expression.op === "cast" && expression.type.element === "float32") {
      const [operand] = expression.operands;
      const passed =
        operand.kind === "variable" && operand.type.element === "float64" && this.#arguments.get(operand.name);
      // The host rounds a passed number, which saves a kernel of float32 from emulating float64.
      if (passed) return this.#argument(variable(`${operand.name}_rounded`, typeOf("float32")), passed.valueIn);
    }
    if (expression.kind !== "intrinsic" || !("axis" in expression.intrinsic)) return expression;
    const { name, axis } = expression.intrinsic;
    if (name === "blockIndex" || name === "gridSize") return name === "blockIndex" ? WORKGROUP : WORKGROUPS;
    if (name === "blockSize") return this.#blockSize(axis);
    const width = this.#blockSize("x");
    if (axis === "y") return apply("quotient", THREAD, width);
    return width.kind === "constant" && width.value === maxThreadsOf(this.schedule)
      ? THREAD
      : apply("and", THREAD, apply("sub", width, 1));
  }

  #blockSize(axis: "x" | "y"): Expression {
    const { geometry } = this.schedule;
    const fixed = geometry.kind === "fixed" ? geometry.block : geometry.kind === "byRows" ? geometry.many : undefined;
    if (fixed) return constant(fixed[axis], UINT32);
    return this.#argument(variable(`block_${axis}`, UINT32), ({ block }) => block[axis], {
      range: [1, maxThreadsOf(this.schedule)],
    });
  }
}

export const legalize = (kernel: Kernel, schedule: Schedule, bindings: readonly Binding[]): LegalKernel =>
  new Legalizer(kernel, schedule).legalize(bindings);
