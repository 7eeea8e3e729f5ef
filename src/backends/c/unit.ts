import { Definitions } from "../c-family/definitions.js";
import { type Macros, withMacros } from "../c-family/macros.js";
import CALL_H from "./native/call.h.js";

/** The C source of one exported function. */
export interface Unit {
  /** Kernels are counted when they are compiled, and can share a file. A support unit has its own. */
  readonly kind: "kernel" | "support";
  readonly definitions: Definitions;
  /** The rest of the source, given what the function is to be called. */
  text(name: string): string;
  /** For a fragment: the `Task` that runs some of its rows is exported too, as `NAME_TASK`. */
  readonly task?: string;
}

/** The function `entry` of a hand-written file. */
export const nativeUnit = (entry: string, source: string, macros: Macros = {}): Unit => ({
  kind: "support",
  definitions: new Definitions(),
  text: (name) => withMacros({ ...macros, [entry]: name }, source),
});

/** A whole C file with some units, each under its name. */
export function sourceFile(units: readonly (readonly [name: string, unit: Unit])[]): string {
  const definitions = new Definitions();
  for (const [, unit] of units) definitions.include(unit.definitions);
  const parts = [CALL_H, definitions, ...units.map(([name, unit]) => unit.text(name))];
  return `${parts.join("\n\n")}\n`;
}
