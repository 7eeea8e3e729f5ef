// Views that bring several tensors to one shape or rank.

import { pin } from "../../frontend/tensor/scope.js";
import { requireThat } from "../../frontend/tracing/tracing.js";
import {
  broadcastShapes as commonShape,
  defineDirect,
  expansion,
  fail,
  insertDim,
  M,
  overloaded,
  param,
  S,
  type Tensor,
  viewOf,
} from "../toolkit/index.js";

/** Views of the tensors, all with the shape that they broadcast to. */
export const broadcastTensors = defineDirect(
  "broadcastTensors",
  [param.tensors("tensors").spread()],
  (tensors): Tensor[] => {
    const shape = commonShape(tensors.map((x) => x.sizes));
    return tensors.map((x) => viewOf(x, expansion(x.sizes, shape)));
  },
);

const shapeOfBroadcast = defineDirect("broadcastShapes", [param.listOf(param.sizes)("shapes")], (shapes): number[] => {
  for (const shape of shapes)
    for (const size of shape) requireThat(S.ge(size, 0), S.message`a size can't be negative, but a shape is ${shape}`);
  return commonShape(shapes).map(pin);
});

/** The shape that tensors of these shapes broadcast to. */
export const broadcastShapes = (...shapes: (number | readonly number[])[]): number[] => shapeOfBroadcast(shapes);

/** For each vector, a view that runs along its own dimension of a grid. With `"xy"` the first two dimensions swap. */
export const meshgrid = defineDirect(
  "meshgrid",
  [param.tensors("tensors").spread(), param.choice("ij", "xy")("indexing").or("ij")],
  (tensors, indexing): Tensor[] => {
    if (tensors.length === 0) fail("tensors is empty");
    const [first] = tensors;
    for (const { ndim, sizes, dtype, device } of tensors) {
      if (ndim > 1) fail(S.message`each tensor must have at most 1 dimension, but one has shape ${sizes}`);
      if (dtype !== first.dtype)
        fail(`the tensors must have one dtype, but are ${first.dtype} and ${dtype}`, TypeError);
      if (device !== first.device) fail(`the tensors must be on one device, but are on ${first.device} and ${device}`);
    }
    const dimOf = (i: number) => (indexing === "xy" && tensors.length > 1 && i < 2 ? 1 - i : i);
    const shape = tensors.map((_, dim) => tensors[dimOf(dim)].sizes[0] ?? 1);
    return tensors.map((x, i) =>
      viewOf(
        x,
        M.arrange(
          x.ndim,
          shape,
          shape.map((_, dim) => (dim === dimOf(i) ? 0 : -1)),
        ),
      ),
    );
  },
);

/** `places[rank]` is where a tensor of that rank gains its next dimension. */
function atLeast(name: string, places: readonly number[]) {
  const raised = (x: Tensor): Tensor => (x.ndim < places.length ? raised(insertDim(x, places[x.ndim])) : x.alias());
  return overloaded(
    defineDirect(name, [param.tensor("input")], (input): Tensor => raised(input)),
    defineDirect(name, [param.tensors("tensors").spread()], (tensors): Tensor[] => tensors.map(raised)),
  );
}

/** A view of each tensor with at least one dimension. */
export const atleast1d = atLeast("atleast1d", [0]);

/** A view of each tensor with at least two dimensions. A vector becomes a row. */
export const atleast2d = atLeast("atleast2d", [0, 0]);

/** A view of each tensor with at least three dimensions: `[n]` becomes `[1, n, 1]`, and `[m, n]` becomes `[m, n, 1]`. */
export const atleast3d = atLeast("atleast3d", [0, 0, 2]);
