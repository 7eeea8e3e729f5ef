// Views are metadata: they launch nothing, in a trace or outside one.

import { Layout } from "../../frontend/tensor/layout.js";
import { pin } from "../../frontend/tensor/scope.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { viewTest } from "../../frontend/tracing/copies.js";
import { currentSession } from "../../frontend/tracing/session.js";
import { fail, requireThat } from "../../frontend/tracing/tracing.js";
import { HINTS } from "../../ir/node.js";
import { dependsOnValues } from "../../primitives/index.js";
import type { Shape, Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import type { IndexMap } from "../../sizes/index-map.js";
import * as M from "../../sizes/index-map.js";
import { fromStart } from "./indices.js";

export const viewOf = (x: Tensor, map: IndexMap): Tensor => x.viewed(x.layout.through(map), map);

/** `x` under a shape with as many elements, if that can be a view whatever its symbolic sizes are. */
export function reshapedView(x: Tensor, shape: Shape): Tensor | undefined {
  const layout = x.layout.reshaped(shape);
  return layout && x.viewed(layout, { shape });
}

/** The same, if it can be one at the present sizes, which are then pinned. */
export function pinnedReshapedView(x: Tensor, shape: Shape): Tensor | undefined {
  const { strides, offset } = x.layout;
  const pinned = new Layout(x.sizes.map(pin), strides.map(pin), offset).reshaped(shape.map(pin));
  return pinned && x.viewed(new Layout(shape, pinned.strides, offset), { shape });
}

/**
 * What `copy` makes of `x`, whose strides allow no view of this `shape`, or no contiguous one, for every value of its
 * sizes. Where the present values do allow one, the result is that view if anybody could tell.
 */
export function copyOrView(x: Tensor, shape: Shape | undefined, copy: () => Tensor): Tensor {
  const session = currentSession();
  const sizes = [...x.sizes, ...x.layout.strides, ...(shape ?? [])];
  if (!session || session.operatorDepth > 0 || S.isStatic(sizes) || sizes.some(dependsOnValues)) return copy();
  const isView = viewTest(x.layout, shape);
  if (session.options.keepsViews && isView(HINTS)) return pinnedReshapedView(x, shape ?? x.sizes) as Tensor;
  const made = copy();
  session.copies.add(x.variable.storage, made.variable.storage, isView);
  return made;
}

/** `shape` with its -1 worked out, so that it holds as many elements as `source`. */
export function inferShape(shape: Shape, source: Shape): Shape {
  const total = S.product(source);
  const misfit = S.message`the shape ${shape} does not fit a tensor of shape ${source}`;
  const free = shape.indexOf(-1);
  if (free !== shape.lastIndexOf(-1)) fail(S.message`only one size may be -1, but the shape is ${shape}`);
  const others = shape.filter((_, dim) => dim !== free);
  for (const size of others) requireThat(S.ge(size, 0), misfit);
  const given = S.product(others);
  if (free >= 0) requireThat(S.gt(given, 0), misfit);
  const full = free < 0 ? shape : shape.with(free, S.floorDiv(total, given));
  requireThat(S.eq(S.product(full), total), misfit);
  return full;
}

/** Python's `start:stop:step` along `dim`, clamped to the tensor. `step` is positive. */
export function sliceView(x: Tensor, dim: number, start: Size | null, stop: Size | null, step: Size): Tensor {
  const extent = x.sizes[dim];
  const bound = (position: Size) => S.clamp(fromStart(position, extent), 0, extent);
  const [first, end] = [start === null ? 0 : bound(start), stop === null ? extent : bound(stop)];
  return viewOf(x, M.slice(x.sizes, dim, first, S.ceilDiv(S.max(S.sub(end, first), 0), step), step));
}

/** `x` with a new dimension of size 1 at `dim`. */
export const insertDim = (x: Tensor, dim: number): Tensor =>
  viewOf(x, M.arrange(x.ndim, x.sizes.toSpliced(dim, 0, 1), x.sizes.map((_, d) => d).toSpliced(dim, 0, -1)));
