// The inner loops of a row, each a sweep by the row's group of threads.

import type { Loop } from "../../../kernel/kernel.js";
import { resultsOf } from "../../../kernel/queries.js";
import { identityOf } from "../../../kernel/scalar-ops.js";
import { indexText, TYPE_NAMES } from "../../c-family/syntax.js";
import { type InstructionText, storable } from "./instructions.js";
import { block, renderSweep, type Sweep, type Team } from "./sweep.js";

type LoopOf<Kind> = Extract<Loop, { kind: Kind }>;

const GROUP: Team = { worker: "group.worker", workers: "group.size", active: "active" };

function renderReduce(text: InstructionText, loop: LoopOf<"reduce">, sweep: Sweep): string[] {
  const { reductions } = loop;
  const { scalar } = text;
  return [
    ...reductions.map(({ name, type, combiner }) => {
      return `${TYPE_NAMES[type]} ${name} = ${scalar.literal(identityOf(combiner, type), type)};`;
    }),
    ...renderSweep(text, sweep, GROUP, {
      inputs: resultsOf(loop),
      inLane: reductions.map(({ name, type, combiner, value }) => {
        return `if (lane < live) ${name} = ${scalar.apply(combiner, type, [name, value])};`;
      }),
    }),
    ...reductions.map(
      ({ name, type, combiner }) => `${name} = group.reduce(${name}, ${text.combiner(combiner, type)});`,
    ),
  ];
}

function renderScan(text: InstructionText, loop: LoopOf<"scan">, sweep: Sweep): string[] {
  const { combiner, value, buffer, index } = loop;
  const { width } = sweep;
  const type = TYPE_NAMES[loop.type];
  const [resultType, result] = storable("combine(before, partials[lane])", text.dtypeOf(buffer));
  return block("", [
    `const auto combine = ${text.combiner(combiner, loop.type)};`,
    `${type} carry = ${loop.initial};`,
    ...renderSweep(text, sweep, GROUP, {
      inputs: resultsOf(loop),
      beforeLanes: [
        `${type} total = ${text.scalar.literal(identityOf(combiner, loop.type), loop.type)}, partials[${width}];`,
        `i64 indices[${width}];`,
      ],
      inLane: [
        `if (lane < live) total = lane == 0 ? ${value} : combine(total, ${value});`,
        `partials[lane] = total, indices[lane] = ${indexText(index)};`,
      ],
      afterLanes: [
        `const ${type} before = group.scan(total, carry, combine);`,
        `Stores<${resultType}, ${width}> results;`,
        `EACH(lane, ${width}) results.add(lane, active && lane < live, indices[lane], ${result});`,
        `results.write(${buffer});`,
      ],
      lockstep: true,
    }),
  ]);
}

function renderCompact(text: InstructionText, loop: LoopOf<"compact">, sweep: Sweep): string[] {
  const { keep, value, buffer, start } = loop;
  return block("", [
    `i64 end = ${indexText(start)};`,
    ...renderSweep(text, sweep, GROUP, {
      inputs: resultsOf(loop),
      inLane: [`group.append(${buffer}, end, active && lane < live ? ${keep} : 0, ${value});`],
      lockstep: true,
    }),
  ]);
}

export function renderLoop(text: InstructionText, loop: Loop, sweep: Sweep): string[] {
  switch (loop.kind) {
    case "map":
      return renderSweep(text, sweep, GROUP);
    case "reduce":
      return renderReduce(text, loop, sweep);
    case "scan":
      return renderScan(text, loop, sweep);
    case "compact":
      return renderCompact(text, loop, sweep);
  }
}
