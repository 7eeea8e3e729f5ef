// The children of the low IR's nodes, for analyses and tests.

import type { Access, Block, Operand, Statement } from "./ir.js";

const given = (...operands: (Operand | undefined)[]): Operand[] => operands.filter((operand) => operand !== undefined);

const inAccess = ({ index, stride, mask }: Access): Operand[] => given(index, stride, mask);

/** The expressions that a node itself evaluates. */
export function operandsOf(node: Statement | Operand): readonly Operand[] {
  switch (node.kind) {
    case "variable":
    case "constant":
    case "iota":
    case "allocate":
    case "block":
    case "break":
    case "barrier":
      return [];
    case "apply":
    case "splat":
    case "extract":
    case "shuffle":
    case "call":
    case "intrinsic":
      return node.operands;
    case "pointer":
      return [node.index];
    case "load":
      return inAccess(node);
    case "store":
      return [...inAccess(node), node.value];
    case "let":
    case "return":
      return given(node.value);
    case "assign":
      return given(node.lane, node.value);
    case "for":
      return [node.start, node.end, node.step];
    case "while":
    case "if":
      return [node.condition];
    case "fail":
      return [node.witness];
  }
}

export function blocksOf(node: Statement | Operand): Block[] {
  if (node.kind === "if") return [node.body, node.otherwise];
  return "body" in node ? [node.body] : [];
}

/** Every statement and expression, each before its children. Callees are not entered. */
export function* walk(nodes: readonly (Statement | Operand)[]): Generator<Statement | Operand> {
  for (const node of nodes) {
    yield node;
    yield* walk(operandsOf(node));
    yield* walk(blocksOf(node).flat());
  }
}
