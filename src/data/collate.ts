import { UsageTypeError } from "../base/errors.js";
import { checkNesting, isCollection, mapItems } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { tensor } from "../ops/creation/from-data.js";
import { stack } from "../ops/shape/joining.js";

/** What `defaultCollate` makes of examples of this type. */
export type Collated<Example> = unknown extends Example
  ? unknown
  : Example extends Tensor | number | bigint | boolean | ArrayBufferView
    ? Tensor
    : Example extends string
      ? string[]
      : { [Key in keyof Example]: Collated<Example[Key]> };

/** What must be the same in all examples. */
function formOf(example: unknown): string {
  if (example instanceof Tensor) return `a tensor of shape [${example.shape}]`;
  if (Array.isArray(example)) return `an array of ${example.length}`;
  if (isCollection(example)) return `an object with ${Object.keys(example).sort().join(", ")}`;
  return ArrayBuffer.isView(example)
    ? `a ${example.constructor.name} of ${example.byteLength} bytes`
    : `a ${typeof example}`;
}

function collate(examples: readonly unknown[], path: string, depth: number): unknown {
  checkNesting(depth);
  const [first] = examples;
  const form = formOf(first);
  const other = examples.map(formOf).find((each) => each !== form);
  if (other) throw new UsageTypeError(`${path} is ${form} in one example and ${other} in another; pass a collateFn`);
  if (first instanceof Tensor) return stack(examples as Tensor[]);
  if (typeof first === "string") return [...examples];
  if (["number", "bigint", "boolean"].includes(typeof first)) return tensor(examples as number[]);
  if (ArrayBuffer.isView(first)) {
    const { length, constructor: Kind } = first as Float32Array;
    const all = new (Kind as Float32ArrayConstructor)(examples.length * length);
    for (const [i, example] of examples.entries()) all.set(example as Float32Array, i * length);
    return tensor(all, { shape: [examples.length, length] });
  }
  if (!isCollection(first))
    throw new UsageTypeError(`${path} is ${describe(first)}, which makes no batch; pass a collateFn`);
  return mapItems(first, (_, key) =>
    collate(
      examples.map((example) => Reflect.get(example as object, key)),
      `${path}.${key}`,
      depth + 1,
    ),
  );
}

/**
 * Joins examples into a batch of the same structure. Tensors and typed arrays are stacked, strings make an array, and
 * numbers, bigints and booleans a tensor as in `torch.tensor`. So a class label must be a bigint.
 */
export function defaultCollate<Example>(examples: readonly Example[]): Collated<Example> {
  if (!Array.isArray(examples) || examples.length === 0)
    throw new UsageTypeError(`defaultCollate takes an array of examples, but got ${describe(examples)}`);
  return collate(examples, "defaultCollate: example", 0) as Collated<Example>;
}
