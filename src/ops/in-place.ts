import * as pointwise from "./pointwise/index.js";

/** The methods that also have a form `name_`, which stores the result in the tensor. */
export const IN_PLACE = [
  // Pointwise
  ...(Object.keys(pointwise) as (keyof typeof pointwise)[]),
  "polygamma",

  // Indexing
  ...(["indexAdd", "indexCopy", "indexFill", "indexReduce", "maskedFill", "maskedScatter"] as const),
  ...(["put", "scatter", "scatterAdd", "scatterReduce"] as const),

  // Reductions
  ...(["cumprod", "cumsum", "renorm"] as const),

  // Shapes
  ...(["tril", "triu"] as const),

  // Products
  ...(["addbmm", "addmm", "addmv", "addr", "baddbmm"] as const),
] as const;
