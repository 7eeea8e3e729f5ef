// Lowers one axis to vectors: an alignment peel, whole steps and a tail.

import { range } from "../../../base/arrays.js";
import { type Instruction, isLoop, type Loop, type Statement } from "../../../kernel/kernel.js";
import { Uniformity } from "../../analysis/uniformity.js";
import {
  add,
  apply,
  BOOL,
  cast,
  constant,
  INT32,
  INT64,
  intrinsic,
  iota,
  sub,
  typeOf,
  where,
} from "../../low/expressions.js";
import type { Expression } from "../../low/ir.js";
import { hasFormula, interleaved } from "../../math/elementary.js";
import { isStreamable, type VectorLoop } from "../schedule.js";
import { isSearchedTogether, searchTogether } from "./block-search.js";
import { ScalarCode } from "./scalar-code.js";
import type { Task } from "./task.js";
import { type Step, VectorCode } from "./vector-code.js";

/** What a loop adds to each step, which it gets as the code of each vector. */
export interface StepWriters {
  innerLoop?(codes: readonly VectorCode[], loop: Loop): void;
  endStep?(codes: readonly VectorCode[]): void;
}

/** Writes an instruction for all vectors of a step, or once if they share it. */
export function writeInstruction(codes: readonly VectorCode[], instruction: Instruction): void {
  const { task, loop, uniformity } = codes[0].step;
  const interleaves = loop.interleave && codes.length > 1;
  if (uniformity.isUniform(instruction)) {
    new ScalarCode(task).statement(instruction);
  } else if (instruction.kind === "search" && isSearchedTogether(codes[0].step, instruction)) {
    searchTogether(codes, instruction);
  } else if (instruction.kind === "apply" && interleaves && hasFormula(instruction.op, instruction.type, task.target)) {
    const { name, op, operands } = instruction;
    const vectors = codes.map((code) => task.b.mutable(code.variable(name).name, code.vector(operands[0])));
    task.b.call(interleaved(op, vectors[0].type, task.target, vectors.length), ...vectors);
  } else {
    for (const code of codes) code.instruction(instruction);
  }
}

/** The lanes that a run up to `stop` takes first to align its streaming stores, as an int32. */
function peelOf(code: VectorCode, body: readonly Statement[], stop: Expression): Expression | undefined {
  const { task, loop, uniformity } = code.step;
  const peel = loop.alignmentPeel;
  const store = body.filter((each) => isStreamable(each, uniformity)).find(({ buffer }) => buffer === peel?.buffer);
  const streams = store && code.streams(store);
  if (!peel || !streams) return undefined;
  const isLong = apply("le", peel.shortest, sub(stop, task.scalar(loop.axis)));
  const misaligned = intrinsic({ name: "untilAligned", length: loop.lanes }, INT32, code.firstLane.pointer(store));
  return where(apply("andAlso", streams, isLong), misaligned, 0);
}

/**
 * Takes the variable of the loop's axis from where it is up to `stop`, which is beyond it. The tail runs the same
 * operations under a mask, so an element's result does not depend on where it lies.
 */
export function lowerVectorLoop(
  task: Task,
  loop: VectorLoop,
  body: readonly Statement[],
  stop: Expression,
  { innerLoop, endStep }: StepWriters,
): void {
  const { b } = task;
  const { lanes, unroll, tail } = loop;
  const uniformity = new Uniformity(loop.axis, body);
  const position = task.scalar(loop.axis);
  const codesOf = (step: Step): VectorCode[] => range(step.unroll).map((copy) => new VectorCode(step, copy));
  const whole = codesOf({ task, loop, uniformity, unroll });

  const writeStep = (codes: readonly VectorCode[]): void => {
    for (const access of loop.prefetches) for (const code of codes) code.prefetch(access);
    for (const statement of body) {
      if (isLoop(statement)) innerLoop?.(codes, statement);
      else if (!uniformity.isUniform(statement)) writeInstruction(codes, statement);
    }
    endStep?.(codes);
  };
  const writeWholeSteps = (condition?: Expression): void => {
    const fits = apply("le", add(position, lanes * unroll), stop);
    b.while(condition ? apply("andAlso", condition, fits) : fits, () => {
      writeStep(whole);
      b.assign(position, add(position, lanes * unroll));
    });
  };
  /** Gives how many lanes it takes. */
  const writeMaskedStep = (most: Expression): Expression => {
    const count = b.let("_count", cast(apply("min", sub(stop, position), most), "int32"));
    const mask = b.let("_live", apply("lt", iota(typeOf("int32", lanes)), count));
    writeStep(codesOf({ task, loop, uniformity, unroll: 1, live: { count, mask } }));
    return cast(count, "int64");
  };

  for (const statement of body)
    if (!isLoop(statement) && uniformity.isUniform(statement)) writeInstruction(whole, statement);
  const peel = tail === "masked" ? peelOf(whole[0], body, stop) : undefined;
  if (peel) {
    // The peel and the tail share one masked step, which keeps the code short.
    const peeled = b.mutable("_peeled", peel);
    b.while(constant(1, BOOL), () => {
      writeWholeSteps(apply("eq", peeled, 0));
      b.if(apply("le", stop, position), () => b.add({ kind: "break" }));
      b.assign(position, add(position, writeMaskedStep(cast(where(apply("eq", peeled, 0), lanes, peeled), "int64"))));
      b.assign(peeled, 0);
    });
    return;
  }
  if (tail !== "folded") writeWholeSteps();
  if (tail === "none") return;
  b.while(apply("lt", position, stop), () => {
    writeMaskedStep(constant(lanes, INT64));
    b.assign(position, add(position, lanes));
  });
}
