// Attention in bfloat16, with 32 heads of 128 elements that share 8 heads of keys, beside the same in float32.

import * as torch from "fulmen";
import { figure, isGpu, race } from "./harness.js";

const PROMPT = isGpu ? 2048 : 256;

function attending(queries, keys, dtype) {
  const options = { enableGqa: true, isCausal: queries > 1 };
  const attend = torch.jit((...args) => torch.nn.functional.scaledDotProductAttention(...args, options));
  const heads = (count, length) => torch.randn([1, count, length, 128]).to(dtype);
  const args = [heads(32, queries), heads(8, keys), heads(8, keys)];
  return () => attend(...args);
}

for (const [queries, keys] of [
  [PROMPT, PROMPT],
  [1, 32_768],
]) {
  const { narrow, wide } = race({
    narrow: attending(queries, keys, "bfloat16"),
    wide: attending(queries, keys, "float32"),
  });
  console.log(
    `${queries} by ${keys}: bfloat16 ${figure(narrow)} ms, float32 ${figure(wide)} ms, ratio ${figure(narrow / wide)}`,
  );
}
