// Promotion to registers, in flat code. A local buffer that only constants index becomes a variable for each element, and
// a variable that is assigned only in the block that defines it becomes a series of immutable ones.

import { range } from "../../base/arrays.js";
import type { Name } from "../../kernel/kernel.js";
import { constant, constantValue, elementOf, typeOf, variable } from "../low/expressions.js";
import type { Access, Block, Expression, Statement, Subroutine, Variable } from "../low/ir.js";
import { blocksOf, mapBlocks, mapExpressions, mapOperands, mapStatements, walk } from "../low/visit.js";
import type { Names } from "./flatten.js";

function splitBuffers(body: Block, names: Names): Block {
  const indexed = new Set<Name>();
  for (const node of walk(body))
    if ("index" in node && (node.kind === "pointer" || node.index.kind !== "constant")) indexed.add(node.buffer.name);
  const elements = new Map<Name, Variable[]>();
  const elementAt = ({ buffer, index }: Access) => elements.get(buffer.name)?.[constantValue(index) as number];
  const stored = mapStatements(body, (statement) => {
    if (statement.kind === "allocate" && statement.buffer.space === "local" && !indexed.has(statement.buffer.name)) {
      const { buffer, length } = statement;
      const own = range(length).map((at) => variable(names.fresh(`${buffer.name}${at}`), typeOf(elementOf(buffer))));
      elements.set(buffer.name, own);
      return own.map((each): Statement => ({ kind: "let", variable: each, mutable: true }));
    }
    const target = statement.kind === "store" ? elementAt(statement) : undefined;
    return target && statement.kind === "store"
      ? { kind: "assign", variable: target, value: statement.value }
      : statement;
  });
  return mapExpressions(stored, (each) => (each.kind === "load" && elementAt(each)) || each);
}

function splitVariables(body: Block, names: Names): Block {
  const current = new Map<Name, Expression>();
  const named = new Set<Name>();
  const resolve = (each: Expression): Expression =>
    each.kind === "variable" ? (current.get(each.name) ?? each) : mapOperands(each, resolve);
  const assignedIn = (block: Block): Name[] =>
    block.flatMap((each) => (each.kind === "assign" ? each.variable.name : blocksOf(each).flatMap(assignedIn)));

  function split(block: Block): Block {
    const assignedDeeper = new Set(block.flatMap(blocksOf).flatMap(assignedIn));
    return block.flatMap((original): Statement | Block => {
      const statement = mapBlocks(mapOperands(original, resolve), split);
      if (statement.kind !== "let" && statement.kind !== "assign") return statement;
      const {
        variable: { name, type },
        value,
      } = statement;
      if (statement.kind === "let" ? !statement.mutable || assignedDeeper.has(name) : !current.has(name))
        return statement;
      if (!value) {
        current.set(name, constant(0, type));
        return [];
      }
      const version = variable(named.has(name) ? names.fresh(name) : name, type);
      named.add(name);
      current.set(name, version);
      return { kind: "let", variable: version, value, mutable: false };
    });
  }
  return split(body);
}

export function promote(subroutine: Subroutine, names: Names): Subroutine {
  return { ...subroutine, body: splitVariables(splitBuffers(subroutine.body, names), names) };
}
