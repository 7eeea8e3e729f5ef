// Sums of products over labelled dimensions. Each pair of operands is one batched matrix product.

import { range, unique, without } from "../../base/arrays.js";
import { estimate } from "../../ir/node.js";
import { combinerFor } from "../reduction/span.js";
import {
  broadcastShapes,
  commonDevice,
  expandNode,
  M,
  type Node,
  P,
  requireThat,
  S,
  type Shape,
  type Size,
  type Tensor,
  toNode,
  workingType,
} from "../toolkit/index.js";

/** A node with a distinct label for each dimension. Dimensions that share a label have one size. */
interface Term {
  readonly node: Node;
  readonly labels: readonly string[];
}

const sizesOf = ({ node, labels }: Term, wanted: readonly string[]): Shape =>
  wanted.map((label) => node.shape[labels.indexOf(label)]);

/** The term with its dimensions in the order of `wanted`, and repeated along those of `shape` that it lacks. */
const arranged = (term: Term, wanted: readonly string[], shape = sizesOf(term, wanted)): Node =>
  P.view(
    term.node,
    M.arrange(
      term.labels.length,
      shape,
      wanted.map((label) => term.labels.indexOf(label)),
    ),
  );

/** Adds up over the dimensions whose labels are not `kept`. */
function summedTo({ node, labels }: Term, kept: readonly string[]): Term {
  const dims = labels.flatMap((label, dim) => (kept.includes(label) ? [] : [dim]));
  const total = P.reduce(combinerFor("add", node.dtype), P.cast(node, workingType(node.dtype)), dims);
  return { node: P.cast(total, node.dtype), labels: labels.filter((label) => kept.includes(label)) };
}

/** The product of two terms of one dtype, added up over every label that is not `kept`. */
function contract(first: Term, second: Term, kept: readonly string[]): Term {
  const [a, b] = [summedTo(first, [...kept, ...second.labels]), summedTo(second, [...kept, ...first.labels])];
  const [rows, columns] = [
    a.labels.filter((l) => !b.labels.includes(l)),
    b.labels.filter((l) => !a.labels.includes(l)),
  ];
  // Dimensions merge without a copy only in their own order, so the larger operand sets it.
  const larger = estimate(S.product(a.node.shape)) >= estimate(S.product(b.node.shape)) ? a : b;
  const shared = larger.labels.filter((label) => !rows.includes(label) && !columns.includes(label));
  const [batch, inner] = [shared.filter((l) => kept.includes(l)), shared.filter((l) => !kept.includes(l))];
  const labels = [...batch, ...rows, ...columns];
  const shape = [...sizesOf(a, [...batch, ...rows]), ...sizesOf(b, columns)];

  // Where no element is used twice, or none is added up, a library has nothing to gain and fusion has.
  if (inner.length === 0 || rows.length + columns.length === 0) {
    const [all, { dtype }] = [[...labels, ...inner], a.node];
    const [x, y] = [a, b].map((term) =>
      P.cast(arranged(term, all, [...shape, ...sizesOf(a, inner)]), workingType(dtype)),
    );
    const products = { node: dtype === "bool" ? P.and(x, y) : P.mul(x, y), labels: all };
    return { node: P.cast(summedTo(products, labels).node, dtype), labels };
  }
  const matrices = (term: Term, ...groups: string[][]) =>
    P.reshape(
      arranged(term, groups.flat()),
      groups.map((group) => S.product(sizesOf(term, group))),
    );
  const product = P.multiplyMatrices(matrices(a, batch, rows, inner), matrices(b, batch, inner, columns));
  return { node: P.reshape(product, shape), labels };
}

/** The view with the dimensions `wanted`, of a tensor whose own are labelled `given`. A repeated label is a diagonal. */
export function relabelling(sizes: Shape, given: readonly string[], wanted: readonly string[]): M.IndexMap {
  const sizeOf = (label: string) => sizes[given.indexOf(label)];
  for (const [dim, label] of given.entries()) {
    const misfit = S.message`the dimensions of the shape ${sizes} that are labelled ${label} differ in size`;
    requireThat(S.eq(sizes[dim], sizeOf(label)), misfit);
  }
  const steps = wanted.map((label) => given.map((each) => Number(each === label)));
  return { shape: wanted.map(sizeOf), offsets: M.along(given.length, -1), steps };
}

function withDistinctLabels(node: Node, given: readonly string[]): Term {
  const labels = unique(given);
  return { node: P.view(node, relabelling(node.shape, given, labels)), labels };
}

/** Gives each label one size. A dimension that only broadcasts is dropped, so that nothing is copied along it. */
function broadcastTerms(terms: readonly Term[]): Term[] {
  const sizes = new Map<string, Size>();
  const shapes = terms.map(({ node }) => node.shape);
  for (const label of unique(terms.flatMap(({ labels }) => labels))) {
    const given = terms.filter(({ labels }) => labels.includes(label)).map((term) => sizesOf(term, [label]));
    const misfit = ["the shapes ", ...shapes.flatMap((shape) => [shape, " "]), "differ in dimensions that are paired"];
    sizes.set(label, broadcastShapes(given, misfit)[0]);
  }
  return terms.map((term) => {
    const labels = term.labels.filter((label, dim) => term.node.shape[dim] !== 1 || sizes.get(label) === 1);
    return {
      node: expandNode(
        arranged(term, labels),
        labels.map((label) => sizes.get(label) as Size),
      ),
      labels,
    };
  });
}

/** Contracts the two terms whose result is the smallest. */
function contractCheapest(terms: readonly Term[], output: readonly string[]): Term[] {
  const choices = range(terms.length).flatMap((j) =>
    range(j).map((i) => {
      const [a, b, others] = [terms[i], terms[j], without(terms, [i, j])];
      const kept = [...output, ...others.flatMap(({ labels }) => labels)];
      const [ofA, ofB] = [a, b].map(({ labels }) => labels.filter((label) => kept.includes(label)));
      const shape = [
        ...sizesOf(a, ofA),
        ...sizesOf(
          b,
          ofB.filter((label) => !ofA.includes(label)),
        ),
      ];
      return { a, b, others, kept, cost: estimate(S.product(shape)) };
    }),
  );
  const { a, b, others, kept } = choices.reduce((best, choice) => (choice.cost < best.cost ? choice : best));
  return [contract(a, b, kept), ...others];
}

/** Multiplies `operands`, whose dimensions have `labels`, and adds up over all but the dimensions of `output`. */
export function sumOfProducts(
  operands: readonly Tensor[],
  labels: readonly (readonly string[])[],
  output: readonly string[],
  dtype = operands[0].dtype,
): Node {
  const device = commonDevice(operands);
  let terms = broadcastTerms(operands.map((x, i) => withDistinctLabels(toNode(x, dtype, device), labels[i])));
  while (terms.length > 1) terms = contractCheapest(terms, output);
  return arranged(summedTo(terms[0], output), output);
}
