// Turns the JSON of a graph into a `Graph`, and notes on the way which of its operators nothing can run.

import { MAX_NESTING } from "../../base/tree.js";
import { refuse } from "../../io/sources.js";
import { callOverload } from "../aten/call.js";
import { arithmeticNamed, type PyNumber } from "../aten/numbers.js";
import { findOverload } from "../aten/overloads.js";
import type { Recorded } from "../aten/recorded.js";
import { Graph, type GraphNode, type Implementation, Reference } from "./graph.js";
import { findHigherOrder } from "./higher-order.js";
import type { Json } from "./json.js";
import { LITERALS, recordedTensor, recordsAutocast, spellingOf } from "./schema.js";

/** A node before it is known what runs it. */
interface Call {
  readonly target: string;
  readonly names: readonly string[];
  readonly args: readonly unknown[];
  readonly floats: readonly boolean[];
  readonly results: readonly unknown[];
}

const TARGET = /^torch\.ops\.(\w+)\.(\w+)(?:\.(\w+))?$/;
const WRITING_TARGET = /(?<!detach|requires_grad|_)_\.\w+$|\.__i\w+__\.|[._]out$/;

/** The innermost frame of a Python stack. */
const LAST_FRAME = /([\w.-]{1,80})", line (\d{1,9}), in [^\n]*(?:\n(?! *File ")[^\n]*){0,3}\s*$/;

const referencesIn = (args: readonly unknown[]): Reference[] => args.flat().filter((arg) => arg instanceof Reference);

/** Whether the call would be another in a module that was not training. */
function isOfTraining({ names, args }: Call): boolean {
  const given = (...wanted: string[]) => wanted.some((name) => args[names.indexOf(name)]);
  return given("dropout_p") || (given("train", "training", "use_input_stats") && given("p", "dropout", "running_mean"));
}

export class Decoder {
  /** Whether any graph so far has dropout or batch statistics. */
  isTraining = false;
  readonly #unsupported = new Set<string>();
  #depth = 0;

  constructor(
    /** The whole exported program. */
    readonly file: Json,
  ) {}

  /** The program's own graph. If it can't be run, the error lists all that is missing. */
  program(json: Json): Graph {
    const graph = this.#graph(json);
    if (this.#unsupported.size > 0)
      refuse(json.source, `it uses operators that are not supported: ${[...this.#unsupported].sort().join(", ")}`);
    return graph;
  }

  #graph(json: Json): Graph {
    if (++this.#depth > MAX_NESTING) refuse(json.source, `its graphs nest more than ${MAX_NESTING} deep`);
    const defined = new Set<string>();
    const argumentsOf = (items: Json[]) => items.map((item) => this.#argument(item));
    const defining = (list: Json): unknown[] => {
      const args = argumentsOf(list.items()).flat();
      for (const { name } of referencesIn(args)) defined.add(name);
      return args;
    };
    const using = (items: Json[]): unknown[] => {
      const args = argumentsOf(items);
      const missing = referencesIn(args).find(({ name }) => !defined.has(name));
      return missing ? refuse(json.source, `a graph uses "${missing.name}" before anything defines it`) : args;
    };

    const inputs = defining(json.get("inputs"));
    const items = json.get("nodes").items();
    const lastWrite = items.findLastIndex((node) => WRITING_TARGET.test(node.get("target").text()));
    const nodes = items.flatMap((node, i): GraphNode[] => {
      const named = node.get("inputs").items();
      const call = {
        target: node.get("target").text(),
        names: named.map((input) => input.get("name").text()),
        args: using(named.map((input) => input.get("arg"))),
        floats: named.map((input) => input.get("arg").variant()[0] === "as_float"),
        results: defining(node.get("outputs")),
      };
      this.isTraining ||= isOfTraining(call);
      const operator = call.target.replace(/^torch\.ops\./, "");
      const run = this.#implementation(call, () => this.#recorded(json, call, i < lastWrite));
      if (!run) this.#unsupported.add(operator.slice(0, 100));
      const stack = node.get("metadata").optional?.get("stack_trace").optional?.text() ?? "";
      const location = LAST_FRAME.exec(stack.slice(-1000))?.slice(1).join(":");
      return run ? [{ run, args: call.args, results: call.results, origin: { operator, location } }] : [];
    });
    this.#depth--;
    const outputs = using(json.get("outputs").items()).flat();
    const shapes = outputs.map((output) => {
      const meta = output instanceof Reference ? json.get("tensor_values").get(output.name).optional : undefined;
      return meta?.get("sizes").items().map(spellingOf) ?? [];
    });
    return new Graph(inputs, nodes, outputs, shapes);
  }

  #argument(json: Json): unknown {
    return this.#tagged(...json.variant());
  }

  #tagged(tag: string, json: Json): unknown {
    if (Object.hasOwn(LITERALS, tag)) return LITERALS[tag](json);
    switch (tag) {
      case "as_name":
        return new Reference(json.text());
      case "as_tensor":
        return new Reference(json.get("name").text());
      case "as_sym_int":
      case "as_sym_float":
      case "as_sym_bool":
      case "as_optional_tensor":
        return this.#argument(json);
      case "as_graph":
        return this.#graph(json.get("graph"));
      // The program runs on one device. The others are taken only by operators that are listed as unsupported.
      case "as_device":
      case "as_operator":
      case "as_custom_obj":
      case "as_string_to_argument":
        return null;
    }
    if (!tag.endsWith("s")) refuse(json.source, `it has an argument of the kind "${tag}", which is not supported`);
    return json.items().map((item) =>
      this.#tagged(
        tag.replace(/(?:_list)?s$/, (end) => (end === "s" ? "" : "s")),
        item,
      ),
    );
  }

  #implementation({ target, names, args, floats }: Call, record: () => Recorded): Implementation | undefined {
    const [, namespace, operator, variant = "default"] = TARGET.exec(target) ?? [];
    if (operator === "wrap_with_autocast" && !recordsAutocast(this.file)) return undefined;
    if (namespace === "higher_order") return findHigherOrder(operator, args);
    if (!namespace) {
      const arithmetic = arithmeticNamed(target);
      if (arithmetic?.arity !== args.length) return undefined;
      return (values, { device }) => [
        arithmetic.compute(values.map((x) => (typeof x === "object" ? x : Number(x))) as PyNumber[], device),
      ];
    }
    const name = namespace === "aten" ? operator : `${namespace}.${operator}`;
    const overload = findOverload(name, variant, names);
    if (!overload) return undefined;
    const site = { name, overload, names, floats, recorded: record() };
    return (values, context) => callOverload(site, values, context);
  }

  #recorded(graph: Json, { args, results }: Call, precedesWrite: boolean): Recorded {
    const described = (table: string, list: readonly unknown[]) =>
      referencesIn(list).flatMap(({ name }) => graph.get(table).get(name).optional ?? []);
    const [integer] = described("sym_int_values", results);
    const expression = integer?.get("as_expr").optional?.get("expr_str").text() ?? "";
    const [, symbol = ""] = /^Symbol\('(\w+)'/.exec(expression) ?? [];
    return {
      operands: described("tensor_values", args).map(recordedTensor),
      results: described("tensor_values", results).map(recordedTensor),
      givesSize:
        (this.file.get("range_constraints").get(symbol).optional?.get("min_val").optional?.integer() ?? -1) >= 0,
      precedesWrite,
    };
  }
}
