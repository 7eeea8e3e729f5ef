// An exported program without its tensors: the graph, and what each of its inputs and outputs stands for.

import { refuse } from "../../io/sources.js";
import type { Role } from "../../nn/members.js";
import { Decoder } from "./decoder.js";
import { type Graph, Reference } from "./graph.js";
import { Inputs } from "./inputs.js";
import type { Json } from "./json.js";
import { leafNames, readTreeSpec, type TreeSpec } from "./pytree.js";
import { checkVersion } from "./schema.js";

/** An input that the module holds. */
export interface State {
  readonly role: Exclude<Role, "module">;
  readonly name: string;
}

export interface Program {
  readonly graph: Graph;
  /** For each input of the graph. The caller gives those that are `undefined`. */
  readonly state: readonly (State | undefined)[];
  readonly inputs: Inputs;
  /** For each output of the graph, the input that it is the new value of. The caller gets those that are `undefined`. */
  readonly writes: readonly (number | undefined)[];
  readonly results: TreeSpec;
  /** Which of the results' leaves are truth values, which a graph holds as 1 and 0. */
  readonly truths: readonly boolean[];
  readonly isTraining: boolean;
}

function readState(spec: Json): State | undefined {
  const [tag, json] = spec.variant();
  switch (tag) {
    case "user_input":
    case "constant_input":
      return undefined;
    case "parameter":
      return { role: "parameter", name: json.get("parameter_name").text() };
    case "buffer":
      return { role: json.get("persistent").flag() ? "buffer" : "transient", name: json.get("buffer_name").text() };
    case "tensor_constant":
      return { role: "constant", name: json.get("tensor_constant_name").text() };
    default:
      return refuse(spec.source, `it has an input of the kind "${tag}", which is not supported`);
  }
}

function readWrite(spec: Json, graph: Graph, state: Program["state"]): number | undefined {
  const [tag, json] = spec.variant();
  if (tag === "user_output") return undefined;
  const [, kind] = /^(buffer|parameter|user_input)_mutation$/.exec(tag) ?? [];
  if (!kind) refuse(spec.source, `it has an output of the kind "${tag}", which is not supported`);
  const name = json.get(`${kind}_name`);
  const position =
    kind === "user_input"
      ? graph.inputs.findIndex((input) => input instanceof Reference && input.name === name.text())
      : state.findIndex((each) => each?.name === name.text());
  return position < 0 ? name.refuse("the name of an input") : position;
}

export function readProgram(json: Json): Program {
  checkVersion(json);
  const module = json.get("graph_module");
  const decoder = new Decoder(json);
  const graph = decoder.program(module.get("graph"));

  const specsOf = (side: "input" | "output"): Json[] => {
    const [specs, { length }] = [module.get("signature").get(`${side}_specs`), graph[`${side}s`]];
    return specs.items().length === length ? specs.items() : specs.refuse(`one for each of the ${length} ${side}s`);
  };
  const state = specsOf("input").map(readState);
  const writes = specsOf("output").map((spec) => readWrite(spec, graph, state));

  const calls = module.get("module_call_graph");
  const signature = (calls.items()[0] ?? calls.refuse("a list that starts with the root module")).get("signature");
  const treeOf = (field: string): TreeSpec => {
    const versioned = signature.get(field).embedded();
    const [protocol, spec] = versioned.items();
    if (protocol?.value !== 1 || !spec) versioned.refuse("a tree's structure in protocol 1");
    return readTreeSpec(spec, module.get("treespec_namedtuple_fields").optional);
  };
  const returned = specsOf("output").filter((_, i) => writes[i] === undefined);
  const results = treeOf("out_spec");
  if (leafNames(results, "").length !== returned.length)
    signature.get("out_spec").refuse(`a structure with ${returned.length} leaves`);
  const given = graph.inputs.filter((_, i) => !state[i]);
  return {
    graph,
    state,
    inputs: new Inputs(json, signature, treeOf("in_spec"), given),
    writes,
    results,
    truths: returned.map((spec) => spec.get("user_output").get("arg").variant()[0] === "as_sym_bool"),
    isTraining: decoder.isTraining,
  };
}
