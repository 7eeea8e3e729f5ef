// Single numbers that were once wrong, each with PyTorch's answer.

import { readFileSync } from "node:fs";
import { memoized } from "../../dist/base/arrays.js";
import * as torch from "../../dist/index.js";
import { make } from "../support/tensors.js";
import { functionOf } from "./calls.js";
import { isWithin } from "./judge.js";
import { quantitiesOf } from "./quantities.js";

export const KEPT = new URL("kept.jsonl", import.meta.url);

export const read = (file) => readFileSync(file, "utf8");

/** The numbers that JSON lacks are written as text. */
const UNSPELT = new Map([Number.NaN, Infinity, -Infinity].map((value) => [String(value), value])).set("-0", -0);

export const stringify = (data) =>
  JSON.stringify(data, (_, value) => [...UNSPELT].find(([, number]) => Object.is(number, value))?.[0] ?? value);

export const parse = (text) => JSON.parse(text, (_, value) => UNSPELT.get(value) ?? value);

const compiled = new Map();

export function replay({ source, quantity, varies, inputs, result, at }) {
  const compile = () => torch.jit(quantitiesOf(functionOf(source), varies)[quantity]);
  return Number(memoized(compiled, `${source} ${quantity}`, compile)(...inputs.map(make))[result].data()[at]);
}

export const isMended = (each) => each.want !== undefined && isWithin(replay(each), each.want, each.tolerance);
