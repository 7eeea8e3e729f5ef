// Constant folding. What depends on constants alone is scheduled and run like any other program, on a backend
// that is quick to start, so no operator's meaning is written twice and no compiler is called.

import { cpu } from "#cpu";
import { isFloat, STORAGE_ARRAYS, type TypedArray } from "../base/dtype.js";
import { bytesOf } from "../base/elements.js";
import { CheckError } from "../device/checks.js";
import { mapSizes } from "../ir/attributes.js";
import { dependenciesOf, is, type Node, reachable } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import { isStatic, product } from "../sizes/index.js";
import { InnerProgram } from "./inner.js";

/** The most elements that a folded value has, and the most that are gone through to get it. */
const LARGEST_RESULT = 2 ** 14;
const LARGEST_STEP = 2 ** 18;

const sizeOf = (node: Node): number => product(node.shape) as number;

/** Those of `nodes`, which are in order, whose values can be had now. */
function knownAmong(nodes: readonly Node[], largestStep = LARGEST_STEP): Set<Node> {
  const known = new Set<Node>();
  for (const node of nodes) {
    if (node.primitive.opaque || !isStatic(node.shape) || !node.operands.every((operand) => known.has(operand)))
      continue;
    const isFixed = mapSizes(node.attributes, () => 0) === node.attributes;
    const affordable = node.primitive.cost === 0 || [node, ...node.operands].every((x) => sizeOf(x) <= largestStep);
    if (isFixed && affordable) known.add(node);
  }
  return known;
}

/** The elements of nodes that are known. */
function compute(outputs: readonly Node[]): TypedArray[] {
  const backend = cpu.folding();
  const trace = new Trace("constants", { arguments: [], inputs: [], outputs, writes: [], sizes: [] });
  return new InnerProgram(trace, backend).run([], [], (memory, i) => {
    const elements = new STORAGE_ARRAYS[outputs[i].dtype](sizeOf(outputs[i]));
    backend.read(memory, 0, bytesOf(elements));
    return elements;
  });
}

/** The known nodes that are worth their place as constants. */
function chooseConstants({ nodes, parts }: Trace): Node[] {
  const known = knownAmong(nodes);
  // Fills, ranges and the index arithmetic on them cost a kernel less than a load would, and keep its indices affine.
  const formulas = new Set<Node>();
  for (const node of known) {
    const isArithmetic =
      sizeOf(node) > 1 && P.opOf(node) && node.operands.every((x) => !isFloat(x.dtype) || P.literalOf(x) !== undefined);
    const isFree = node.primitive.cost === 0 && (node.operands.length === 0 || sizeOf(node) > 1);
    if ((isFree || isArithmetic) && node.operands.every((operand) => formulas.has(operand))) formulas.add(node);
  }

  const results = new Set(parts.outputs);
  const wanted = new Set([...results, ...parts.writes.filter((node) => node !== undefined)]);
  const chosen: Node[] = [];
  for (const node of nodes.toReversed()) {
    if (known.has(node) && !wanted.has(node) && node.primitive !== P.COUNT) continue;
    const isSettled = node.primitive === P.CONSTANT || (formulas.has(node) && !results.has(node));
    const isRepeat = P.isView(node) && !results.has(node) && known.has(node) && sizeOf(node) > sizeOf(node.operands[0]);
    if (known.has(node) && !isSettled && !isRepeat && !node.elements && sizeOf(node) <= LARGEST_RESULT)
      chosen.push(node);
    else for (const dependency of dependenciesOf(node)) wanted.add(dependency);
  }
  return chosen;
}

/** Folds what can be. Where a count became a number, what it sized is folded next. */
function foldOnce(trace: Trace, title: string): { folded: Trace; again: boolean } {
  const chosen = chooseConstants(trace);
  if (chosen.length === 0) return { folded: trace, again: false };
  const values = compute(chosen.map((node) => (node.primitive === P.COUNT ? node.operands[0] : node)));
  const results = new Set(trace.parts.outputs);
  const rewrite = new Rewrite();
  for (const [i, node] of chosen.entries()) {
    // A result that is a constant is copied, where a fill would take a kernel.
    rewrite.nodes.set(node, results.has(node) ? P.storedConstant(values[i], node) : P.constant(values[i], node));
  }
  // Past a requirement that fails, sizes mean nothing. The run tests it before it relies on them.
  if (trace.nodes.some((node) => is(node, P.REQUIRE) && rewrite.size(node.attributes.holds) === 0))
    return { folded: trace, again: false };
  return { folded: rewrite.trace(trace, title), again: chosen.some((node) => node.primitive === P.COUNT) };
}

export function foldConstants(trace: Trace, title = trace.title): Trace {
  let state = { folded: trace, again: true };
  try {
    while (state.again) state = foldOnce(state.folded, title);
  } catch (error) {
    // A check that fails belongs to the run, which may never reach it.
    if (!(error instanceof CheckError)) throw error;
  }
  return state.folded;
}

/** The elements of `node`, if it comes from constants alone. */
export function constantValue(node: Node): TypedArray | undefined {
  if (reachable([node]).some(({ primitive }) => primitive.opaque && primitive !== P.REQUIRE)) return undefined;
  const trace = new Trace("constant", {
    arguments: [],
    inputs: [],
    outputs: [node],
    writes: [],
    sizes: [],
  });
  const folded = foldConstants(trace);
  const [value] = folded.parts.outputs;
  return knownAmong(folded.nodes, Infinity).has(value) ? compute([value])[0] : undefined;
}
