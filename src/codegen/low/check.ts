// Checks the names and types of the low IR, so that a fault in a lowering is found before a compiler converts it away.

import { InternalError } from "../../base/errors.js";
import type { Name } from "../../kernel/kernel.js";
import { isComparison, type ScalarOp } from "../../kernel/scalar-ops.js";
import { BOOL, elementOf, sameType, typeOf } from "./expressions.js";
import {
  type Access,
  type Block,
  type Expression,
  isBuffer,
  type Operand,
  type Parameter,
  type Statement,
  type Subroutine,
  type Type,
} from "./ir.js";
import { printOperand, printStatement, printType } from "./print.js";
import { blocksOf, operandsOf, walk } from "./visit.js";

type Scope = Map<Name, { readonly defined: Parameter; readonly mutable: boolean }>;

/** What is wrong, if anything. */
type Fault = string | undefined;

const mismatch = (value: Expression | undefined, type: Type | undefined): Fault =>
  value && type && !sameType(value.type, type)
    ? `${printOperand(value)} is ${printType(value.type)}, not ${printType(type)}`
    : undefined;

const firstOf = (faults: readonly Fault[]): Fault => faults.find((fault) => fault !== undefined);

function faultInUse(used: Parameter, scope: Scope): Fault {
  const defined = scope.get(used.name)?.defined;
  if (!defined) return `${used.name} is not defined`;
  const agrees = isBuffer(used)
    ? isBuffer(defined) && defined.dtype === used.dtype
    : !isBuffer(defined) && sameType(defined.type, used.type);
  return agrees ? undefined : `${used.name} is defined with another type`;
}

function faultInAccess({ buffer, index, mask }: Access, lanes: number, scope: Scope): Fault {
  if (!index.type.element.includes("int") || ![1, lanes].includes(index.type.lanes))
    return `${printOperand(index)} is no index of ${lanes} lanes`;
  return faultInUse(buffer, scope) ?? mismatch(mask, typeOf("bool", lanes));
}

function faultInApply({ op, type, operands }: Expression & { kind: "apply" }): Fault {
  if (op === "bitcast") return undefined;
  const mask = typeOf("bool", type.lanes);
  const own = typeOf(operands[0].type.element, type.lanes);
  if (isComparison(op as ScalarOp) && !sameType(type, mask)) return `${op} gives ${printType(mask)}`;
  const expected = isComparison(op as ScalarOp) || op === "cast" || op === "uniform" ? own : type;
  return firstOf(operands.map((operand, i) => mismatch(operand, op === "where" && i === 0 ? mask : expected)));
}

function faultInCall(callee: Subroutine, operands: readonly Operand[]): Fault {
  if (operands.length !== callee.parameters.length) return `${callee.name} takes ${callee.parameters.length} operands`;
  return firstOf(
    callee.parameters.map((parameter, i) => {
      const operand = operands[i];
      if (operand.kind !== "pointer" && !isBuffer(parameter)) return mismatch(operand, parameter.type);
      const fits = operand.kind === "pointer" && isBuffer(parameter) && operand.buffer.dtype === parameter.dtype;
      return fits ? undefined : `${printOperand(operand)} does not fit ${parameter.name}`;
    }),
  );
}

/** Looks at one node, and not at its children. */
function faultIn(node: Statement | Operand, scope: Scope, result: Type | undefined): Fault {
  switch (node.kind) {
    case "variable":
      return faultInUse(node, scope);
    case "pointer":
      return faultInAccess(node, 1, scope);
    case "load":
      return (
        faultInAccess(node, node.type.lanes, scope) ?? mismatch(node, typeOf(elementOf(node.buffer), node.type.lanes))
      );
    case "store": {
      const { buffer, value } = node;
      if (!buffer.written) return `${buffer.name} may only be read`;
      return (
        faultInAccess(node, value.type.lanes, scope) ?? mismatch(value, typeOf(elementOf(buffer), value.type.lanes))
      );
    }
    case "apply":
      return faultInApply(node);
    case "splat":
      return mismatch(node.operands[0], typeOf(node.type.element));
    case "call":
      return faultInCall(node.callee, node.operands);
    case "let":
      return mismatch(node.value, node.variable.type);
    case "assign": {
      const { variable, lane, value } = node;
      if (scope.get(variable.name)?.mutable === false) return `${variable.name} is not mutable`;
      return faultInUse(variable, scope) ?? mismatch(value, lane ? typeOf(variable.type.element) : variable.type);
    }
    case "for":
      return firstOf([node.start, node.end, node.step].map((bound) => mismatch(bound, node.counter.type)));
    case "while":
    case "if":
      return mismatch(node.condition, BOOL);
    case "return":
      return !node.value === !result ? mismatch(node.value, result) : "it does not fit the subroutine's result";
    default:
      return undefined;
  }
}

/** Throws if `subroutine`, or one that it calls, is ill formed. */
export function checkSubroutine(subroutine: Subroutine, checked = new Set<Name>()): void {
  checked.add(subroutine.name);
  const report = (fault: Fault, statement: Statement): void => {
    if (fault) throw new InternalError(`bad low IR in ${subroutine.name}: ${fault}, in\n${printStatement(statement)}`);
  };
  const checkBlock = (block: Block, scope: Scope): void => {
    for (const statement of block) {
      for (const node of [...walk(operandsOf(statement)), statement]) {
        report(faultIn(node, scope, subroutine.result), statement);
        if (node.kind === "call" && !checked.has(node.callee.name)) checkSubroutine(node.callee, checked);
      }
      const define = (into: Scope, defined: Parameter, mutable: boolean): Scope => {
        report(into.has(defined.name) ? `${defined.name} is defined twice` : undefined, statement);
        return into.set(defined.name, { defined, mutable });
      };
      for (const body of blocksOf(statement))
        checkBlock(body, statement.kind === "for" ? define(new Map(scope), statement.counter, false) : new Map(scope));
      if (statement.kind === "let") define(scope, statement.variable, statement.mutable);
      if (statement.kind === "allocate") define(scope, statement.buffer, false);
    }
  };
  checkBlock(
    subroutine.body,
    new Map(
      subroutine.parameters.map((defined) => [defined.name, { defined, mutable: subroutine.isInPlace ?? false }]),
    ),
  );
}
