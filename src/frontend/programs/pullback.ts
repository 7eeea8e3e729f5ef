// Runs the backward graph of a call. That is a recorded call like any other, on tensors: what the forward call saved,
// the gradients of its results, and the running totals that it adds to in place.

import { memoized, pick } from "../../base/arrays.js";
import { mapSizes } from "../../ir/attributes.js";
import { Argument, type Node, type Order } from "../../ir/node.js";
import { Rewrite } from "../../ir/rewrite.js";
import type { Trace } from "../../ir/trace.js";
import { restored } from "../../passes/layouts.js";
import * as P from "../../primitives/index.js";
import * as S from "../../sizes/index.js";
import { addSparse, isSparse } from "../../transforms/gradient-sums.js";
import { withoutChecks } from "../../transforms/residuals.js";
import type { BackwardGraph, Differentiable } from "../autograd/derivative.js";
import { pullbackOf } from "../autograd/higher-order.js";
import type { Gradients, Pullback, Saved } from "../autograd/tape.js";
import { Layout } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import { Session } from "../tracing/session.js";
import { type MakePullback, Recording, type Runnable } from "./recording.js";

/** The pullback for one choice of the results that have gradients. */
interface Variant extends BackwardGraph {
  /** The sources whose gradients cost less to add to a total than to return. */
  readonly sparse: readonly number[];
  /** By which of those have a total. */
  readonly programs: Map<string, { recording: Recording; runnable: Runnable }>;
}

function presenceKey(tensors: Gradients): string {
  let key = "";
  for (const tensor of tensors) key += tensor ? "1" : "0";
  return key;
}

type Compiler = (trace: Trace) => Runnable;

export function pullbacksCompiledBy(compile: Compiler): MakePullback {
  const make: MakePullback = (derivative) => new RecordedPullback(derivative, compile, make);
  return make;
}

class RecordedPullback implements Pullback {
  readonly #variants = new Map<string, Variant>();
  readonly #higher = new Map<string, Pullback>();

  constructor(
    readonly derivative: Differentiable,
    readonly compile: Compiler,
    readonly makePullback: MakePullback,
  ) {}

  run(saved: Saved, cotangents: Gradients, takeTotal: (source: number) => Tensor | undefined): Gradients {
    const variant = memoized(this.#variants, presenceKey(cotangents), () => this.#variantFor(cotangents));
    const totals = variant.sparse.map(takeTotal);
    const tensors = saved.tensors.slice();
    for (const tensor of cotangents) if (tensor) tensors.push(tensor);
    for (const tensor of totals) if (tensor) tensors.push(tensor);
    const { recording, runnable } = memoized(variant.programs, presenceKey(totals), () => {
      const recording = this.#record(variant, saved, cotangents, totals);
      // The list of gradients that was traced holds this call's tensors, which the program must not keep alive.
      recording.made.length = 0;
      return { recording, runnable: this.compile(recording.forward) };
    });
    return recording.run(runnable, { tensors, objects: [], values: saved.numbers }, this.makePullback) as Gradients;
  }

  differentiated(cotangents: Gradients): Pullback {
    return memoized(this.#higher, presenceKey(cotangents), () =>
      this.makePullback(pullbackOf(this.derivative, this.#hasGradient(cotangents))),
    );
  }

  #hasGradient(cotangents: Gradients): boolean[] {
    return this.derivative.results.map((_, i) => cotangents[i] !== undefined);
  }

  #variantFor(cotangents: Gradients): Variant {
    const graph = this.derivative.backward(this.#hasGradient(cotangents));
    const sparse = graph.gradients.flatMap((gradient, source) => (gradient && isSparse(gradient) ? source : []));
    return { ...graph, sparse, programs: new Map() };
  }

  #record(variant: Variant, saved: Saved, cotangents: Gradients, totals: Gradients): Recording {
    const { arguments: numbers, saved: residuals, counts } = this.derivative;
    const typical = numbers.map((argument) => argument.typical);
    const session = new Session({ transform: "backward", locates: false, typical });
    const rewrite = new Rewrite(withoutChecks);

    /** Makes the flat `tensor` an input of the shape that `like` has. */
    function admit(tensor: Tensor, like: Pick<Node, "shape">): Tensor {
      const shape = mapSizes(like.shape, rewrite.size);
      const original = { tensor, position: session.inputs.tensors.length };
      const standIn = new Tensor(tensor.variable, new Layout(shape), [{ shape }], original);
      session.inputs.addTensor(tensor, standIn, S.product(shape));
      return standIn;
    }
    function bind(node: Node, tensor: Tensor, order?: Order): [input: Node, standIn: Tensor] {
      const standIn = admit(tensor, order ? { shape: pick(node.shape, order) } : node);
      rewrite.nodes.set(node, restored(session.read(standIn), order));
      return [rewrite.node(node), standIn];
    }

    return session.record(() => {
      for (const [i, unknown] of [...numbers, ...counts].entries()) {
        const domain = unknown instanceof Argument ? unknown.domain : "size";
        rewrite.unknowns.set(unknown, session.inputs.addNumber(saved.numbers[i], unknown.name, domain));
      }
      for (const { node, size } of counts) rewrite.nodes.set(node, P.scalar(rewrite.size(size), "int64", node.device));
      for (const [i, { node, order }] of residuals.entries()) bind(node, saved.tensors[i], order);
      const donors = new Map(
        variant.cotangents.flatMap((node, i) => (node ? [bind(node, cotangents[i] as Tensor)] : [])),
      );
      rewrite.run(variant.gradients.filter((gradient) => gradient !== undefined));

      const gradients = variant.gradients.map((original, source) => {
        if (!original) return undefined;
        const [gradient, total] = [rewrite.node(original), totals[variant.sparse.indexOf(source)]];
        if (total) {
          const standIn = admit(total, original);
          return overwrite(session, standIn, addTo(session.read(standIn), gradient));
        }
        // The tape has no further use for a cotangent, so a gradient that differs from one in a few places takes its memory.
        const [base, donor] = [baseOf(gradient), donors.get(baseOf(gradient))];
        donors.delete(base);
        if (donor) return overwrite(session, donor, P.reshape(gradient, base.shape));
        return session.tensorOf(P.reshape(gradient, [S.product(gradient.shape)]));
      });
      return new Recording(session, gradients);
    });
  }
}

const addTo = (total: Node, gradient: Node): Node =>
  addSparse(total, gradient) ?? P.add(total, P.cast(gradient, total.dtype));

function overwrite(session: Session, tensor: Tensor, value: Node): Tensor {
  session.write(tensor, value);
  return tensor;
}

/** What `node` comes from by overwriting elements. */
function baseOf(node: Node): Node {
  let base = P.withoutReshapes(node);
  while (base.primitive.overwrites) base = P.withoutReshapes(base.operands[0]);
  return base;
}
