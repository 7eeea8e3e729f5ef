// The numbers that a launch passes to its shader, as the fields of a uniform struct.

import type { Variable } from "../../../codegen/low/ir.js";
import type { BlockShape } from "../../../codegen/simt/schedule.js";
import type { Launch } from "../../../device/backend.js";

/** What those numbers come from. `offsets` has the byte that each buffer of a pack starts at. */
export interface Dispatch {
  readonly launch: Launch;
  readonly block: BlockShape;
  readonly offsets: readonly number[];
}

export interface Argument {
  readonly variable: Variable;
  valueIn(dispatch: Dispatch): number;
}

const STRUCT_ALIGNMENT = 16;

const bytesOf = ({ variable }: Argument): number => (variable.type.element.endsWith("64") ? 8 : 4);

export class Arguments {
  /** The widest come first, so that there are no gaps. */
  readonly fields: readonly Argument[];
  readonly bytes: number;

  constructor(fields: readonly Argument[]) {
    this.fields = fields.toSorted((a, b) => bytesOf(b) - bytesOf(a));
    this.bytes =
      STRUCT_ALIGNMENT * Math.ceil(fields.reduce((sum, field) => sum + bytesOf(field), 0) / STRUCT_ALIGNMENT);
  }

  /** An integer field gets the low bits of its value. */
  write(dispatch: Dispatch, target: DataView, start: number): void {
    let at = start;
    for (const field of this.fields) {
      const [{ element }, value] = [field.variable.type, field.valueIn(dispatch)];
      if (element === "float64") target.setFloat64(at, value, true);
      else if (element === "float32") target.setFloat32(at, value, true);
      else target.setInt32(at, value, true);
      if (element === "int64") target.setInt32(at + 4, Math.floor(value / 2 ** 32), true);
      at += bytesOf(field);
    }
  }
}
