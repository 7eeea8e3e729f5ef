// Reads and writes of single elements, one for each element of an index tensor.

import {
  broadcastShapes,
  defineOperator,
  expandNode,
  fail,
  type Node,
  nodeOf,
  overloaded,
  P,
  param,
  S,
  type Tensor,
  tensorOf,
  wrapDim,
} from "../toolkit/index.js";
import { reduceInto, reduction } from "./combining.js";
import { indexTensor } from "./index-data.js";
import { fillValue } from "./masked.js";
import { FlatPoints, flattened, type Places, Points } from "./places.js";

const POINTS = [param.tensor("input"), param.int("dim"), indexTensor("index")] as const;

/** For each element of `index`, that of `input` at the same place but for `dim`, along which `index` gives it. */
export const gather = defineOperator(
  "gather",
  POINTS,
  (input, dim, index): Tensor => tensorOf(P.reshape(new Points(input, dim, index).read(), index.sizes)),
);

const COMBINING = param.choice("add", "multiply")("reduce").or(null);

function scatterTo(places: Places, values: Node, reduce: "add" | "multiply" | null): Tensor {
  if (reduce === null) return places.result(places.write(places.base, values));
  return reduceInto(places, values, reduce === "add" ? "sum" : "prod");
}

/** A copy with the elements of `src`, or the number `value`, written where `gather` would read, or combined by `reduce`. */
export const scatter = overloaded(
  defineOperator("scatter", [...POINTS, param.tensor("src"), COMBINING], (input, dim, index, src, reduce): Tensor => {
    const places = new Points(input, dim, index);
    return scatterTo(places, places.valuesFrom(src, "src"), reduce);
  }),
  defineOperator(
    "scatter",
    [...POINTS, param.scalar("value"), COMBINING],
    (input, dim, index, value, reduce): Tensor => {
      const places = new Points(input, dim, index);
      return scatterTo(places, fillValue(value, P.fillLike(places.indices[0], 0, input.dtype)), reduce);
    },
  ),
);

/**
 * A copy with the elements of `src` reduced into where `gather` would read. Without `includeSelf`, what those places
 * held takes no part. The mean of integers rounds down.
 */
export const scatterReduce = defineOperator(
  "scatterReduce",
  [...POINTS, param.tensor("src"), reduction("reduce"), param.flag("includeSelf").or(true)],
  (input, dim, index, src, reduce, includeSelf): Tensor => {
    const places = new Points(input, dim, index);
    return reduceInto(places, places.valuesFrom(src, "src"), reduce, includeSelf);
  },
);

/** A copy with the elements of `src` added where `gather` would read. */
export const scatterAdd = defineOperator(
  "scatterAdd",
  [...POINTS, param.tensor("src")],
  (input, dim, index, src): Tensor => scatterReduce(input, dim, index, src, "sum"),
);

/** The elements at the positions `index`, counted in row-major order. Negative positions count from the end. */
export const take = defineOperator(
  "take",
  [param.tensor("input"), indexTensor("index")],
  (input, index): Tensor => tensorOf(new FlatPoints(input, index).read()),
);

/** A copy with the elements of `source` written where `take` would read, or with `accumulate` added. */
export const put = defineOperator(
  "put",
  [param.tensor("input"), indexTensor("index"), param.tensor("source"), param.flag("accumulate").or(false)],
  (input, index, source, accumulate): Tensor => {
    const places = new FlatPoints(input, index);
    return scatterTo(places, places.valuesFrom(source, "source"), accumulate ? "add" : null);
  },
);

/**
 * `gather`, with `input` and `indices` broadcast along the other dimensions, as suits the results of `argsort` and
 * `argmax`. Negative positions count from the end. Without `dim` both are flattened.
 */
export const takeAlongDim = defineOperator(
  "takeAlongDim",
  [param.tensor("input"), indexTensor("indices"), param.int("dim").or(null)],
  (input, indices, dim): Tensor => {
    if (dim === null) return tensorOf(flattened(new FlatPoints(input, indices).read()));
    const shapes = S.message`input of shape ${input.sizes} and indices of shape ${indices.sizes}`;
    if (input.ndim !== indices.ndim || input.ndim === 0)
      fail([...shapes, " must have the same number of dimensions, and at least one"]);
    const along = wrapDim(dim, input.ndim);
    const others = broadcastShapes(
      [input, indices].map(({ sizes }) => sizes.with(along, 1)),
      [...shapes, ` do not broadcast outside dim ${along}`],
    );
    const [source, index] = [input, indices].map((x) =>
      tensorOf(expandNode(nodeOf(x), others.with(along, x.sizes[along]))),
    );
    return tensorOf(new Points(source, along, index, true).read());
  },
);
