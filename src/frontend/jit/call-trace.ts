// Users' transforms. They see a trace as operator calls. To replace some, the function is traced again with those calls
// intercepted, so that a replacement is differentiated, mapped and written through like any other code.

import type { Device } from "../../base/device.js";
import type { DType } from "../../base/dtype.js";
import { UsageError, UsageTypeError } from "../../base/errors.js";
import { userLocation } from "../../base/location.js";
import { leavesOf, mapTree } from "../../base/tree.js";
import { checkTrace } from "../../ir/check.js";
import { estimate, type Node } from "../../ir/node.js";
import { formatType } from "../../ir/print.js";
import { Trace } from "../../ir/trace.js";
import * as S from "../../sizes/index.js";
import type { Recording } from "../programs/recording.js";
import { describe } from "../tensor/describe.js";
import type { Parameter } from "../tensor/parameters.js";
import { callSynchronously } from "../tensor/scope.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor, tensorsIn } from "../tensor/tensor.js";
import { type CallHook, currentSession, type Session } from "../tracing/session.js";
import { requireThat } from "../tracing/tracing.js";

/** A tensor in the call that was traced. A size that depends on values shows its upper bound. */
export interface TensorInfo {
  readonly dtype: DType;
  readonly device: Device;
  readonly shape: readonly number[];
}

/** A call of an operator, as it was recorded. */
export interface TracedCall {
  /** Its name, without a path: `"gelu"`, `"add_"`. */
  readonly operator: string;
  /** The user's `file:line`. */
  readonly location: string | undefined;
  /** Every parameter by name, with a `TensorInfo` for a tensor. */
  readonly args: Readonly<Record<string, unknown>>;
  /** The tensors among the arguments, and among the results. */
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
}

/** A call of an operator that is about to be made. */
export interface Call {
  readonly operator: string;
  /** Every parameter by name. */
  readonly args: Readonly<Record<string, unknown>>;
  /** The tensors among them. */
  readonly inputs: readonly Tensor[];
  /** Makes the call as it was written, and gives its result. */
  run(): unknown;
  /** The earlier call that gave `tensor`, unless that or one of the call's inputs has been written to since. */
  sourceOf(tensor: Tensor): Call | undefined;
}

/** Maps a trace to a trace: the one that it was given, or what `replace` makes of that. */
export type Transform = (trace: CallTrace) => CallTrace;

export interface Capture {
  readonly session: Session;
  readonly recording: Recording;
}

export interface Rule {
  readonly pass: string;
  readonly operators: readonly string[];
  readonly build: (call: Call) => unknown;
}

const infoOf = ({ dtype, device, sizes }: Tensor): TensorInfo => ({
  dtype,
  device,
  shape: sizes.map((size) => estimate(size)),
});

const byName = (parameters: readonly Parameter[], values: readonly unknown[], show: (leaf: unknown) => unknown) =>
  Object.fromEntries(parameters.map(({ name }, i) => [name, mapTree(values[i], show)]));

/** Each call goes through the rules in order. Those that a rule makes are seen by later rules alone. */
class Interceptor implements CallHook {
  readonly calls: TracedCall[] = [];
  readonly #sources = new Map<Tensor, { call: Call; stage: number; values: Map<Tensor, Node> }[]>();
  #stage = 0;

  constructor(readonly rules: readonly Rule[]) {}

  call(
    operator: string,
    parameters: readonly Parameter[],
    values: unknown[],
    run: (values: unknown[]) => unknown,
  ): unknown {
    const stage = this.#stage;
    const rule = this.rules[stage];
    if (!rule) {
      const result = run(values);
      const args = byName(parameters, values, (leaf) =>
        leaf instanceof Tensor ? infoOf(leaf) : leaf instanceof S.Polynomial ? estimate(leaf) : leaf,
      );
      const [inputs, outputs] = [values, result].map((tree) => tensorsIn(tree).map(infoOf));
      this.calls.push({ operator, location: userLocation(), args, inputs, outputs });
      return result;
    }

    const session = currentSession() as Session;
    const present = (tensor: Tensor) => session.values.of(session.variableOf(tensor).storage);
    const call: Call = {
      operator,
      args: byName(parameters, values, (leaf) => (leaf instanceof S.Polynomial ? new SymInt(leaf) : leaf)),
      inputs: tensorsIn(values),
      run: () => this.#inStage(stage + 1, () => this.call(operator, parameters, values, run)),
      sourceOf: (tensor) => {
        const source = this.#sources.get(tensor)?.findLast((each) => each.stage === stage);
        return source && [...source.values].every(([each, value]) => present(each) === value) ? source.call : undefined;
      },
    };
    const before = call.inputs.map((input): [Tensor, Node] => [input, present(input)]);
    const build = () => {
      const expected = session.rehearse(() => typesOf(run(values), call));
      const built = this.#inStage(stage + 1, () => callSynchronously(rule.pass, rule.build, call));
      if (built !== undefined) requireTypes(rule, call, typesOf(built, call), expected);
      return built;
    };
    const result = (rule.operators.includes(operator) ? build() : undefined) ?? call.run();
    for (const output of tensorsIn(result)) {
      const source = { call, stage, values: new Map([[output, present(output)], ...before]) };
      this.#sources.set(output, [...(this.#sources.get(output) ?? []), source]);
    }
    return result;
  }

  #inStage<T>(stage: number, body: () => T): T {
    const outer = this.#stage;
    this.#stage = stage;
    try {
      return body();
    } finally {
      this.#stage = outer;
    }
  }
}

/** What a replacement must keep of each result. */
const typesOf = (result: unknown, { operator, inputs }: Call) =>
  leavesOf(result).map((leaf) => {
    if (!(leaf instanceof Tensor)) return { kind: describe(leaf), text: describe(leaf), shape: [] };
    const { dtype, device, sizes: shape } = leaf;
    const own = operator.endsWith("_") && leaf === inputs[0] ? ", the tensor written to" : "";
    return {
      kind: `${dtype} ${device} ${shape.length}${own}`,
      text: `${formatType({ dtype, device, shape })} on ${device}${own}`,
      shape,
    };
  });

function requireTypes({ pass }: Rule, call: Call, built: ReturnType<typeof typesOf>, expected: typeof built): void {
  const [given, wanted] = [built, expected].map((types) => types.map(({ text }) => text).join(" and "));
  const misfit = `the transform ${pass} replaced ${call.operator}, which gives ${wanted}, with ${given || "nothing"}`;
  if (built.length !== expected.length || built.some(({ kind }, i) => kind !== expected[i].kind))
    throw new UsageTypeError(misfit);
  for (const [i, { shape }] of built.entries())
    for (const [dim, size] of shape.entries()) requireThat(S.eq(size, expected[i].shape[dim]), misfit);
}

interface State extends Capture {
  readonly rules: readonly Rule[];
}

/** The traces that may still be transformed. */
const open = new WeakMap<CallTrace, State>();
let inProgress: { readonly pass: string; readonly capture: (calls: CallHook) => Capture } | undefined;

/** A trace that also lists the operator calls which made it. */
export class CallTrace extends Trace {
  /** In the order that they were made. Derivatives and batching work beneath them, and add none. */
  readonly calls: readonly TracedCall[];

  /** @internal */
  constructor(title: string, rules: readonly Rule[], capture: (calls: CallHook) => Capture) {
    const interceptor = new Interceptor(rules);
    const { session, recording } = capture(interceptor);
    super(title, recording.trace.parts, recording.trace.unused);
    this.calls = interceptor.calls;
    open.set(this, { session, recording, rules });
  }

  /**
   * The trace in which each call of these operators gives what `build` makes of it with ordinary operators, or stays
   * if that is `undefined`. The function is traced again for this, and `build` may be asked more than once.
   */
  replace(operators: string | readonly string[], build: (call: Call) => unknown): CallTrace {
    const state = open.get(this);
    if (!state || !inProgress)
      throw new UsageError("replace: only a transform may call this, on a trace that it was given");
    const { pass, capture } = inProgress;
    const rules = [...state.rules, { pass, operators: [operators].flat(), build }];
    const replaced = new CallTrace(`after the transform ${pass}`, rules, capture);
    checkTrace(replaced, replaced);
    return replaced;
  }
}

export interface Transformed extends Capture {
  readonly rules: readonly Rule[];
  /** Each trace on the way. */
  readonly stages: readonly Trace[];
}

/**
 * The capture that `transforms` leave. They are not asked again if the `rules` that they made for an `earlier` trace
 * give one that agrees with it.
 */
export function captureThrough(
  transforms: readonly Transform[],
  capture: (calls?: CallHook) => Capture,
  earlier?: { readonly rules: readonly Rule[]; agrees(later: Capture): boolean },
): Transformed {
  if (transforms.length === 0) {
    const only = capture();
    return { ...only, rules: [], stages: [only.recording.trace] };
  }
  const first = new CallTrace("as captured", earlier?.rules ?? [], capture);
  const state = open.get(first) as State;
  if (earlier?.agrees(state)) return { ...state, stages: [] };
  const stages = [state.rules.length === 0 ? first : new CallTrace("as captured", [], capture)];
  const outer = inProgress;
  try {
    for (const [i, transform] of transforms.entries()) {
      inProgress = { pass: transform.name ? JSON.stringify(transform.name) : `number ${i + 1}`, capture };
      const result = callSynchronously("jit", transform, stages[stages.length - 1]);
      if (!open.has(result))
        throw new UsageTypeError(
          `jit: the transform ${inProgress.pass} must return its trace, or what replace makes of it, but gave ${describe(result)}`,
        );
      stages.push(result);
    }
    return { ...(open.get(stages[stages.length - 1]) as State), stages: [...new Set(stages)] };
  } finally {
    inProgress = outer;
    // A session holds the tensors of the call.
    for (const stage of stages) open.delete(stage);
  }
}
