// The children of the low IR's nodes, for analyses, passes and tests.

import type { Access, Block, Expression, Operand, Statement, Subroutine } from "./ir.js";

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

type Change = (each: Expression) => Expression;

/** `node` with `change` made to each expression that it evaluates itself, or that a pointer among its operands does. */
export const mapOperands = <Node extends Statement | Operand>(node: Node, change: Change): Node =>
  withOperands(node, change) as Node;

function withOperands(node: Statement | Operand, change: Change): Statement | Operand {
  const changed = (each: Expression | undefined) => each && change(each);
  switch (node.kind) {
    case "pointer":
      return { ...node, index: change(node.index) };
    case "load":
      return { ...node, index: change(node.index), stride: changed(node.stride), mask: changed(node.mask) };
    case "store": {
      const [index, stride, mask] = [change(node.index), changed(node.stride), changed(node.mask)];
      return { ...node, index, stride, mask, value: change(node.value) };
    }
    case "let":
    case "return":
      return { ...node, value: changed(node.value) };
    case "assign":
      return { ...node, lane: changed(node.lane), value: change(node.value) };
    case "for":
      return { ...node, start: change(node.start), end: change(node.end), step: change(node.step) };
    case "while":
    case "if":
      return { ...node, condition: change(node.condition) };
    case "fail":
      return { ...node, witness: change(node.witness) };
    default: {
      const before = operandsOf(node);
      const operands = before.map((each) => (each.kind === "pointer" ? mapOperands(each, change) : change(each)));
      return operands.every((each, i) => each === before[i]) ? node : ({ ...node, operands } as Operand);
    }
  }
}

export function mapBlocks(statement: Statement, change: (block: Block) => Block): Statement {
  if (statement.kind === "if")
    return { ...statement, body: change(statement.body), otherwise: change(statement.otherwise) };
  return "body" in statement ? { ...statement, body: change(statement.body) } : statement;
}

/** Rebuilds every expression of `block`, each after its operands. */
export function mapExpressions(block: Block, change: Change): Block {
  const visit = (expression: Expression): Expression => change(mapOperands(expression, visit));
  return block.map((statement) => mapBlocks(mapOperands(statement, visit), (inner) => mapExpressions(inner, change)));
}

/** Replaces every statement of `block`, each after those inside it. */
export const mapStatements = (block: Block, change: (each: Statement) => Statement | Block): Block =>
  block.flatMap((statement) => change(mapBlocks(statement, (inner) => mapStatements(inner, change))));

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
