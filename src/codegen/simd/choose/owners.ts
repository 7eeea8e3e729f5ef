// Whether the threads can share a scatter out by where it stores.

import type { Access, Index, Instruction, Kernel, Name, Term } from "../../../kernel/kernel.js";
import { constantOf, instructionsIn, namesIn } from "../../../kernel/queries.js";
import { Uniformity } from "../../analysis/uniformity.js";
import type { Ownership } from "../schedule.js";

/** For a shorter run, finding its owner would cost about as much as storing it. */
const SHORTEST_RUN = 8;

function isMultiple({ coefficient, factors }: Term, length: Index): boolean {
  const uses = (name: Name, among: readonly Name[]) => among.filter((each) => each === name).length;
  const divides = (own: Term) => own.factors.every((name) => uses(name, own.factors) <= uses(name, factors));
  return length.length === 1 && divides(length[0]) && coefficient % length[0].coefficient === 0;
}

/** The extent that `guard` holds `position` within, if any. */
function extentUnder(guard: Name | undefined, position: Index, body: readonly Instruction[]): Index | undefined {
  const test = body.find((each) => "name" in each && each.name === guard);
  return test?.kind === "inRange" && JSON.stringify(test.index) === JSON.stringify(position) ? test.extent : undefined;
}

/** It can if each run of its last axis stays within one line of a matrix, so that runs of different lines never meet. */
export function chooseOwnership(kernel: Kernel): Ownership | undefined {
  const [axis, body] = [kernel.axes.at(-1), instructionsIn(kernel.body)];
  const accesses = body.filter((each) => each.kind === "load" || each.kind === "store");
  const [store, ...others] = accesses.filter(({ kind }) => kind === "store");
  if (!kernel.collides || !axis || kernel.axes.length < 2 || !store || others.length > 0) return undefined;
  if ((constantOf(axis.extent) ?? Infinity) < SHORTEST_RUN) return undefined;

  const uniformity = new Uniformity(axis.name, body);
  const varies = ({ factors }: Term) => factors.some((name) => uniformity.varies(name));
  const computed = new Set(body.flatMap((each) => (each.kind === "toIndex" ? each.name : [])));
  const isIndirect = ({ index }: Access) => namesIn(index).some((name) => computed.has(name));
  const isWholeLine = ({ index, guard }: Access) =>
    uniformity.patternOf(index).kind === "contiguous" && !(guard && uniformity.varies(guard));
  const startOf = (access: Access): Access => ({
    buffer: access.buffer,
    index: access.index.filter((term) => !varies(term)),
    guard: isWholeLine(access) ? access.guard : undefined,
  });

  const line = startOf(store);
  const length = isWholeLine(store) ? axis.extent : extentUnder(store.guard, store.index.filter(varies), body);
  const moves = line.index.filter(({ factors }) => factors.length > 0);
  if (!length || moves.length === 0 || !moves.every((term) => isMultiple(term, length))) return undefined;
  return { line, prefetched: accesses.filter((each) => isWholeLine(each) && isIndirect(each)).map(startOf) };
}
