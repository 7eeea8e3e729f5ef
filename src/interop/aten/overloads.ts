// Finds what runs an ATen overload. By rule that is the library's operator of the same name in camelCase, called with
// the same argument names; `table.ts` has the exceptions, and the overload's own name seldom matters.

import { vjp } from "../../api/derivatives.js";
import { camelCase } from "../../base/names.js";
import { parametersOf } from "../../frontend/operator/operator.js";
import * as functional from "../../nn/functional/index.js";
import * as recurrent from "../../nn/functional/recurrent.js";
import * as fft from "../../ops/fft.js";
import * as functions from "../../ops/functions.js";
import * as functionsAndMethods from "../../ops/functions-and-methods.js";
import * as linalg from "../../ops/linalg.js";
import * as methods from "../../ops/methods.js";
import * as special from "../../ops/special.js";
import { param, S, Tensor } from "../../ops/toolkit/index.js";
import { RECORDED } from "./recorded.js";
import { type Arguments, type Mapping, TABLE } from "./table.js";
import { resize } from "./tensors.js";

/** An overload, for one list of arguments. */
export interface Overload {
  /** The parameter that each argument goes to, by its ATen name. One that changes no result is missing. */
  readonly targets: ReadonlyMap<string, param.Parameter>;
  readonly parameters: readonly param.Parameter[];
  /** Whether any form of the operator takes this value for the argument of this ATen name. */
  readonly takes: (name: string, value: unknown) => boolean;
  /** `args` go by the names of `parameters`. */
  readonly call: (args: Arguments) => unknown;
}

const LIBRARY = { ...functional, ...recurrent, ...methods, ...functions, ...functionsAndMethods };
const NAMESPACES: readonly (readonly [prefix: string, operators: object])[] = [
  ["special_", special],
  ["linalg_", linalg],
  ["fft_", fft],
  ["", LIBRARY],
];

/** Arguments about memory and PyTorch's own kernels. A result's memory format is restored from its recorded strides. */
const WITHOUT_EFFECT = new Set([
  ...["layout", "memory_format", "pin_memory", "non_blocking"],
  ...["implicit", "sparse", "sparse_grad", "cudnn_enable", "cudnn_enabled", "benchmark", "deterministic", "allow_tf32"],
]);

/** What PyTorch's Python functions call an argument, where ATen has another name. `self` is the first that is left. */
const PYTHON_NAMES: Readonly<Record<string, string>> = {
  train: "training",
  ...{ x: "input", input: "A", b: "B" },
  grad_out: "gradOutput",
  ...{ indices: "indicesOrSections", sections: "indicesOrSections", tensor_indices_or_sections: "indicesOrSections" },
  ...{ element: "elements", test_element: "testElements" },
};

const own = <T>(record: Readonly<Record<string, T>>, key: string): T | undefined =>
  Object.hasOwn(record, key) ? record[key] : undefined;

function mappingsOf(name: string, overload: string): Mapping[] {
  const listed = own(TABLE, `${name}.${overload}`) ?? own(TABLE, name);
  if (listed) return [typeof listed === "function" ? { to: listed } : listed];
  return NAMESPACES.flatMap(([prefix, operators]) => {
    const to = name.startsWith(prefix) && own(operators as Record<string, never>, camelCase(name.slice(prefix.length)));
    return to ? [{ to }] : [];
  });
}

/** The parameter for each argument, if `parameters` take them all. */
function targetsOf(mapping: Mapping, parameters: readonly param.Parameter[], names: readonly string[]) {
  const { renames = {}, ignores = [] } = mapping;
  const named = (wanted: string | undefined) => parameters.find(({ name }) => name === wanted);
  const targets = new Map<string, param.Parameter>();
  for (const name of names) {
    const target = named(own(renames, name) ?? camelCase(name)) ?? named(own(PYTHON_NAMES, name));
    if (target && !ignores.includes(name)) targets.set(name, target);
    else if (name !== "self" && !WITHOUT_EFFECT.has(name) && !ignores.includes(name)) return undefined;
  }
  if (!names.includes("self") || targets.has("self") || ignores.includes("self")) return targets;
  const first = parameters.find((parameter) => ![...targets.values()].includes(parameter));
  return first && targets.set("self", first);
}

function direct(name: string, overload: string, names: readonly string[]): Overload | undefined {
  for (const mapping of mappingsOf(name, overload)) {
    const { to, fixed = {}, converts = (args) => args } = mapping;
    // Only operators have parameters, so a file can name nothing else that the library exports.
    const fitting = (parametersOf(to) ?? []).flatMap((parameters) => {
      const targets = targetsOf(mapping, parameters, names);
      if (!targets) return [];
      const isGiven = (parameter: param.Parameter) =>
        parameter.name in fixed || [...targets.values()].includes(parameter);
      const isWhole = parameters.every((each) => each.traits.fallback || each === RECORDED || isGiven(each));
      return isWhole ? [{ targets, parameters }] : [];
    });
    if (fitting.length === 0) continue;
    return {
      ...fitting[0],
      takes: (name, value) => fitting.some(({ targets }) => targets.get(name)?.accept(value) !== undefined),
      call: (args) => to(converts({ ...args, ...fixed }) as never),
    };
  }
  return undefined;
}

/** `base`, with each tensor of its result passed through `finish`. */
function thenEach(
  base: Overload | undefined,
  finish: (result: Tensor, args: Arguments) => Tensor,
): Overload | undefined {
  if (!base) return undefined;
  const each = (result: unknown, args: Arguments): unknown =>
    Array.isArray(result) ? result.map((x) => each(x, args)) : result instanceof Tensor ? finish(result, args) : result;
  return { ...base, call: (args) => each(base.call(args), args) };
}

/** `base` with one more tensor among its arguments, which `call` gets apart from the others. */
function withTensor(
  base: Overload | undefined,
  name: string,
  call: (base: Overload, tensor: Tensor, args: Arguments) => unknown,
): Overload | undefined {
  if (!base) return undefined;
  const targets = new Map(base.targets).set(name, param.tensor(name));
  return { ...base, targets, call: ({ [name]: tensor, ...args }) => call(base, tensor as Tensor, args) };
}

/** The name of the parameter that `self` goes to. */
const selfOf = (base: Overload | undefined): string | undefined => base?.targets.get("self")?.name;

/** `add_` from `add`. What gives a view, as `unsqueeze_` does, writes nothing: the graph goes on with the result. */
function inPlace(base: Overload | undefined): Overload | undefined {
  const self = selfOf(base);
  if (!self) return undefined;
  return thenEach(base, (result, args) => {
    const target = args[self] as Tensor;
    return result.variable.storage === target.variable.storage ? result : target.copy_(result);
  });
}

/** `uniform` from `uniform_`, on a copy. */
function outOfPlace(base: Overload | undefined): Overload | undefined {
  const self = selfOf(base);
  if (!base || !self) return undefined;
  return { ...base, call: (args) => base.call({ ...args, [self]: (args[self] as Tensor).clone() }) };
}

/** `gelu_backward` from `gelu`. */
function pulledBack(base: Overload | undefined): Overload | undefined {
  const self = selfOf(base);
  if (!self) return undefined;
  return withTensor(base, "grad_output", ({ call }, gradient, args) => {
    const [, pullback] = vjp((x) => call({ ...args, [self]: x }) as Tensor, args[self] as Tensor);
    return pullback(gradient)[0];
  });
}

/** `add.out` from `add`. As in PyTorch, `out` takes the result's shape if it has another. */
const intoOut = (base: Overload | undefined): Overload | undefined =>
  withTensor(base, "out", ({ call }, out, args) => {
    const result = call(args) as Tensor;
    return (S.sameShape(out.sizes, result.sizes) ? out : resize(out, result.sizes)).copy_(result);
  });

/** An overload follows from the one whose name lacks `affix`, and whose arguments lack `extra`. */
interface Form {
  readonly affix: RegExp;
  readonly extra?: string;
  readonly from: (base: Overload | undefined) => Overload | undefined;
}

const FORMS: readonly Form[] = [
  { affix: /$/, extra: "out", from: intoOut },
  { affix: /(?<=[^_])_$|(?<=^__)i(?=.+__$)/, from: inPlace },
  { affix: /_copy$/, from: (base) => thenEach(base, (view) => view.clone()) },
  { affix: /^_?unsafe_/, from: (base) => base },
  { affix: /_backward$/, extra: "grad_output", from: pulledBack },
];

/** What runs `aten.name.overload` with arguments of these names, if anything does. */
export function findOverload(name: string, overload: string, names: readonly string[]): Overload | undefined {
  const found = direct(name, overload, names);
  if (found) return found;
  const form = FORMS.find(({ affix, extra }) => affix.test(name) && (!extra || names.includes(extra)));
  if (!form) return outOfPlace(direct(name.replace(/(_functional)?$/, "_"), overload, names));
  const rest = names.filter((each) => each !== form.extra);
  return form.from(findOverload(name.replace(form.affix, ""), overload, rest));
}
