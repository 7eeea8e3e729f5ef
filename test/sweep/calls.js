// A call is the source of a function of tensors, which may use `torch`, `F` and `jagged`. It runs here, and as data in
// Python.

import * as torch from "../../dist/index.js";
import { SAMPLES } from "../operators/samples.js";
import { VARIANTS } from "./variants.js";

export const functionOf = (source, library = torch) =>
  new Function("torch", "F", "jagged", `return ${source}`)(library, library.nn.functional, library.jagged);

const EXPRESSION = Symbol("expression");

/** Stands for any value, and records what is done with it. */
function recorder(expression) {
  return new Proxy(() => {}, {
    get: (_, name) => (name === EXPRESSION ? expression : recorder({ of: expression, get: name })),
    apply(_, __, args) {
      const named = args.at(-1)?.constructor === Object ? Object.entries(args.pop()) : [];
      const keywords = Object.fromEntries(named.map(([name, value]) => [name, recorded(value)]));
      return recorder({ call: expression, args: recorded(args), keywords });
    },
  });
}

function recorded(value) {
  if (Array.isArray(value)) return value.map(recorded);
  if (typeof value === "number" && !Number.isFinite(value)) return { number: String(value) };
  return value?.[EXPRESSION] ?? value;
}

/** The call as an expression over its inputs, for `oracle.py`. */
export const expressionOf = ({ source, inputs }) =>
  recorded(functionOf(source, recorder({ torch: true }))(...inputs.map((_, input) => recorder({ input }))));

const sourceOf = ({ op, call }) =>
  call.name === "call" || call.name === "" ? String(call).replace(/\s+/g, " ") : `torch.${op}`;

const isSwept = ({ op, inputs }) => !/empty/i.test(op) && inputs.some(({ dtype }) => dtype === "float32");

/** Every sample that takes floats, less those of an operator's other names, and the variants. */
export const CALLS = [...SAMPLES.filter(isSwept), ...VARIANTS]
  .filter(({ call, inputs }, i, all) => all.findIndex((x) => x.call === call && x.inputs[0] === inputs[0]) === i)
  .map((sample) => ({ op: sample.op, source: sourceOf(sample), inputs: sample.inputs }));
