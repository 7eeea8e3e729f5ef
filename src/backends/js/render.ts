// A kernel as JavaScript over typed arrays. The renderer's own names begin with `$`, which a kernel's never do.

import { type DType, isFloat } from "../../base/dtype.js";
import { InternalError } from "../../base/errors.js";
import { type NarrowValues, narrowValues } from "../../codegen/legalize/narrow.js";
import {
  type Access,
  type Axis,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Name,
  type Statement,
  type ValueDefinition,
} from "../../kernel/kernel.js";
import { type Combiner, identityOf, type ValueType, valueTypeOf } from "../../kernel/scalar-ops.js";
import { decode, encode, renderCast, renderIndex, renderIndexOp, renderLiteral, renderOp } from "./expressions.js";

type OfKind<Kind> = Extract<Statement, { kind: Kind }>;

/** The source of a function of `($launch, $fail)`, in whose scope `$` is the runtime. */
export const renderJs = (kernel: Kernel): string =>
  new Renderer(narrowValues(kernel, Number.MAX_SAFE_INTEGER)).kernel(kernel);

/** A float sum runs in float64, and is rounded only where it is used. */
const accumulatorType = (combiner: Combiner, type: ValueType): ValueType =>
  combiner === "add" && isFloat(type) ? "float64" : type;

class Renderer {
  readonly #dtypes = new Map<Name, DType>();
  /** The int64 constants, as bigints. */
  readonly #bigints = new Map<Name, string>();
  readonly #lines: string[] = [];
  #indent = "";

  /** Making a bigint is slow, so the `narrow` values are held as numbers. */
  constructor(readonly narrow: NarrowValues) {}

  kernel({ buffers, scalars, prelude, axes, body }: Kernel): string {
    this.#block("function kernel($launch, $fail)", () => {
      buffers.forEach(({ name, dtype }, position) => {
        this.#dtypes.set(name, dtype);
        this.#line(`const ${name} = $launch.buffers[${position}].view("${dtype}");`);
      });
      scalars.forEach(({ name, type }, position) => {
        const scalar = `$launch.scalars[${position}]`;
        if (type === "float64") this.#dtypes.set(name, type);
        // Truncating changes no index, but lets the engine keep it in an integer register.
        this.#line(`const ${name} = ${type === "index" ? `Math.trunc(${scalar})` : scalar};`);
      });
      this.#statements(prelude);
      this.#over(axes, () => this.#statements(body));
    });
    return this.#lines.join("\n");
  }

  #statements(statements: readonly Statement[]): void {
    for (const statement of statements) {
      if (isLoop(statement)) this.#loop(statement);
      else this.#instruction(statement);
    }
  }

  #instruction(instruction: Instruction): void {
    if ("type" in instruction) this.#dtypes.set(instruction.name, instruction.type);
    switch (instruction.kind) {
      case "index":
        this.#line(`const ${instruction.name} = ${renderIndexOp(instruction.op, instruction.operands)};`);
        break;
      case "toIndex":
        this.#line(`const ${instruction.name} = Number(${instruction.value});`);
        break;
      case "search":
        this.#search(instruction);
        break;
      case "store":
        this.#store(instruction);
        break;
      case "check": {
        const { ok, site, witness } = instruction;
        this.#line(`if (!${ok}) $fail($launch.firstSite + ${site}, ${this.#value(witness)});`);
        break;
      }
      default:
        this.#line(`const ${instruction.name} = ${this.#expression(instruction)};`);
    }
  }

  #expression(definition: Exclude<ValueDefinition, { kind: "search" }>): string {
    switch (definition.kind) {
      case "constant":
        if (definition.type === "int64") this.#bigints.set(definition.name, `(${definition.value}n)`);
        return renderLiteral(definition.value, this.narrow.values.has(definition.name) ? "float64" : definition.type);
      case "fromIndex":
        return renderIndex(definition.index);
      case "inRange": {
        const index = renderIndex(definition.index);
        return `0 <= ${index}${definition.extent ? ` && ${index} < ${renderIndex(definition.extent)}` : ""} ? 1 : 0`;
      }
      case "load": {
        const value = decode(this.#dtypeOf(definition.buffer), element(definition));
        return definition.guard ? `${definition.guard} ? ${value} : ${renderLiteral(0, definition.type)}` : value;
      }
      case "apply": {
        const { name, op, type, operands } = definition;
        if (op === "cast") return this.#cast(operands[0], type);
        if (this.narrow.operations.has(name)) return renderOp(op, "float64", operands);
        const values = operands.map((operand) => this.#value(operand));
        return renderOp(op, type, values);
      }
    }
  }

  #search({ name, buffer, index, length, value, right, guard }: OfKind<"search">): void {
    const middle = decode(this.#dtypeOf(buffer), `${buffer}[${renderIndex(index)} + $middle]`);
    this.#line(`let ${name} = 0n;`);
    this.#block(guard ? `if (${guard})` : "", () => {
      this.#line(`let $high = ${renderIndex(length)};`);
      this.#line(`let $low = ${isFloat(this.#typeOf(value)) ? `Number.isNaN(${value}) ? $high : 0` : "0"};`);
      this.#block("while ($low < $high)", () => {
        this.#line("const $middle = Math.floor(($low + $high) / 2);");
        this.#line(`if (${middle} ${right ? "<=" : "<"} ${value}) $low = $middle + 1;`);
        this.#line("else $high = $middle;");
      });
      this.#line(`${name} = BigInt($low);`);
    });
  }

  #store(store: OfKind<"store">): void {
    const dtype = this.#dtypeOf(store.buffer);
    const type = valueTypeOf(dtype);
    const target = element(store);
    const value = store.combiner
      ? renderOp(store.combiner, type, [decode(dtype, target), this.#operand(store.value, type)])
      : this.#cast(store.value, type);
    this.#line(`${store.guard ? `if (${store.guard}) ` : ""}${target} = ${encode(dtype, value)};`);
  }

  #loop(loop: Loop): void {
    if (loop.kind === "map") this.#steps(loop, () => {});
    else if (loop.kind === "reduce") this.#reduce(loop);
    else this.#block("", () => (loop.kind === "scan" ? this.#scan(loop) : this.#compact(loop)));
  }

  #reduce(loop: OfKind<"reduce">): void {
    const isNarrow = (combiner: Combiner, value: Name): boolean =>
      (combiner === "min" || combiner === "max") && this.narrow.values.has(value);
    for (const { name, type, combiner, value } of loop.reductions) {
      const held = isNarrow(combiner, value) ? "float64" : type;
      this.#dtypes.set(name, type);
      this.#line(`let ${name} = ${renderLiteral(identityOf(combiner, held), held)};`);
    }
    this.#steps(loop, () => {
      for (const { name, type, combiner, value } of loop.reductions) {
        if (isNarrow(combiner, value)) this.#line(`${name} = ${renderOp(combiner, "float64", [name, value])};`);
        else this.#accumulate(name, combiner, type, value);
      }
    });
    for (const { name, type, combiner, value } of loop.reductions) {
      const wide = accumulatorType(combiner, type);
      if (wide !== type) this.#line(`${name} = ${renderCast(name, wide, type)};`);
      if (isNarrow(combiner, value))
        this.#line(`${name} = Number.isFinite(${name}) ? BigInt(${name}) : ${identityOf(combiner, type)}n;`);
    }
  }

  #scan(loop: OfKind<"scan">): void {
    const { type, combiner, buffer, index } = loop;
    this.#dtypes.set("$total", accumulatorType(combiner, type));
    this.#line(`let $total = ${this.#cast(loop.initial, type)};`);
    this.#steps(loop, () => {
      this.#accumulate("$total", combiner, type, loop.value);
      this.#store({ kind: "store", buffer, index, value: "$total" });
    });
  }

  #compact(loop: OfKind<"compact">): void {
    this.#line(`let $next = ${renderIndex(loop.start)};`);
    this.#steps(loop, () => {
      this.#line(`const $first = ${this.#value(loop.value)};`);
      this.#block(`for (let $bits = ${loop.keep}; $bits !== 0; $bits &= $bits - 1)`, () =>
        this.#line(`${loop.buffer}[$next++] = $first + BigInt(31 - Math.clz32($bits & -$bits));`),
      );
    });
  }

  #accumulate(total: Name, combiner: Combiner, type: ValueType, value: Name): void {
    const operands = [total, this.#operand(value, type)];
    this.#line(`${total} = ${renderOp(combiner, accumulatorType(combiner, type), operands)};`);
  }

  /** An inner loop, each step of which ends with what `finish` writes. */
  #steps({ axes, body }: Loop, finish: () => void): void {
    this.#over(axes, () => {
      this.#statements(body);
      finish();
    });
  }

  #over(axes: readonly Axis[], body: () => void): void {
    if (axes.length === 0) {
      body();
      return;
    }
    const [{ name, extent }, ...inner] = axes;
    this.#block(`for (let ${name} = 0; ${name} < ${renderIndex(extent)}; ${name}++)`, () => this.#over(inner, body));
  }

  #cast(value: Name, type: ValueType): string {
    return renderCast(this.#value(value), this.#typeOf(value), type);
  }

  /** `name` as its type is usually held. */
  #value(name: Name): string {
    return this.narrow.values.has(name) ? (this.#bigints.get(name) ?? `BigInt(${name})`) : name;
  }

  #operand(value: Name, type: ValueType): string {
    return this.#typeOf(value) === type ? this.#value(value) : `(${this.#cast(value, type)})`;
  }

  #typeOf(value: Name): ValueType {
    return valueTypeOf(this.#dtypeOf(value));
  }

  #dtypeOf(name: Name): DType {
    const dtype = this.#dtypes.get(name);
    if (dtype === undefined) throw new InternalError(`a kernel uses "${name}", which is no buffer or value of its own`);
    return dtype;
  }

  #block(head: string, body: () => void): void {
    const outer = this.#indent;
    this.#line(head ? `${head} {` : "{");
    this.#indent += "  ";
    body();
    this.#indent = outer;
    this.#line("}");
  }

  #line(text: string): void {
    this.#lines.push(this.#indent + text);
  }
}

const element = ({ buffer, index }: Access): string => `${buffer}[${renderIndex(index)}]`;
