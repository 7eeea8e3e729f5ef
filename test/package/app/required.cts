import { ones, type Tensor } from "fulmen";
import { Tokenizer } from "fulmen/models";

export const sum: Tensor = ones([2]).sum();
export const top = ones([3]).topk(2);
export const tokenizer = Tokenizer.fromPretrained("model");
// @ts-expect-error: the types must have been found
ones([2]).nothing();
