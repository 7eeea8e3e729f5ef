// Deep equality, as assertion libraries test it: by a short text that two tensors share only if they are equal.

import { bytesOf, digest } from "../base/elements.js";
import { dataOf } from "../frontend/operator/reading.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { identityOf } from "../ir/attributes.js";
import { formatShape } from "../sizes/index.js";

const SHOWN_ELEMENTS = 6;

/** The type and the elements, with all NaNs alike. A tensor whose elements can't be read now equals only itself. */
export function fingerprint(tensor: Tensor): string {
  if (tensor === tensor.constructor.prototype) return "Tensor";
  const session = currentSession();
  const isTraced = session ? !session.options.lazy : tensor.scope !== undefined;
  if (tensor.isDisposed || isTraced || tensor.variable.storage.isBusy) return `Tensor #${identityOf(tensor)}`;
  const elements = dataOf(tensor);
  for (let i = 0; i < elements.length; i++) if (Number.isNaN(elements[i])) elements[i] = Number.NaN;
  const shown = elements.subarray(0, SHOWN_ELEMENTS).join(", ") + (elements.length > SHOWN_ELEMENTS ? ", …" : "");
  return `${tensor.dtype}${formatShape(tensor.shape)} on ${tensor.device}: ${shown} #${digest(bytesOf(elements))}`;
}

/** Where the `expect` of Jest and of Vitest keeps what `addEqualityTesters` is given. */
const MATCHERS = Symbol.for("$$jest-matchers-object");

type Tester = (a: unknown, b: unknown) => boolean | undefined;

/** Left alone, `toEqual` takes an iterable apart, which fails at a single element and misses an empty tensor's type. */
export function teachMatchers(): void {
  const matchers: { customEqualityTesters?: Tester[] } | undefined = Reflect.get(globalThis, MATCHERS);
  matchers?.customEqualityTesters?.push((a, b) =>
    a instanceof Tensor && b instanceof Tensor ? fingerprint(a) === fingerprint(b) : undefined,
  );
  // To show a difference, Jest reads every getter unless it is told which, and some of them throw.
  const shown = { value: ["toJSON", Symbol.toStringTag] };
  if (matchers) Object.defineProperty(Tensor.prototype, Symbol.for("@jest/serializableProperties"), shown);
}
