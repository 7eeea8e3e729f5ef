// Sorts the body of a loop by when its parts run. A thread first starts the loads of all of its vectors, so that many
// bytes are in flight, and then computes lane by lane.

import type { Definition, Instruction, Load, Name } from "../../kernel/kernel.js";
import { Uniformity } from "../analysis/uniformity.js";

export type Check = Extract<Instruction, { kind: "check" }>;

export interface Phases {
  readonly uniformity: Uniformity;
  /** What the lanes of a vector have in common. */
  readonly uniform: Definition[];
  readonly uniformChecks: Check[];
  /** The loads whose lanes are evenly spaced. */
  readonly vectorLoads: Load[];
  readonly perLane: Instruction[];
}

/** The loads that follow a store to their buffer. They can't be started early, nor can that store be put off. */
export function loadsAfterStores(body: readonly Instruction[]): Set<Instruction> {
  const stored = new Set<Name>();
  const loads = new Set<Instruction>();
  for (const instruction of body) {
    if (instruction.kind === "store") stored.add(instruction.buffer);
    if (instruction.kind === "load" && stored.has(instruction.buffer)) loads.add(instruction);
  }
  return loads;
}

/** The lanes are steps of `axis`. */
export function splitIntoPhases(body: readonly Instruction[], axis: Name): Phases {
  const late = loadsAfterStores(body);
  const uniformity = new Uniformity(axis, body, late);
  const phases: Phases = { uniformity, uniform: [], uniformChecks: [], vectorLoads: [], perLane: [] };
  const isEvenlySpaced = ({ index, guard }: Load): boolean =>
    uniformity.patternOf(index).kind !== "scattered" && !(guard && uniformity.varies(guard));

  for (const instruction of body) {
    const isUniform = uniformity.isUniform(instruction);
    if (isUniform && "name" in instruction) phases.uniform.push(instruction);
    else if (isUniform && instruction.kind === "check") phases.uniformChecks.push(instruction);
    else if (instruction.kind === "load" && !late.has(instruction) && isEvenlySpaced(instruction))
      phases.vectorLoads.push(instruction);
    else phases.perLane.push(instruction);
  }
  return phases;
}
