// Chooses how one axis runs in vectors: their lanes, the unroll factor, the tail, and which stores stream.

import { unique } from "../../../base/arrays.js";
import { bytesPerElement, type DType, isFloat, isInteger } from "../../../base/dtype.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import { type Axis, type Instruction, isLoop, type Loop, type Name, type Statement } from "../../../kernel/kernel.js";
import { constantOf, instructionsIn } from "../../../kernel/queries.js";
import type { Uniformity } from "../../analysis/uniformity.js";
import { isElementary } from "../../math/elementary.js";
import type { Restructured } from "../restructure.js";
import { isStreamable, type SimdTarget, type VectorLoop } from "../schedule.js";

/** The values that a step should search at once, so that their loads overlap. */
const SEARCHES_IN_FLIGHT = 64;
/** A body longer than this has its tail folded in, to halve the time that it takes to compile. */
const LONGEST_REPEATED_BODY = 200;
const NARROWEST_STREAMED_VECTOR_BYTES = 16;
/** A line at the end of a run may get both kinds of store, which costs more than streaming saves in a shorter one. */
const SHORTEST_PEELED_BYTES = 2048;

/** The last axis of `loop`, or without one that of the rows. */
export interface Candidate {
  readonly axis: Axis;
  readonly uniformity: Uniformity;
  readonly loop?: Loop;
}

/** Whether a vector of 64-bit lanes is needed for `statement`. */
function isWide(types: Restructured, uniformity: Uniformity, statement: Statement): boolean {
  const wide = (name: Name): boolean => bytesPerElement(types.typeOf(name)) === 8;
  if (isLoop(statement)) {
    if (statement.body.some((instruction) => isWide(types, uniformity, instruction))) return true;
    if (statement.kind === "reduce") return statement.reductions.some(({ name }) => wide(name));
    return statement.kind !== "map" && wide(statement.value);
  }
  if (uniformity.isUniform(statement) || statement.kind === "check") return false;
  if (statement.kind === "inRange") return !uniformity.isInterval(statement);
  // Even a narrowed index is computed in int64, unless it simply counts up.
  if (statement.kind === "fromIndex" && uniformity.patternOf(statement.index).kind !== "contiguous") return true;
  if ("buffer" in statement && uniformity.patternOf(statement.index).kind === "scattered") return true;
  if (statement.kind === "apply" && statement.op === "cast" && isInteger(statement.type)) {
    if (isFloat(types.typeOf(statement.operands[0]))) return true;
  }
  return wide(statement.kind === "store" ? statement.value : statement.name);
}

const callsElementary = (each: Instruction): boolean => each.kind === "apply" && isElementary(each.op, each.type);

/** Unrolling hides the latency of a search, a polynomial or an accumulator. Elsewhere the CPU overlaps steps itself. */
function unrollFactor(varying: readonly Instruction[], reduces: boolean, lanes: number): number {
  const whileShorterThan = (length: number) => (varying.length <= length ? 4 : varying.length <= 3 * length ? 2 : 1);
  if (varying.some(({ kind }) => kind === "search"))
    return varying.length <= 40 ? Math.min(8, SEARCHES_IN_FLIGHT / lanes) : 2;
  if (varying.some(callsElementary)) return whileShorterThan(20);
  return reduces ? whileShorterThan(8) : 1;
}

function tailOf(body: readonly Statement[], extent: number, stepLength: number): VectorLoop["tail"] {
  if (extent < stepLength || instructionsIn(body).length > LONGEST_REPEATED_BODY) return "folded";
  return extent % stepLength === 0 ? "none" : "masked";
}

function streamedBuffers(
  restructured: Restructured,
  target: SimdTarget,
  { uniformity, loop }: Candidate,
  { lanes, unroll }: Pick<VectorLoop, "lanes" | "unroll">,
): Name[] {
  const { prelude, body } = restructured.kernel;
  const canStream = (dtype: DType, bytes = bytesPerElement(dtype)): boolean =>
    bytes >= (target.narrowestStreamed ?? Infinity) && lanes * bytes >= NARROWEST_STREAMED_VECTOR_BYTES;
  if (loop?.kind === "compact") return canStream("int64") ? [loop.buffer] : [];

  const loads = instructionsIn([...prelude, ...body]).filter((each) => each.kind === "load");
  // On some processors a gather flushes a line that is half streamed, which costs many times what streaming saves.
  const gathers = loads.some(({ index }) => uniformity.patternOf(index).kind === "scattered");
  const pays = (buffer: Name, dtype = restructured.dtypeOf(buffer)): boolean =>
    canStream(dtype) &&
    !loads.some((load) => load.buffer === buffer) &&
    !(gathers && unroll * lanes * bytesPerElement(dtype) < CACHE_LINE);
  const stores = instructionsIn(loop?.body ?? body).filter((each) => isStreamable(each, uniformity));
  return unique(stores.map(({ buffer }) => buffer)).filter((buffer) => pays(buffer));
}

/** The vectors have as many lanes as the widest type in use fits in a register. */
export function chooseVectorLoop(
  restructured: Restructured,
  target: SimdTarget,
  candidate: Candidate,
): Omit<VectorLoop, "prefetches"> {
  const { axis, uniformity, loop } = candidate;
  const body = loop?.body ?? restructured.kernel.body;
  const statements = loop ? [loop] : body;
  const extent = constantOf(axis.extent) ?? Infinity;
  const lanes = target.vectorBytes / (statements.some((each) => isWide(restructured, uniformity, each)) ? 8 : 4);
  const varying = instructionsIn(body).filter((instruction) => !uniformity.isUniform(instruction));
  const reduces = statements.some(({ kind }) => kind === "reduce");
  let unroll = unrollFactor(varying, reduces, lanes);
  while (unroll > 1 && unroll * lanes > extent) unroll /= 2;
  const interleave = unroll > 1 && varying.some(callsElementary);
  const tail = tailOf(body, extent, lanes * unroll);
  const isMasked = tail === "folded" && loop?.kind !== "compact";
  const streamed = isMasked ? [] : streamedBuffers(restructured, target, candidate, { lanes, unroll });
  const vectors = { axis: axis.name, lanes, unroll, interleave, tail, streamed };

  // Where lanes are combined, their grouping must not depend on an address.
  if (tail !== "masked" || (loop && loop.kind !== "map")) return vectors;
  const alignmentPeel = body
    .filter((each) => isStreamable(each, uniformity))
    .map(({ buffer }) => ({ buffer, shortest: SHORTEST_PEELED_BYTES / bytesPerElement(restructured.dtypeOf(buffer)) }))
    .find(({ buffer, shortest }) => streamed.includes(buffer) && extent >= shortest);
  return alignmentPeel ? { ...vectors, alignmentPeel } : vectors;
}
