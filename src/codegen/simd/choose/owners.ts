// Whether the threads can share a scatter out by where it stores.

import type { Access, Index, Kernel, Term } from "../../../kernel/kernel.js";
import { constantOf, instructionsIn, namesIn } from "../../../kernel/queries.js";
import { Uniformity } from "../../analysis/uniformity.js";
import type { Ownership } from "../schedule.js";

/** For a shorter run, finding its owner would cost about as much as storing it. */
const SHORTEST_RUN = 8;

function isMultiple({ coefficient, factors }: Term, [length, ...others]: Index): boolean {
  const uses = (name: string, among: readonly string[]) => among.filter((each) => each === name).length;
  const divides = length.factors.every((name) => uses(name, length.factors) <= uses(name, factors));
  return others.length === 0 && divides && coefficient % length.coefficient === 0;
}

/** It can if each run of its last axis stores one line of a matrix, so that two runs store at the same places or at none. */
export function chooseOwnership({ axes, body, collides }: Kernel): Ownership | undefined {
  const accesses = instructionsIn(body).filter((each) => each.kind === "load" || each.kind === "store");
  const [store, ...others] = accesses.filter(({ kind }) => kind === "store");
  if (!collides || axes.length < 2 || !store || others.length > 0) return undefined;
  const { name, extent } = axes[axes.length - 1];
  const uniformity = new Uniformity(name, body);
  const isLine = ({ index, guard }: Access) =>
    uniformity.patternOf(index).kind === "contiguous" && !(guard && uniformity.varies(guard));
  const moves = store.index.filter(({ factors }) => factors.length > 0 && !factors.includes(name));
  if ((constantOf(extent) ?? Infinity) < SHORTEST_RUN || !isLine(store)) return undefined;
  if (!moves.every((term) => isMultiple(term, extent))) return undefined;

  const computed = new Set(body.flatMap((each) => (each.kind === "toIndex" ? each.name : [])));
  const placeOf = ({ buffer, index, guard }: Access): Access => ({
    buffer,
    index: index.filter(({ factors }) => !factors.includes(name)),
    guard,
  });
  const indirect = accesses.filter((each) => isLine(each) && namesIn(each.index).some((used) => computed.has(used)));
  return { line: placeOf(store), prefetched: indirect.map(placeOf) };
}
