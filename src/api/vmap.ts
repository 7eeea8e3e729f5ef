import { range } from "../base/arrays.js";
import { UsageError, UsageRangeError, UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { isPlainObject, leavesOf, mapTree, withLeaves } from "../base/tree.js";
import { traced } from "../frontend/programs/deferred.js";
import { describe } from "../frontend/tensor/describe.js";
import { Layout } from "../frontend/tensor/layout.js";
import { callSynchronously, pin } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import type { Session } from "../frontend/tracing/session.js";
import { assign, fail, requireThat } from "../frontend/tracing/tracing.js";
import { nextNodeId, withOrigin } from "../ir/graph.js";
import type { Node } from "../ir/node.js";
import { cat } from "../ops/shape/joining.js";
import { narrow } from "../ops/shape/parts.js";
import { wrapDim } from "../ops/toolkit/index.js";
import { MaskRewrite } from "../passes/masks.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { Batching, type Randomness } from "../transforms/batch.js";

/** A dimension, or `null` for none. In the place of an array or an object it holds for all that is in there. */
export type Dims = number | null | readonly Dims[] | { readonly [key: string]: Dims };

/** Options of `vmap`. */
export interface VmapOptions {
  /** Where each argument has its examples: 0 by default. An array has one entry for each argument. */
  readonly inDims?: Dims;
  /** Where each result gets them: 0 by default. */
  readonly outDims?: Dims;
  /** Whether a random draw throws (the default), is the `"same"` for all examples, or `"different"` for each. */
  readonly randomness?: Randomness;
  /** Maps this many examples at a time, to bound the memory. Under `jit` that pins their number. */
  readonly chunkSize?: number | null;
}

/** The dimension for each leaf of `tree`. */
function dimsOfLeaves(dims: Dims, tree: unknown, option: string): (number | null)[] {
  if (dims === null || Number.isInteger(dims)) return leavesOf(tree).map(() => dims as number | null);
  const keysOf = (value: unknown) =>
    Array.isArray(value) || isPlainObject(value) ? Object.keys(value).sort().join() : undefined;
  if (keysOf(dims) === undefined || keysOf(dims) !== keysOf(tree))
    fail(`${option} has ${describe(dims)} for ${describe(tree)}`, TypeError);
  return Object.entries(tree as object).flatMap(([key, item]) =>
    dimsOfLeaves((dims as Record<string, Dims>)[key], item, option),
  );
}

const asVmap = <T>(body: () => T): T => withOrigin({ operator: "vmap" }, body);

interface Mapped {
  readonly given: Tensor;
  readonly dim: number;
  readonly all: Node;
  readonly example: Node;
}

const exampleLayout = ({ given: { layout }, dim }: Mapped): Layout =>
  new Layout(layout.shape.toSpliced(dim, 1), layout.strides.toSpliced(dim, 1), layout.offset);

function mapArgument(session: Session, given: unknown, inDim: number): Mapped {
  if (!(given instanceof Tensor) || given.ndim === 0)
    fail(`${describe(given)} has no dimension to map; give it null in inDims`, TypeError);
  const dim = wrapDim(inDim, given.ndim);
  const all = P.moveDim(session.read(given), dim, 0);
  return { given, dim, all, example: P.input({ ...all, shape: all.shape.slice(1) }, all.differentiable) };
}

/** `slots` has an entry for each leaf of `args`. */
function mapArguments(session: Session, args: unknown[], inDims: Dims) {
  return asVmap(() => {
    const leaves = leavesOf(args);
    const slots = dimsOfLeaves(inDims, args, "inDims").map((dim, i) =>
      dim === null ? undefined : mapArgument(session, leaves[i], dim),
    );
    const mapped = slots.filter((slot) => slot !== undefined);
    const size = mapped[0]?.all.shape[0] ?? fail("no argument is mapped");
    for (const { all } of mapped)
      requireThat(
        S.eq(all.shape[0], size),
        S.message`the mapped dimensions differ in size: ${size} and ${all.shape[0]}`,
      );
    return { slots, mapped, size };
  });
}

function mapCall(
  session: Session,
  fn: (...args: unknown[]) => unknown,
  args: unknown[],
  options: VmapOptions,
): unknown {
  const { inDims = 0, outDims = 0, randomness = "error" } = options;
  const [since, firstCheck] = [nextNodeId(), session.checks.count];
  const leaves = leavesOf(args);
  const { slots, mapped, size } = mapArguments(session, args, inDims);

  const { template, results, finals } = session.nest("vmap", (scope) => {
    const stands = slots.map((slot) => slot && session.copyOf(slot.given, slot.example, exampleLayout(slot)));
    const returned = callSynchronously(
      "vmap",
      fn,
      ...(withLeaves(
        args,
        stands.map((stand, i) => stand ?? leaves[i]),
      ) as unknown[]),
    );
    const outputs = leavesOf(returned).map((leaf) =>
      leaf instanceof Tensor
        ? session.read(leaf)
        : asVmap(() => fail(`the function must return tensors, but gave ${describe(leaf)}`, TypeError)),
    );
    const exampleValues = stands.flatMap((stand) => (stand ? session.values.tracked(stand.variable) : []));
    const sharedValues = [...scope.written.keys()].map(({ storage }) => session.values.of(storage));

    // With selections turned into masks, each example may select differently.
    const masks = new MaskRewrite();
    const roots = masks.run([...outputs, ...exampleValues, ...sharedValues], since);
    const checks = masks.checks(masks.run(session.checks.nodes.slice(firstCheck), since), roots);
    const batching = new Batching(
      mapped.map(({ example, all }) => [example, all]),
      size,
      randomness,
    ).run([...roots, ...checks], since);
    if (sharedValues.some((value) => batching.mapped(masks.node(value)))) {
      throw new UsageError(
        "vmap: values that differ between examples were written into a tensor that is not mapped; make that tensor inside the function, or map it",
      );
    }
    session.checks.replaceFrom(firstCheck, batching.checksFor(checks));
    const dims = asVmap(() => dimsOfLeaves(outDims, returned, "outDims"));
    return {
      template: returned,
      results: outputs.map((output, i) => asVmap(() => placeExamples(batching, masks.node(output), dims[i]))),
      finals: exampleValues.map((value, i) =>
        value === mapped[i].example ? undefined : batching.all(masks.node(value)),
      ),
    };
  });

  for (const [i, final] of finals.entries())
    if (final) asVmap(() => assign(mapped[i].given, P.moveDim(final, 0, mapped[i].dim)));
  return mapTree(template, () => session.tensorOf(results.shift() as Node));
}

export function requireChunkSize(transform: string, chunkSize: number | null | undefined): void {
  if (!Number.isInteger(chunkSize ?? 1) || (chunkSize ?? 1) < 1)
    throw new UsageRangeError(`${transform}: chunkSize must be a whole number above 0, but is ${describe(chunkSize)}`);
}

/** The start and the length of each chunk. */
export function chunksOf(size: S.Size, chunkSize: number | null | undefined): [start: number, length: S.Size][] {
  if (!chunkSize || pin(size) <= chunkSize) return [[0, size]];
  return range(Math.ceil(pin(size) / chunkSize)).map((i) => [
    i * chunkSize,
    Math.min(chunkSize, pin(size) - i * chunkSize),
  ]);
}

const mapInChunks: typeof mapCall = (session, fn, args, options) => {
  const { inDims = 0, outDims = 0, chunkSize, randomness } = options;
  if (!chunkSize) return mapCall(session, fn, args, options);
  const leaves = leavesOf(args);
  const { slots, size } = mapArguments(session, args, inDims);
  const cells = session.journal.save();
  const parts = chunksOf(size, chunkSize).map(([start, length]) => {
    if (randomness === "same") session.journal.restore(cells);
    const chunk = slots.map((slot, i) =>
      slot ? asVmap(() => narrow(slot.given, slot.dim, start, length)) : leaves[i],
    );
    return mapCall(session, fn, withLeaves(args, chunk) as unknown[], options);
  });
  const results = parts.map((part) => leavesOf(part) as Tensor[]);
  const joined = dimsOfLeaves(outDims, parts[0], "outDims").map((dim, i) =>
    dim === null
      ? results[0][i]
      : asVmap(() =>
          cat(
            results.map((result) => result[i]),
            dim,
          ),
        ),
  );
  return withLeaves(parts[0], joined);
};

function placeExamples(batching: Batching, output: Node, dim: number | null): Node {
  if (dim !== null) return P.moveDim(batching.all(output), 0, wrapDim(dim, output.shape.length + 1));
  return batching.mapped(output) ? fail("outDims is null for a result that differs between examples") : output;
}

/** Makes a function of one example into one of a batch. It gives what a loop would, through rules and never by looping. */
export function vmap<Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options: VmapOptions = {},
): (...args: Args) => Result {
  checkOptions("vmap", options, ["inDims", "outDims", "randomness", "chunkSize"]);
  requireChunkSize("vmap", options.chunkSize);
  if (![undefined, "error", "same", "different"].includes(options.randomness))
    throw new UsageTypeError('vmap: randomness must be "error", "same" or "different"');
  return (...args) =>
    traced("vmap", (session) => mapInChunks(session, fn as (...args: unknown[]) => unknown, args, options)) as Result;
}
