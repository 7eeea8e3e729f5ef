// A graph of an exported program, ready to replay: each node already holds what runs it.

import { currentSession } from "../../frontend/tracing/session.js";
import { withOrigin } from "../../ir/graph.js";
import type { Origin } from "../../ir/node.js";
import type { Context } from "../aten/recorded.js";

/** An argument that is an input of the graph, or an earlier result. Any other is a literal, a graph or a list. */
export class Reference {
  constructor(readonly name: string) {}
}

/** Gives the results as one flat list. */
export type Implementation = (args: readonly unknown[], context: Context) => readonly unknown[];

export interface GraphNode {
  readonly run: Implementation;
  readonly args: readonly unknown[];
  readonly results: readonly unknown[];
  /** The operator and the line of Python, for errors and explanations. */
  readonly origin: Origin;
}

export class Graph {
  constructor(
    readonly inputs: readonly unknown[],
    readonly nodes: readonly GraphNode[],
    readonly outputs: readonly unknown[],
    /** The sizes of each output, as the file spells them. */
    readonly shapes: readonly (readonly string[])[],
  ) {}

  run(inputs: readonly unknown[], context: Context): unknown[] {
    const values = new Map<string, unknown>();
    const resolve = (arg: unknown): unknown =>
      arg instanceof Reference ? values.get(arg.name) : Array.isArray(arg) ? arg.map(resolve) : arg;
    const define = (names: readonly unknown[], given: readonly unknown[]): void => {
      for (const [i, name] of names.entries()) if (name instanceof Reference) values.set(name.name, given[i]);
    };
    // A user's transforms see only the calls that are made under no operator's name.
    const isWatched = currentSession()?.options.calls !== undefined;

    define(this.inputs, inputs);
    for (const { run, args, results, origin } of this.nodes) {
      const call = () => run(args.map(resolve), context);
      define(results, isWatched ? call() : withOrigin(origin, call));
    }
    return this.outputs.map(resolve);
  }
}
