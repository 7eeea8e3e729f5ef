// The children of the low IR's nodes, for analyses and tests.

import type { Access, Block, Operand, Statement, Subroutine } from "./ir.js";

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
export function walk(nodes: readonly (Statement | Operand)[]): (Statement | Operand)[] {
  const all: (Statement | Operand)[] = [];
  const visit = (node: Statement | Operand): void => {
    all.push(node);
    operandsOf(node).forEach(visit);
    for (const block of blocksOf(node)) block.forEach(visit);
  };
  nodes.forEach(visit);
  return all;
}

/** `roots` and all that they call, each once and after its callees. */
export function withCallees(roots: readonly Subroutine[]): Subroutine[] {
  const found = new Map<string, Subroutine>();
  const visit = (subroutine: Subroutine): void => {
    if (found.has(subroutine.name)) return;
    for (const node of walk(subroutine.body)) if (node.kind === "call") visit(node.callee);
    found.set(subroutine.name, subroutine);
  };
  roots.forEach(visit);
  return [...found.values()];
}
