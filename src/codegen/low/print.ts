// The low IR as text, for people.

import {
  type Access,
  type Block,
  type Call,
  isBuffer,
  type Operand,
  type Parameter,
  type Statement,
  type Subroutine,
  type Type,
} from "./ir.js";

export const printType = ({ element, lanes }: Type): string => (lanes === 1 ? element : `${element}x${lanes}`);

const list = (operands: readonly Operand[]): string => operands.map(printOperand).join(", ");

function printAccess({ buffer, index, stride, mask }: Access): string {
  const [by, under] = [stride ? ` by ${printOperand(stride)}` : "", mask ? ` if ${printOperand(mask)}` : ""];
  return `${buffer.name}[${printOperand(index)}${by}${under}]`;
}

function printCall(call: Call): string {
  if (call.kind === "call") return `${call.callee.name}(${list(call.operands)})`;
  const { name, ...attributes } = call.intrinsic;
  return `@${[name, ...Object.values(attributes)].join(".")}(${list(call.operands)})`;
}

export function printOperand(operand: Operand): string {
  switch (operand.kind) {
    case "variable":
      return operand.name;
    case "constant":
      return String(operand.value);
    case "apply":
      return `${operand.op}${operand.op.endsWith("cast") ? `<${operand.type.element}>` : ""}(${list(operand.operands)})`;
    case "load":
      return printAccess(operand);
    case "pointer":
      return `&${printAccess(operand)}`;
    case "iota":
      return "iota";
    case "splat":
    case "extract":
      return `${operand.kind}(${list(operand.operands)})`;
    case "shuffle":
      return `shuffle(${list(operand.operands)}, [${operand.picks.join(" ")}])`;
    case "call":
    case "intrinsic":
      return printCall(operand);
  }
}

const printParameter = (parameter: Parameter): string =>
  `${parameter.name}: ${isBuffer(parameter) ? `${parameter.space} ${parameter.dtype}[]` : printType(parameter.type)}`;

const nested = (head: string, body: Block): string[] => [
  `${head}:`,
  ...body.flatMap(linesOf).map((line) => `  ${line}`),
];

function linesOf(statement: Statement): string[] {
  switch (statement.kind) {
    case "let": {
      const value = statement.value ? ` = ${printOperand(statement.value)}` : "";
      return [`${statement.mutable ? "var" : "let"} ${printParameter(statement.variable)}${value}`];
    }
    case "assign": {
      const lane = statement.lane ? `[${printOperand(statement.lane)}]` : "";
      return [`${statement.variable.name}${lane} = ${printOperand(statement.value)}`];
    }
    case "allocate":
      return [`allocate ${printParameter(statement.buffer)} of ${statement.length}`];
    case "store":
      return [`${printAccess(statement)} ${statement.combiner ?? ""}= ${printOperand(statement.value)}`];
    case "for": {
      const { counter, start, end, step, unrolled, body } = statement;
      return nested(`${unrolled ? "unrolled " : ""}for ${counter.name} in range(${list([start, end, step])})`, body);
    }
    case "while":
      return nested(`while ${printOperand(statement.condition)}`, statement.body);
    case "if": {
      const { condition, body, otherwise } = statement;
      return [
        ...nested(`if ${printOperand(condition)}`, body),
        ...(otherwise.length > 0 ? nested("else", otherwise) : []),
      ];
    }
    case "block":
      return nested("block", statement.body);
    case "break":
    case "barrier":
      return [statement.kind];
    case "return":
      return [statement.value ? `return ${printOperand(statement.value)}` : "return"];
    case "fail":
      return [`fail ${statement.site}, ${printOperand(statement.witness)}`];
    case "call":
    case "intrinsic":
      return [printCall(statement)];
  }
}

export const printStatement = (statement: Statement): string => linesOf(statement).join("\n");

export function printSubroutine({ name, parameters, result, body }: Subroutine): string {
  const head = `${name}(${parameters.map(printParameter).join(", ")})${result ? ` -> ${printType(result)}` : ""}`;
  return nested(head, body).join("\n");
}
