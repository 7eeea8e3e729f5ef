// What a program was exported for: the structure of its arguments, their dtypes and sizes, and the guards on those.

import { symInt } from "../../api/sym-int.js";
import { type DType, isFloat, isInteger } from "../../base/dtype.js";
import { UsageTypeError } from "../../base/errors.js";
import { isPlainObject } from "../../base/tree.js";
import { describe } from "../../frontend/tensor/describe.js";
import { Layout } from "../../frontend/tensor/layout.js";
import { asSize, SymInt } from "../../frontend/tensor/sym-int.js";
import { currentSession } from "../../frontend/tracing/session.js";
import { withOrigin } from "../../ir/graph.js";
import { fail, requireThat, S, type Size, Tensor } from "../../ops/toolkit/index.js";
import { type Expression, evaluate, type Path, parseExpression, pathsIn } from "./expressions.js";
import { Reference } from "./graph.js";
import type { Json } from "./json.js";
import { flatten, leafNames, type TreeSpec, unflatten } from "./pytree.js";
import { recordedTensor, staticOf } from "./schema.js";

type Input = { readonly name: string } & (
  | { readonly kind: "tensor"; readonly dtype: DType; readonly sizes: readonly Expression[] }
  | { readonly kind: "integer"; readonly sizes: readonly [Expression] }
  /** The export fixed its value. */
  | { readonly kind: "constant"; readonly value: unknown; readonly sizes: readonly [] }
);

/** One size of a call, beside what the export says of it. */
interface Stated {
  readonly name: string;
  readonly size: Size;
  readonly expression: Expression;
}

/** PyTorch exports every symbolic size as at least 2, and then lets 0 and 1 pass. */
const LEAST_SYMBOLIC = 2;

function sizeExpression(json: Json): Expression {
  const value = staticOf(json);
  return value === undefined ? parseExpression(json.get("as_expr").get("expr_str")) : { kind: "number", value };
}

function readInput(name: string, argument: unknown, graph: Json): Input {
  if (!(argument instanceof Reference)) return { name, kind: "constant", value: argument, sizes: [] };
  const meta = graph.get("tensor_values").get(argument.name).optional;
  if (!meta) return { name, kind: "integer", sizes: [sizeExpression(graph.get("sym_int_values").get(argument.name))] };
  return {
    name,
    kind: "tensor",
    dtype: recordedTensor(meta).dtype,
    sizes: meta.get("sizes").items().map(sizeExpression),
  };
}

const symbolsIn = (expression: Expression): string[] => [...new Set(pathsIn(expression).map((path) => path.join(".")))];

const categoryOf = (dtype: DType): string => (isFloat(dtype) ? "float" : isInteger(dtype) ? "integer" : dtype);

/** `value` as the traced function takes it. */
function accepted(input: Input, value: unknown): unknown {
  const misfit = (expected: string): never => {
    throw new UsageTypeError(`forward: ${input.name} must be ${expected}, but got ${describe(value)}`);
  };
  switch (input.kind) {
    case "constant":
      return Object.is(value ?? null, input.value)
        ? input.value
        : misfit(`${describe(input.value)}, as it was exported`);
    case "integer":
      return symInt(new SymInt(asSize(value) ?? misfit("a whole number")));
    case "tensor": {
      const { dtype, sizes } = input;
      const fits =
        value instanceof Tensor && value.ndim === sizes.length && categoryOf(value.dtype) === categoryOf(dtype);
      return fits ? value : misfit(`a ${dtype} tensor of ${sizes.length} dimensions`);
    }
  }
}

/** A program is traced with every size symbolic. This writes back those that its checks have fixed. */
function specialized(value: unknown): unknown {
  const resolve = currentSession()?.assumptions.resolve ?? ((size: Size) => size);
  if (!(value instanceof Tensor)) return value instanceof SymInt ? resolve(value.size) : value;
  const { shape, strides, offset } = value.layout;
  const layout = new Layout(shape.map(resolve), strides.map(resolve), resolve(offset));
  return value.viewed(layout, { shape: layout.shape });
}

/** One step along a guard's path. */
function memberOf(value: unknown, key: Path[number]): unknown {
  if (value instanceof Tensor && key === "size()") return value.sizes;
  const isThere = (isPlainObject(value) || Array.isArray(value)) && Object.hasOwn(value, key);
  return isThere ? Reflect.get(value, key) : undefined;
}

export class Inputs {
  readonly #positional: readonly { readonly name: string; readonly spec: TreeSpec }[];
  readonly #keywords: TreeSpec & { readonly kind: "object" };
  readonly #spec: TreeSpec;
  readonly #leaves: readonly Input[];
  readonly #ranges: readonly { readonly expression: Expression; readonly least: number; readonly most: number }[];
  readonly #guards: readonly { readonly text: string; readonly expression: Expression }[];

  /** `spec` is of the positional and the keyword arguments, whose leaves are `args` in the graph. */
  constructor(program: Json, signature: Json, spec: TreeSpec, args: readonly unknown[]) {
    const [positional, keywords] = spec.kind === "array" ? spec.children : [];
    if (positional?.kind !== "array" || keywords?.kind !== "object" || leafNames(spec, "").length !== args.length)
      throw signature.get("in_spec").refuse(`positional and keyword arguments with ${args.length} leaves`);
    const names = signature.get("forward_arg_names").optional?.items() ?? [];
    this.#positional = positional.children.map((spec, i) => ({ name: names[i]?.text() ?? `args_${i}`, spec }));
    this.#keywords = keywords;
    this.#spec = spec;
    this.#leaves = [...this.#positional, { name: "", spec: keywords }]
      .flatMap(({ name, spec }) => leafNames(spec, name))
      .map((name, i) => readInput(name, args[i], program.get("graph_module").get("graph")));

    this.#ranges = program
      .get("range_constraints")
      .entries()
      .map(([, range]) => {
        const [least, most] = ["min_val", "max_val"].map((end) => range.get(end).optional?.integer());
        return { expression: parseExpression(range.keyAsValue), least: least ?? -Infinity, most: most ?? Infinity };
      });
    this.#guards = (program.get("guards_code").optional?.items() ?? [])
      .map((guard) => ({ text: guard.text(), expression: parseExpression(guard) }))
      // Those are about the kernels that PyTorch chose.
      .filter(({ text }) => !/\.(stride|storage_offset)\(\)/.test(text));
  }

  /** As `x: float32[s0, 16], { mask: bool[s0] }`. */
  toString(): string {
    const format = (size: Expression) =>
      size.kind === "number" ? size.value : size.kind === "path" ? size.path[0] : "?";
    const typeOf = (input: Input) =>
      input.kind === "tensor"
        ? `${input.dtype}[${input.sizes.map(format).join(", ")}]`
        : input.kind === "integer"
          ? "int"
          : describe(input.value);
    return this.#leaves.map((input) => `${input.name}: ${typeOf(input)}`).join(", ");
  }

  /** The leaves of a call's arguments, the last of which is an object of any keywords. */
  flatten(args: readonly unknown[]): unknown[] {
    const { keys } = this.#keywords;
    const names = [...this.#positional.map(({ name }) => name), ...(keys.length > 0 ? [`{ ${keys.join(", ")} }`] : [])];
    if (args.length !== names.length)
      throw new UsageTypeError(`forward: the program takes (${names.join(", ")}), but got ${args.length} arguments`);
    return [...this.#positional, { name: "", spec: this.#keywords }]
      .flatMap(({ name, spec }, i) => flatten(spec, i < args.length ? args[i] : {}, name))
      .map((value, i) => accepted(this.#leaves[i], value));
  }

  /** Requires the leaves to have sizes that the export allows, and gives them as the graph takes them. */
  check(leaves: readonly unknown[]): unknown[] {
    const stated = this.#leaves.flatMap((input, i): Stated[] => {
      const leaf = leaves[i];
      return input.sizes.map((expression, dim) =>
        leaf instanceof Tensor
          ? { name: `${input.name}.shape[${dim}]`, size: leaf.sizes[dim], expression }
          : { name: input.name, size: (leaf as SymInt).size, expression },
      );
    });
    withOrigin({ operator: "forward" }, () => {
      this.#checkSizes(stated);
      this.#checkGuards(leaves);
    });
    return leaves.map(specialized);
  }

  #checkSizes(stated: readonly Stated[]): void {
    const symbols = new Map<string, { readonly value: Size; readonly from: Stated }>();
    const sizeOf = (expression: Expression, otherwise = 0) =>
      evaluate(expression, (path) => symbols.get(path.join("."))?.value ?? otherwise);
    const freeIn = (expression: Expression) => symbolsIn(expression).filter((symbol) => !symbols.has(symbol));
    const sourcesOf = (expression: Expression) =>
      symbolsIn(expression).flatMap((name) => symbols.get(name)?.from ?? []);

    // A derived size, such as `2*s0 + 1`, is linear. It defines its symbol only if no plain size does.
    for (const each of stated.toSorted(
      (a, b) => Number(a.expression.kind === "call") - Number(b.expression.kind === "call"),
    )) {
      const { name, size, expression } = each;
      const [symbol, ...others] = freeIn(expression);
      if (others.length > 0) continue;
      if (symbol !== undefined) {
        const intercept = sizeOf(expression, 0);
        const slope = S.sub(sizeOf(expression, 1), intercept);
        if (slope === 0) continue;
        symbols.set(symbol, { value: S.floorDiv(S.sub(size, intercept), slope), from: each });
        const form = S.message`${name} must be ${intercept} more than a multiple of ${slope}, but is ${size}`;
        requireThat(S.eq(size, sizeOf(expression)), form);
      } else {
        const reason = sourcesOf(expression).map((source) => ` to go with ${source.name}`);
        const expected = sizeOf(expression);
        requireThat(S.eq(size, expected), S.message`${name} must be ${expected}${reason[0] ?? ""}, but is ${size}`);
      }
    }

    for (const { expression, least, most } of this.#ranges) {
      const [source] = sourcesOf(expression);
      if (!source || freeIn(expression).length > 0) continue;
      const [value, enforced] = [sizeOf(expression), least > LEAST_SYMBOLIC];
      const bounds = most < Number.MAX_SAFE_INTEGER ? `from ${least} to ${most}` : `from ${least} up`;
      const outside = S.message`${source.name} is ${source.size}, which is outside the exported range: ${value} is not ${bounds}`;
      if (enforced) requireThat(S.ge(value, least), outside);
      if (most < Number.MAX_SAFE_INTEGER) requireThat(S.le(value, most), outside);
    }
  }

  #checkGuards(leaves: readonly unknown[]): void {
    const [args, kwargs] = unflatten(this.#spec, leaves) as [unknown[], object];
    const byName = Object.fromEntries(this.#positional.map(({ name }, i) => [name, args[i]]));
    // The signature calls the items of `*rest` `rest_0` and so on, but guards call them `rest[0]`.
    const rest = this.#positional.at(-1)?.name.replace(/_\d+$/, "") ?? "args";
    const items = args.filter((_, i) => this.#positional[i].name.replace(/_\d+$/, "") === rest);
    const L = { args, kwargs, flat_args: leaves, [rest]: items, ...byName, ...kwargs };
    for (const { text, expression } of this.#guards) {
      const lookUp = (path: Path) =>
        asSize(path.reduce(memberOf, { L })) ?? fail(`the program's guard ${text} is not about its arguments`);
      const values = pathsIn(expression).map(lookUp);
      requireThat(
        S.ne(evaluate(expression, lookUp), 0),
        S.message`the program was exported for arguments with ${text}, but those sizes are ${values}`,
      );
    }
  }
}
