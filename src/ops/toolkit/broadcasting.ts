// Broadcasting, also of sizes that depend on values: those may turn out to be 1, and are checked when the program runs.

import { currentSession } from "../../frontend/tracing/session.js";
import { fail, known, requireThat } from "../../frontend/tracing/tracing.js";
import { type Node, TYPICAL } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Message, Shape, Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import type { IndexMap } from "../../sizes/index-map.js";
import * as M from "../../sizes/index-map.js";

/**
 * How two sizes that meet in a broadcast relate. Arguments are taken to relate as they do now, which keeps kernels
 * simple. It is left `open` where values decide, and under `jit` where both are 1, which says nothing about later calls.
 */
function relate(a: Size, b: Size): "equal" | "first is 1" | "second is 1" | "open" {
  if (S.same(a, b)) return "equal";
  if (a === 1 || b === 1) return a === 1 ? "first is 1" : "second is 1";
  if (P.dependsOnValues(a) || P.dependsOnValues(b)) return "open";
  const session = currentSession();
  const [x, y] = [a, b].map((size) => session?.assumptions.resolve(size) ?? size);
  const [first, second] = [x, y].map((size) => S.evaluate(size, TYPICAL));
  const isUndecided = first === 1 && second === 1 && typeof x !== "number" && typeof y !== "number" && !S.same(x, y);
  if (isUndecided && session?.options.transform === "jit") return "open";
  if (first === second && known(S.eq(a, b))) return "equal";
  if (first === 1 && known(S.eq(a, 1))) return "first is 1";
  return second === 1 && known(S.eq(b, 1)) ? "second is 1" : "open";
}

/** The sizes that an open broadcast was made of, so that meeting one of them again adds nothing to it. */
const joined = new WeakMap<S.Polynomial, readonly Size[]>();

const partsOf = (size: Size): readonly Size[] => (typeof size !== "number" && joined.get(size)) || [size];

const takesIn = (whole: Size, other: Size): boolean =>
  partsOf(other).every((part) => partsOf(whole).some((own) => S.same(own, part)));

function broadcastSizes(a: Size, b: Size, misfit: Message): Size {
  const relation = relate(a, b);
  if (relation === "equal") return typeof b === "number" ? b : a;
  if (relation !== "open") return relation === "first is 1" ? b : a;
  if (takesIn(a, b) || takesIn(b, a)) return takesIn(a, b) ? a : b;
  requireThat(S.or(S.eq(a, b), S.eq(a, 1), S.eq(b, 1)), misfit);
  if (typeof a === "number" || typeof b === "number") return typeof a === "number" ? a : b;
  const size = S.min(S.max(a, b), S.mul(a, b));
  if (typeof size !== "number" && size !== a && size !== b) joined.set(size, [...partsOf(a), ...partsOf(b)]);
  return size;
}

/** The shape that all of `shapes` broadcast to. */
export function broadcastShapes(shapes: readonly Shape[], complaint?: Message): Shape {
  return shapes.reduce((a, b) => {
    const [longer, shorter] = a.length >= b.length ? [a, b] : [b, a];
    const added = longer.length - shorter.length;
    const misfit = complaint ?? S.message`the shapes ${a} and ${b} do not broadcast together`;
    return longer.map((size, dim) => (dim < added ? size : broadcastSizes(size, shorter[dim - added], misfit)));
  }, []);
}

/** The view of `source` that repeats it to `shape`. */
export function expansion(
  source: Shape,
  shape: Shape,
  misfit = S.message`the shape ${source} does not broadcast to ${shape}`,
): IndexMap {
  const added = shape.length - source.length;
  if (added < 0) fail(misfit);
  const stepFor = (from: Size, to: Size): Size => {
    const relation = relate(from, to);
    if (relation === "equal" || relation === "first is 1") return Number(relation === "equal" && from !== 1);
    if (!takesIn(to, from)) requireThat(S.or(S.eq(from, to), S.eq(from, 1)), misfit);
    return S.ne(from, 1);
  };
  const steps = shape.map((size, dim) =>
    M.along(source.length, dim - added, dim < added ? 0 : stepFor(source[dim - added], size)),
  );
  return { shape, offsets: M.along(source.length, -1), steps };
}

export const expandNode = (node: Node, shape: Shape, misfit?: Message): Node =>
  P.view(node, expansion(node.shape, shape, misfit));

/** Requires two shapes to be equal. */
export function requireSameShape(a: Shape, b: Shape, misfit: Message | string): void {
  if (a.length !== b.length) fail(misfit);
  for (const [dim, size] of a.entries()) requireThat(S.eq(size, b[dim]), misfit);
}
