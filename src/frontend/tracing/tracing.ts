// What an operator's definition can do besides calling other operators: go between tensors and nodes, ask about
// sizes, and reject its arguments.

import { UsageError, UsageRangeError, UsageTypeError } from "../../base/errors.js";
import { currentOrigin } from "../../ir/graph.js";
import { HINTS, type Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Message, Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import { ambient, pin } from "../tensor/scope.js";
import type { Tensor } from "../tensor/tensor.js";
import { currentSession, type Session } from "./session.js";

const session = (): Session => currentSession() as Session;

/** The present value of a tensor. */
export const nodeOf = (tensor: Tensor): Node => session().read(tensor);

/** A new tensor that holds `node`. */
export const tensorOf = (node: Node): Tensor => session().tensorOf(node);

/** Writes `value`, which has the tensor's dtype, device and shape, through the tensor into its storage. */
export function assign(tensor: Tensor, value: Node): void {
  const { shape, strides } = tensor.layout;
  tensor.variable.storage.requireWritable();
  if (ambient.isGradEnabled && tensor.variable.history?.isLeaf) {
    fail("a leaf tensor that requires grad, or a view of one, can't be changed in place; do that inside noGrad");
  }
  for (const [dim, stride] of strides.entries()) {
    if (stride !== 0 || shape.includes(0)) continue;
    requireThat(
      S.le(shape[dim], 1),
      "several elements of the tensor written to are one location in memory; clone() it first",
    );
  }
  session().write(tensor, value);
}

const asMessage = (text: Message | string): Message => (typeof text === "string" ? [text] : text);

/** For errors that come later than the call, and so say where that was. */
function located(text: Message | string): Message {
  const origin = currentOrigin();
  return [
    `${origin?.operator ?? "fulmen"}: `,
    ...asMessage(text),
    ...(origin?.location ? [` (at ${origin.location})`] : []),
  ];
}

/** Throws in the name of the operator that the user called. Sizes in the text show their present values. */
export function fail(text: Message | string, kind: ErrorConstructor = Error): never {
  const Coded = kind === TypeError ? UsageTypeError : kind === RangeError ? UsageRangeError : UsageError;
  throw new Coded(`${currentOrigin()?.operator ?? "fulmen"}: ${S.formatMessage(asMessage(text), HINTS)}`);
}

/** Whether a condition on sizes is known to hold, or known not to. `undefined` if that depends on values. */
export function known(condition: Size): boolean | undefined {
  if (typeof condition === "number") return condition !== 0;
  return P.dependsOnValues(condition) ? undefined : session().assumptions.decide(condition);
}

/**
 * Whether a condition on sizes holds. A symbolic one becomes a guard, so the other answer costs another trace, and one
 * that depends on values throws under `jit`. Ask only where the rank of a result hangs on it; otherwise compute with
 * the condition (`S.select`, `S.min`), or require it.
 */
export const decide = (condition: Size): boolean => known(condition) ?? pin(condition) !== 0;

/** Rejects the call unless a condition on sizes holds: at once, or when the program runs if it depends on values. */
export function requireThat(condition: Size, text: Message | string): void {
  const holds = known(condition);
  if (holds === false) fail(text);
  if (holds === undefined) keep(P.requirement(condition, located(text)));
}

/** `value`, failing the call where `ok` is false. `{}` in the text stands for the int64 `witness` of such an element. */
export function checked(value: Node, ok: Node, text: Message | string, witness?: Node): Node {
  return keep(P.check(value, ok, located(text), witness));
}

function keep(check: Node): Node {
  if (check.primitive.hasEffect?.(check)) session().checks.add(check);
  return check;
}
