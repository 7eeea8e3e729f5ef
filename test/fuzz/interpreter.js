// Evaluates a trace node by node and element by element. It reads the IR as plain data, and shares no code with the
// passes, the scheduler or the backends. It knows the primitives and the arithmetic that the fuzzer's programs reach.

import { inGraph } from "../../dist/ir/graph.js";
import { isToken, reachable } from "../../dist/ir/node.js";
import { convert, countOf, isFloat, range } from "./model/elements.js";

const floorDiv = (a, b) => (b === 0 ? 0 : Math.floor(a / b));
const mod = (a, b) => (b === 0 ? 0 : a - b * Math.floor(a / b));

const ON_SIZES = {
  floorDiv,
  mod,
  min: Math.min,
  max: Math.max,
  isZero: (a) => +(a === 0),
  nonNegative: (a) => +(a >= 0),
};

const ON_ELEMENTS = {
  ...{ floorDiv, mod, min: Math.min, max: Math.max, abs: Math.abs, floor: Math.floor, trunc: Math.trunc },
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  neg: (a) => -a,
  fmod: (a, b) => a % b,
  copysign: (a, b) => (b < 0 || Object.is(b, -0) ? -Math.abs(a) : Math.abs(a)),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  not: (a) => !a,
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  where: (holds, a, b) => (holds ? a : b),
  cast: (a) => a,
};

const IDENTITIES = { add: 0, mul: 1, max: -Infinity, min: Infinity, and: 1, or: 0 };

/** NaN is the greatest. */
const ascending = (a, b) => Number.isNaN(a) - Number.isNaN(b) || (a > b) - (a < b);

/** Positions that are computed from stand-ins, such as the maximum of nothing, may be out of any integer's range. */
const stored = (x, dtype) =>
  isFloat(dtype) || dtype === "bool" || Math.abs(x) < 2 ** 52 ? convert(Number(x), dtype) : x || 0;

function indicesOf(shape) {
  return shape.reduce((all, size) => all.flatMap((index) => range(size).map((i) => [...index, i])), [[]]);
}

class Value {
  constructor(shape, data) {
    Object.assign(this, { shape, data });
  }

  /** `undefined` outside the shape. */
  address(index) {
    const isInside = index.every((i, dim) => i >= 0 && i < this.shape[dim]);
    return isInside ? index.reduce((flat, i, dim) => flat * this.shape[dim] + i, 0) : undefined;
  }

  at(index) {
    return this.data[this.address(index)] ?? 0;
  }

  row(index) {
    return range(this.shape.at(-1)).map((i) => this.at([...index, i]));
  }
}

/** Where position `at` of a gather or a scatter lies in `target`. */
function located(target, dims, indices, at) {
  const [outer, rest] = [at.slice(0, indices[0].shape.length), at.slice(indices[0].shape.length)];
  return target.shape.map((_, dim) => (dims.includes(dim) ? indices[dims.indexOf(dim)].at(outer) : rest.shift()));
}

function halfFromBits(bits, dtype) {
  if (dtype === "bfloat16") return new Float32Array(Uint32Array.of(bits << 16).buffer)[0];
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
}

/** Each gives the node's elements, or a function from an index to one. */
function rulesFor(size, { dtype }, shape) {
  const through = ({ offsets, steps }, index) =>
    offsets.map((offset, dim) => index.reduce((sum, i, d) => sum + i * size(steps[d][dim]), size(offset)));
  const same = ([x]) => x.data;
  const byRows = (x, transform) => indicesOf(shape.slice(0, -1)).flatMap((index) => transform(x.row(index)));
  const combine = (combiner) => (a, b) => stored(ON_ELEMENTS[combiner](a, b), dtype);
  return {
    ...{ reshape: same, transfer: same, check: same, count: same },
    require: () => [1],
    scalar: (_, { value }) => [size(value)],
    constant: (_, { elements }) =>
      Array.from(elements.stored, (x) => (dtype.endsWith("float16") ? halfFromBits(x, dtype) : Number(x))),
    iota: () => range(shape[0]),
    view:
      ([x], map) =>
      (index) =>
        x.at(through(map, index)),
    update([base, values], map) {
      const data = [...base.data];
      for (const index of indicesOf(values.shape)) data[base.address(through(map, index))] = values.at(index);
      return data;
    },
    concat(parts, { dim }) {
      const sources = parts.flatMap((part) => range(part.shape[dim]).map((i) => [part, i]));
      return (index) => sources[index[dim]][0].at(index.with(dim, sources[index[dim]][1]));
    },
    gather:
      ([x, ...indices], { dims }) =>
      (index) =>
        x.at(located(x, dims, indices, index)),
    scatter([base, values, ...indices], { dims, combiner }) {
      const data = [...base.data];
      for (const index of indicesOf(values.shape)) {
        const address = base.address(located(base, dims, indices, index));
        if (address !== undefined)
          data[address] = combiner ? combine(combiner)(data[address], values.at(index)) : values.at(index);
      }
      return data;
    },
    reduce([x], { combiner, dims }) {
      const totals = new Value(shape, range(countOf(shape)).fill(IDENTITIES[combiner]));
      for (const index of indicesOf(x.shape)) {
        const address = totals.address(index.filter((_, dim) => !dims.includes(dim)));
        totals.data[address] = ON_ELEMENTS[combiner](totals.data[address], x.at(index));
      }
      return totals.data;
    },
    scan: ([x], { combiner }) =>
      byRows(x, (row) => {
        for (let i = 1; i < row.length; i++) row[i] = combine(combiner)(row[i - 1], row[i]);
        return row;
      }),
    compact: ([mask]) => range(mask.shape[0]).filter((i) => mask.data[i]),
    argsort: ([x], { descending }) =>
      byRows(x, (row) => range(row.length).sort((i, j) => ascending(row[i], row[j]) * (descending ? -1 : 1))),
    search([table, values], { right }) {
      const rows = new Map(indicesOf(table.shape.slice(0, -1)).map((index) => [`${index}`, table.row(index)]));
      return (index) => {
        const row = rows.get(`${index.slice(0, table.shape.length - 1)}`);
        const found = row.findIndex((edge) => ascending(edge, values.at(index)) >= Number(right));
        return found < 0 ? row.length : found;
      };
    },
    matmul:
      ([a, b]) =>
      ([batch, i, j]) =>
        a.row([batch, i]).reduce((sum, x, k) => sum + x * b.at([batch, k, j]), 0),
  };
}

function run({ nodes, parts }, inputs, numbers) {
  const [values, unknowns] = [new Map(), new Map(parts.arguments.map((argument, i) => [argument, numbers[i]]))];
  const factor = (f) =>
    f.op ? ON_SIZES[f.op](...f.operands.map(size)) : f.node ? values.get(f.node).data[0] : unknowns.get(f);
  const size = (s) =>
    s.terms?.reduce((sum, { coefficient, factors }) => sum + factors.reduce((x, f) => x * factor(f), coefficient), 0) ??
    Number(s);

  function evaluate(node) {
    const [{ name }, { attributes }, operands] = [
      node.primitive,
      node,
      node.operands.map((operand) => values.get(operand)),
    ];
    const body = (which, given) =>
      run(
        attributes.bodies[which],
        given.map(({ data }) => data),
        attributes.sizes.map(size),
      ).outputs;
    if (isToken(node)) return undefined;
    if (node.primitive.decompose) {
      const decomposition = inGraph(new Map(), () => node.primitive.decompose(node));
      for (const part of reachable([decomposition], 0, values)) values.set(part, evaluate(part));
      return values.get(decomposition);
    }
    if (name === "result") return operands[0][attributes.position];
    if (name === "tuple") return operands;
    if (name === "cond") return body(operands[0].data[0] ? 0 : 1, operands.slice(1));
    if (name === "while") {
      const [{ carried }, steps] = [attributes, []];
      while (body(0, operands)[0].data[0]) {
        steps.push(body(1, operands));
        operands.splice(0, carried, ...steps.at(-1).slice(0, carried));
      }
      const stack = (row, i) =>
        new Value(
          [steps.length, ...row.shape.map(size)],
          steps.flatMap((step) => step[i].data),
        );
      return node.elements.map((type, i) => (i < carried ? operands[i] : stack(type, i)));
    }
    const shape = node.shape.map(size);
    if (name === "input") return new Value(shape, Array.from(inputs[parts.inputs.indexOf(node)], Number));
    if (node.primitive.transparent) return operands[0];
    const rule = rulesFor(size, node, shape)[name];
    const made =
      rule?.(operands, attributes) ??
      operands[0].data.map((_, i) => ON_ELEMENTS[name](...operands.map(({ data }) => data[i])));
    return new Value(
      shape,
      (Array.isArray(made) ? made : indicesOf(shape).map(made)).map((x) => stored(x, node.dtype)),
    );
  }

  for (const node of nodes) values.set(node, evaluate(node));
  return {
    outputs: parts.outputs.map((node) => values.get(node)),
    inputs: parts.inputs.map((node, i) => values.get(parts.writes[i] ?? node)),
  };
}

/** The elements of the results and, afterwards, of the inputs, for the call that was traced. */
export function interpret(trace, given) {
  const { outputs, inputs } = run(
    trace,
    given,
    trace.parts.arguments.map(({ hint }) => hint),
  );
  return { outputs: outputs.map(({ data }) => data), inputs: inputs.map(({ data }) => data) };
}
