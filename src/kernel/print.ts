// A kernel as text, for people.

import {
  type Access,
  type Axis,
  type Index,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Statement,
} from "./kernel.js";

function formatIndex(index: Index): string {
  const terms = index.map(({ coefficient, factors }) =>
    (coefficient === 1 && factors.length > 0 ? factors : [coefficient, ...factors]).join(" * "),
  );
  return terms.join(" + ").replaceAll("+ -", "- ") || "0";
}

const formatAccess = ({ buffer, index, guard }: Access): string =>
  `${buffer}[${formatIndex(index)}${guard ? ` if ${guard}` : ""}]`;

function formatValue(definition: Extract<Instruction, { name: string }>): string {
  switch (definition.kind) {
    case "index":
      return `${definition.op}(${definition.operands.map(formatIndex).join(", ")})`;
    case "toIndex":
      return definition.value;
    case "constant":
      return Object.is(definition.value, -0) ? "-0" : String(definition.value);
    case "fromIndex":
      return formatIndex(definition.index);
    case "inRange":
      return `0 <= ${formatIndex(definition.index)}${definition.extent ? ` < ${formatIndex(definition.extent)}` : ""}`;
    case "load":
      return formatAccess(definition);
    case "apply":
      return `${definition.op}(${definition.operands.join(", ")})`;
    case "search": {
      const { right, length, value } = definition;
      return `search${right ? "Right" : "Left"}(&${formatAccess(definition)}, ${formatIndex(length)}, ${value})`;
    }
  }
}

export function formatInstruction(instruction: Instruction): string {
  if (instruction.kind === "check")
    return `check ${instruction.ok}, else fail ${instruction.site} with ${instruction.witness}`;
  if (instruction.kind === "store")
    return `${formatAccess(instruction)} ${instruction.combiner ?? ""}= ${instruction.value}`;
  return `${instruction.name}: ${"type" in instruction ? instruction.type : "index"} = ${formatValue(instruction)}`;
}

/** What a loop does with each step's values. */
function formatEnd(loop: Loop): string[] {
  switch (loop.kind) {
    case "map":
      return [];
    case "reduce":
      return loop.reductions.map(({ name, type, combiner, value }) => `${name}: ${type} ${combiner}= ${value}`);
    case "scan":
      return [`${formatAccess(loop)} = running ${loop.combiner} of ${loop.value}, from ${loop.initial}`];
    case "compact":
      return [`append ${loop.value} + each bit of ${loop.keep} to &${formatAccess({ ...loop, index: loop.start })}`];
  }
}

const nested = (head: string, lines: readonly string[]): string[] => [`${head}:`, ...lines.map((line) => `  ${line}`)];

const over = (word: string, axes: readonly Axis[]): string =>
  `${word} ${axes.map(({ name, extent }) => `${name} < ${formatIndex(extent)}`).join(", ") || "once"}`;

const linesOf = (statement: Statement): string[] =>
  isLoop(statement)
    ? nested(over(statement.kind, statement.axes), [...statement.body.map(formatInstruction), ...formatEnd(statement)])
    : [formatInstruction(statement)];

export function formatKernel({ buffers, scalars, prelude, axes, body, collides }: Kernel): string {
  const parameters = [
    ...buffers.map(({ name, dtype, written }) => `${name}: ${written ? "out " : ""}${dtype}[]`),
    ...scalars.map(({ name, type }) => `${name}: ${type}`),
  ];
  const rows = nested(over(collides ? "colliding rows" : "rows", axes), body.flatMap(linesOf));
  return nested(`kernel(${parameters.join(", ")})`, [...prelude.map(formatInstruction), ...rows]).join("\n");
}
