// A kernel becomes two functions: a task that runs a range of rows, and an entry that shares the rows out.

import { bytesPerElement } from "../../../base/dtype.js";
import { inOrderOfSources, inTiles, type Staging, type TileShape } from "../../../codegen/analysis/tiles.js";
import { narrowIndices } from "../../../codegen/legalize/narrow.js";
import type { Target } from "../../../host/vector-units.js";
import { type Axis, isLoop, type Kernel, type Loop } from "../../../kernel/kernel.js";
import { namesIn } from "../../../kernel/queries.js";
import { Definitions } from "../../c-family/definitions.js";
import { indexText, parenthesized, TYPE_NAMES } from "../../c-family/syntax.js";
import { Scalars } from "../scalars.js";
import { STAGED_PITCH, STAGED_SIDE, stageTile } from "../simd/transposition.js";
import { Vectors } from "../simd/vectors.js";
import type { Unit } from "../unit.js";
import { identifier } from "./identifier.js";
import { Lines } from "./lines.js";
import { LoopWriter } from "./loops.js";
import { type KernelPlan, planAlongLoops, planKernel, planTile, type VectorPlan } from "./plan.js";
import { reuseAcrossLoops } from "./reuse.js";
import { ScalarCode } from "./scalar-code.js";
import { KernelScope, type ScratchBuffer } from "./scope.js";

/** Threads part pointwise work at multiples of this many rows, so that they share no line of the cache. */
const POINTWISE_GRAIN = 64;

const STAGED_TILE: TileShape = { side: STAGED_SIDE, elementStride: STAGED_PITCH, lineStride: 1 };
/** With nothing staged: a cache line of float32. Longer sides would thrash the cache where strides are powers of two. */
const PLAIN_TILE: TileShape = { ...STAGED_TILE, side: 16 };

const ONCE: Axis = { name: "$once", extent: [{ coefficient: 1, factors: [] }] };

interface Schedule {
  readonly scope: KernelScope;
  readonly plan: KernelPlan;
  readonly stagings: readonly Staging[];
  readonly condition?: string;
}

const extentText = ({ extent }: Axis): string => parenthesized(indexText(extent, identifier));

const productText = (axes: readonly Axis[], type: string): string =>
  `(${type})${axes.map(extentText).join(" * ") || "1"}`;

/** Defines the kernel's parameters, its prelude, and `_rows`. */
function preamble(scope: KernelScope): string[] {
  const { buffers, scalars, prelude, axes } = scope.kernel;
  const code = new ScalarCode(scope);
  return [
    ...buffers.map(({ name, dtype, written }, position) => {
      const type = `${written ? "" : "const "}${TYPE_NAMES[dtype]} *restrict`;
      return `${type} ${identifier(name)} = POINTER(_call->arguments[${position}]);`;
    }),
    ...scalars.map(({ name }, position) => {
      return `const ${TYPE_NAMES[scope.typeOf(name)]} ${identifier(name)} = _call->arguments[${buffers.length + position}];`;
    }),
    ...prelude.map((definition) => code.statement(definition)),
    `const i64 _rows = ${productText(axes, "i64")};`,
  ];
}

/** Walks from the row `_begin` to `_end` like an odometer. `writeRun` takes the last axis up to `_stop`. */
function walkRows(out: Lines, axes: readonly Axis[], writeRun: () => void): void {
  const names = axes.map(({ name }) => identifier(name));
  const last = axes.length - 1;
  if (last === 0) {
    out.add(`i64 ${names[0]} = _begin, _stop = _end;`);
    writeRun();
    return;
  }
  out.add("i64 _rest = _begin;");
  for (let axis = last; axis > 0; axis--) {
    out.add(`i64 ${names[axis]} = _rest % ${extentText(axes[axis])};`, `_rest /= ${extentText(axes[axis])};`);
  }
  out.add(`i64 ${names[0]} = _rest;`);
  out.block("for (i64 _left = _end - _begin; _left > 0;)", () => {
    const [position, extent] = [names[last], extentText(axes[last])];
    out.add(
      `const i64 _stop = ${position} + _left < ${extent} ? ${position} + _left : ${extent};`,
      `_left -= _stop - ${position};`,
    );
    writeRun();
    out.add(`${position} = 0, ${names[last - 1]}++;`);
    for (let axis = last - 1; axis > 0; axis--) {
      out.add(`if (${names[axis]} == ${extentText(axes[axis])}) ${names[axis]} = 0, ${names[axis - 1]}++;`);
    }
  });
}

function stagingText(code: ScalarCode, { target, dtype, source, origin, stride, lines, length }: Staging): string {
  const stage = stageTile(new Vectors(code.scope.scalars, code.scope.target, 1), dtype);
  const from = `${code.pointer({ buffer: source, index: origin })}, ${code.index(stride)}`;
  return `${stage}(${identifier(target)}, ${from}, ${code.index(lines)}, ${code.index(length)});`;
}

function writeRows({ scope, plan, stagings }: Schedule): Lines {
  const { axes, body } = scope.kernel;
  const out = new Lines();
  const [loops, code] = [new LoopWriter(scope, out), new ScalarCode(scope)];
  const writeRow = (): void => {
    for (const statement of body) {
      if (isLoop(statement)) {
        out.add(...stagings.map((staging) => stagingText(code, staging)));
        loops.loopAcrossLanes(statement, plan.loops.get(statement) as VectorPlan);
      } else out.add(code.statement(statement));
    }
  };
  if (axes.length === 0) writeRow();
  else {
    const position = identifier(axes[axes.length - 1].name);
    walkRows(out, axes, () => {
      if (plan.rows) loops.vectorLoop(plan.rows, "_stop", body);
      else out.block(`for (; ${position} < _stop; ${position}++)`, writeRow);
    });
  }
  return out;
}

/** The cycles of the whole launch, from true extents wherever they are known before the rows run. */
function cyclesText({ kernel: { scalars, prelude }, stepsText }: KernelScope, { cost }: KernelPlan): string {
  const known = new Set([...scalars, ...prelude].map(({ name }) => name));
  const steps = ({ axes }: Loop): string =>
    axes.every(({ extent }) => namesIn(extent).every((name) => known.has(name))) ? productText(axes, "f64") : stepsText;
  const loops = [...cost.perStep].map(([loop, cycles]) => ` + ${steps(loop)} * ${cycles.toFixed(2)}`);
  return `_rows * (${cost.fixed.toFixed(2)}${loops.join("")})`;
}

function grainOf({ rows, cost }: KernelPlan): number {
  if (rows === undefined) return 1;
  return cost.perStep.size === 0 ? POINTWISE_GRAIN : rows.lanes * rows.copies;
}

function withAxisInEachLoop(kernel: Kernel): Kernel {
  const body = kernel.body.map((statement) =>
    isLoop(statement) && statement.axes.length === 0 ? { ...statement, axes: [ONCE] } : statement,
  );
  return { ...kernel, body };
}

/** The first whose condition holds is the one to run. The last has none. */
function schedule(given: Kernel, scalars: Scalars, target: Target): Schedule[] {
  const found = inTiles(given, (staged) => (staged.length > 0 ? STAGED_TILE : PLAIN_TILE));
  const tiled = found && inOrderOfSources(found);
  const { kernel = withAxisInEachLoop(given), stagings = [] } = tiled ?? {};
  const scopeOf = (chosen: Kernel, scratch: readonly ScratchBuffer[]) =>
    new KernelScope(chosen, scratch, scalars, target, tiled && `${tiled.shape.side ** 2}`);
  const tileBytes = STAGED_SIDE * STAGED_PITCH * bytesPerElement("float64");
  const scope = scopeOf(
    kernel,
    stagings.map(({ target: name, dtype }, position) => ({ name, dtype, offset: position * tileBytes })),
  );
  const plain = { scope, plan: tiled && stagings.length > 0 ? planTile(scope, tiled) : planKernel(scope), stagings };
  const reuse = plain.plan.rows ? undefined : reuseAcrossLoops(kernel);
  if (!reuse) return [plain];
  const reusing = scopeOf(reuse.kernel, reuse.scratch);
  const condition = reuse.bounds.map(([axis, most]) => `${extentText(axis)} <= ${most}`).join(" && ");
  const quick = { scope: reusing, plan: planAlongLoops(reusing), stagings, condition };
  return condition ? [quick, plain] : [quick];
}

/** The function that runs a range of rows, the start that the entry shares with it, and the entry's call of it. */
function renderTask(scheduled: Schedule) {
  const { scope, plan, condition } = scheduled;
  const start = preamble(scope);
  // The prelude runs in both functions, and may need something set up.
  const entryStart = [...scope.setup, ...start].join("\n  ");
  const preludeSetup = scope.setup.size;
  for (const { name, dtype, offset } of scope.scratch) {
    scope.setup.add(`${TYPE_NAMES[dtype]} *restrict ${identifier(name)} = _scratch + ${offset};`);
  }
  const rows = writeRows(scheduled);
  const taskStart = [entryStart, ...[...scope.setup].slice(preludeSetup)].join("\n  ");
  const taskEnd = [...scope.teardown].map((statement) => `\n  ${statement}`).join("");
  const taskName = (name: string): string => `${name}_${condition ? "short_" : ""}rows`;

  const text = (name: string): string => `static __attribute__((noinline, noclone))
void ${taskName(name)}(const void *_context, i64 _begin, i64 _end, void *_scratch) {
  const Call *_call = _context;
  ${taskStart}
${rows}${taskEnd}
}`;
  const call = (name: string): string => {
    const run = scope.kernel.collides
      ? `${taskName(name)}(_call, 0, _rows, 0)`
      : `distribute(_call, ${taskName(name)}, _call, _rows, ${grainOf(plan)}, ${cyclesText(scope, plan)})`;
    return `if (_rows > 0${condition ? ` && ${condition}` : ""}) ${run};`;
  };
  return { entryStart, text, call };
}

/** The function takes the kernel's buffers, then its scalars. */
export function renderKernel(kernel: Kernel, target: Target): Unit {
  const definitions = new Definitions();
  const tasks = schedule(narrowIndices(kernel), new Scalars(definitions), target).map(renderTask);
  const text = (name: string): string => `${tasks.map((task) => task.text(name)).join("\n\n")}

void ${name}(const Call *_call) {
  ${tasks[0].entryStart}
  ${tasks.map((task) => task.call(name)).join("\n  else ")}
}`;
  return { kind: "kernel", definitions, text };
}
