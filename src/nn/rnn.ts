// `nn.utils.rnn`.

import { stack } from "../ops/shape/joining.js";
import { defineOperator, fail, param, S, type Tensor } from "../ops/toolkit/index.js";
import { pad } from "./functional/padding.js";

/** Stacks `sequences`, each `[length, ...]`, as `[longest, batch, ...]`. The shorter ones are filled with `paddingValue`. */
export const padSequence = defineOperator(
  "padSequence",
  [
    param.tensors("sequences"),
    param.flag("batchFirst").or(false),
    param.scalar("paddingValue").or(0),
    param.choice("right", "left")("paddingSide").or("right"),
  ],
  (sequences, batchFirst, paddingValue, paddingSide): Tensor => {
    if (sequences.length === 0 || sequences.some(({ ndim }) => ndim === 0))
      fail("sequences must be one or more tensors, each with a dimension");
    const longest = sequences.map(({ sizes }) => sizes[0]).reduce((a, b) => S.max(a, b));
    const padded = sequences.map((sequence) => {
      const missing = S.sub(longest, sequence.sizes[0]);
      const margins = paddingSide === "left" ? [missing, 0] : [0, missing];
      const rows = pad(sequence.to(sequences[0].dtype).movedim(0, -1), margins, "constant", paddingValue);
      return rows.movedim(-1, 0);
    });
    return stack(padded, batchFirst ? 0 : 1).contiguous();
  },
);
