import * as torch from "../../dist/index.js";
import { subjectOf } from "../../dist/inspect/subjects.js";

/** The plan of `fn` for these arguments. Nothing runs. */
export const planOf = (fn, ...args) =>
  subjectOf("", torch.jit(fn)).programs.prepare(undefined, args).program.instance.executable.plan;

/** The kernel of each of its launches. */
export const kernelsOf = (fn, ...args) => planOf(fn, ...args).steps.flatMap(({ action }) => action.kernel ?? []);

/** The name of each of its calls. */
export const callsOf = (fn, ...args) =>
  planOf(fn, ...args).steps.flatMap(({ action }) => (action.kind === "call" ? action.name : []));
