// What users attach to a tensor's gradient: hooks, and `retainGrad`. Both belong to the history that the tensor has then.

import { memoized } from "../base/arrays.js";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { Leaf } from "../frontend/autograd/tape.js";
import { leafOf, requiresGrad } from "../frontend/operator/leaves.js";
import { Cell } from "../frontend/tensor/cell.js";
import { describe } from "../frontend/tensor/describe.js";
import type { Layout } from "../frontend/tensor/layout.js";
import { withGradMode, withRecorder } from "../frontend/tensor/scope.js";
import type { History } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession, type Session } from "../frontend/tracing/session.js";
import type { Node } from "../ir/node.js";
import type { HookHandle } from "../nn/hooks.js";
import { requireSameShape, S } from "../ops/toolkit/index.js";
import { customGrad } from "./custom-grad.js";

/** Is given a tensor's gradient, and may return another to go on with. */
export type GradientHook = (gradient: Tensor) => unknown;

interface Attached {
  /** How the tensor shows its storage. */
  readonly layout: Layout;
  hooks: readonly { readonly run: GradientHook }[];
  /** Where `retainGrad` keeps the gradient. */
  retained?: Cell<Tensor | null>;
}

const attached = new WeakMap<History, Attached>();

/** Counts the changes to the hooks of leaves. A program that has run `backward()` serves only while this stays. */
const leafHookChanges = new Cell("the hooks of leaves", 0);

export const followLeafHooks = (): void => void leafHookChanges.get();

export const attachedTo = (history: History): Readonly<Attached> | undefined => attached.get(history);

/** Gradients are kept for whole storages, so a view has none of its own. */
export function requireOwnGradient(caller: string, tensor: Tensor): void {
  if (!requiresGrad(tensor)) throw new UsageError(`${caller}: the tensor does not require grad`);
  const { history, storage } = tensor.variable;
  if (history instanceof Leaf ? !leafOf(tensor) : tensor.isView || !tensor.layout.fills(storage.length))
    throw new UsageError(`${caller}: a view shares its gradient with its base; use the base, or go on with a clone()`);
}

function through(gradient: Tensor, { run }: Attached["hooks"][number]): Tensor {
  const returned = run(gradient);
  if (!(returned instanceof Tensor)) return gradient;
  const { sizes } = returned;
  requireSameShape(
    sizes,
    gradient.sizes,
    S.message`a hook gave a gradient of shape ${sizes} for one of ${gradient.sizes}`,
  );
  return returned.to(gradient);
}

/** What the hooks of `history` make of a gradient. */
export const throughHooks = (history: History, gradient: Tensor): Tensor =>
  attached.get(history)?.hooks.reduce(through, gradient) ?? gradient;

/** The trace that `tensor` is part of, unless that is a lazy step, which ends so that the tensor is on the tape. */
function traceOf(tensor: Tensor): Session | undefined {
  const session = currentSession();
  return session?.options.lazy?.endStep([tensor]) ? undefined : session;
}

const attach = ({ variable, layout }: Tensor): Attached =>
  memoized(attached, variable.history as History, () => ({ layout, hooks: [] }));

const isLeafMadeIn = ({ inputs }: Session, { variable }: Tensor): boolean =>
  variable.history instanceof Leaf && !inputs.tensors.some((tensor) => tensor.variable === variable);

/** For the value of a tensor with hooks in a trace: those, and the tensor without them. */
const traced = new WeakMap<Node, { readonly plain: Tensor; readonly hooks: Attached["hooks"] }>();

/** In a trace a hook becomes a part of the tensor's value, which only later uses read. */
function hookInTrace(session: Session, tensor: Tensor, run: GradientHook): HookHandle {
  const { storage } = tensor.variable;
  const { transform } = session.scope;
  if (storage.block) throw new UsageError(`registerHook: call this outside ${transform}, for a tensor from outside it`);
  if (session.values.consumed.has(storage))
    throw new UsageError(`registerHook: inside ${transform}, call this before the tensor is first used`);
  withGradMode(true, () => {
    const earlier = traced.get(session.values.of(storage));
    const [plain, hooks] = [earlier?.plain ?? tensor.clone(), [...(earlier?.hooks ?? []), { run }]];
    tensor.copy_(
      customGrad((x: Tensor) => [x.clone(), (gradient: Tensor) => [hooks.reduce(through, gradient)]])(plain),
    );
    traced.set(session.values.of(storage), { plain, hooks });
  });
  session.values.consumed.delete(storage);
  return {
    remove() {
      throw new UsageError(`a hook that was registered inside ${transform} is a part of its program, and stays`);
    },
  };
}

/**
 * Has `backward()` call `hook` with the gradient of this tensor. A tensor that it returns takes the gradient's place.
 * A view has no gradient of its own. Inside `jit`, the hook is traced, and must come before the tensor's first use.
 */
export function registerHook(input: Tensor, hook: GradientHook): HookHandle {
  if (typeof hook !== "function") throw new UsageTypeError(`registerHook takes a function, but got ${describe(hook)}`);
  const session = traceOf(input);
  withRecorder(session, () => requireOwnGradient("registerHook", input));
  if (session && !isLeafMadeIn(session, input)) return hookInTrace(session, input, hook);
  const [all, added, isLeaf] = [attach(input), { run: hook }, input.variable.history?.isLeaf];
  function set(hooks: Attached["hooks"]): void {
    all.hooks = hooks;
    if (isLeaf && !session) leafHookChanges.value++;
  }
  set([...all.hooks, added]);
  return { remove: () => set(all.hooks.filter((other) => other !== added)) };
}

/** Has `backward()` fill the `grad` of this tensor, although it is not a leaf. It is for use outside `jit`. */
export function retainGrad(input: Tensor): void {
  if (leafOf(input) && requiresGrad(input)) return;
  const session = traceOf(input);
  if (session) throw new UsageError(`retainGrad: inside ${session.scope.transform}, use torch.vjp for such a gradient`);
  withRecorder(undefined, () => requireOwnGradient("retainGrad", input));
  attach(input).retained ??= new Cell<Tensor | null>("grad", null);
}

/** The cell in which `retainGrad` keeps the gradient of this very tensor. */
export function retainedOf({ variable: { history }, layout }: Tensor): Cell<Tensor | null> | undefined {
  const found = history && attached.get(history);
  return found?.layout === layout ? found.retained : undefined;
}
