// The kinds of argument that operators take. Each says what a caller may pass, and what the definition then gets.

import { devices } from "../../backends/devices.js";
import type { Device } from "../../base/device.js";
import { type DType, isDType } from "../../base/dtype.js";
import type { Scalar } from "../../primitives/index.js";
import { Polynomial, type Size } from "../../sizes/index.js";
import { asSize, type SizeLike, SymInt } from "./sym-int.js";
import { Tensor } from "./tensor.js";

/** A number as an operand. It is weak, as a Python scalar is: a safe integer or a bigint counts as an int. */
export type ScalarLike = number | bigint | boolean | SizeLike;

/** A tensor, or a number in its place. */
export type OperandLike = Tensor | ScalarLike;

/** What a definition gets for an `OperandLike`. */
export type Operand = Tensor | Scalar;

interface Traits {
  /** A definition only computes with its numbers, so an eager call may make them symbolic. */
  readonly isOperand?: boolean;
  /** For a kind that is not plain data: its value with each tensor and number that could be symbolic replaced. */
  readonly mapOperands?: (value: never, replace: (leaf: unknown) => unknown) => unknown;
}

export class Parameter<
  Name extends string = string,
  Given = unknown,
  Value = unknown,
  Optional extends boolean = boolean,
  Item = unknown,
  Default = unknown,
> {
  /** For the type checker alone. `Item` is what each of several arguments may be, where they can stand for a list. */
  declare readonly types: { given: Given; optional: Optional; item: Item; default: Default };

  constructor(
    readonly name: Name,
    readonly expected: string,
    /** Gives `undefined` for what is not of this kind. */
    readonly accept: (given: unknown) => Value | undefined,
    readonly traits: Traits & { readonly isVariadic?: boolean; readonly fallback?: { value: Value } } = {},
  ) {}

  /** The same, but `value` where it is left out or `null`. */
  or<const Fallback extends Value | null>(
    value: Fallback,
  ): Parameter<Name, Given | null, Value | (null extends Fallback ? null : never), true, Item, Fallback> {
    return new Parameter(this.name, this.expected, this.accept, {
      ...this.traits,
      fallback: { value: value as Value },
    });
  }

  /** The same list, whose items may also be passed one by one: `x.view(2, 3)`. It must be the last that is passed by position. */
  spread(): Parameter<Name, Given, Value, Optional, Given extends readonly (infer Item)[] ? Item : never, Default> {
    return new Parameter(this.name, this.expected, this.accept, { ...this.traits, isVariadic: true });
  }
}

/**
 * An argument that nobody can pass. As one of the lists that a function takes, it tells `scripts/declarations` the
 * parameters that the others come from, of which the first `_Unnamed` can't be given by name.
 */
export interface Described<_Ps extends readonly Parameter[], _Unnamed extends 0 | 1> {
  readonly isDescribed: never;
}

/** Makes a required parameter of some kind from its name. */
export type Kind<Given, Value> = (<const Name extends string>(
  name: Name,
) => Parameter<Name, Given, Value, false, never>) & {
  readonly expected: string;
  readonly accept: (given: unknown) => Value | undefined;
  readonly traits: Traits;
};

export function kind<Given, Value = Given>(
  expected: string,
  accept: (given: unknown) => Value | undefined,
  traits: Traits = {},
): Kind<Given, Value> {
  return Object.assign(
    <const Name extends string>(name: Name) =>
      new Parameter<Name, Given, Value, false, never>(name, expected, accept, traits),
    { expected, accept, traits },
  );
}

export function listOf<Given, Value>(item: Kind<Given, Value>): Kind<readonly Given[], Value[]> {
  const accept = (given: unknown) => {
    if (!Array.isArray(given)) return undefined;
    const items = new Array<Value | undefined>(given.length);
    for (let i = 0; i < given.length; i++) items[i] = item.accept(given[i]);
    return items.includes(undefined) ? undefined : (items as Value[]);
  };
  return kind(`an array, each item ${item.expected}`, accept, item.traits);
}

export const either = <GivenA, A, GivenB, B>(a: Kind<GivenA, A>, b: Kind<GivenB, B>): Kind<GivenA | GivenB, A | B> =>
  kind(`${a.expected}, or ${b.expected}`, (given) => a.accept(given) ?? b.accept(given), {
    isOperand: a.traits.isOperand && b.traits.isOperand,
  });

/** One item or a list of them, always given to the definition as a list. */
export function oneOrMore<Given, Value>(item: Kind<Given, Value>): Kind<Given | readonly Given[], Value[]> {
  const { accept, traits } = listOf(item);
  return kind(
    `${item.expected}, or an array of such`,
    (given) => accept(Array.isArray(given) ? given : [given]),
    traits,
  );
}

export const choice = <const Word extends string>(...words: Word[]): Kind<Word, Word> =>
  kind(`one of ${words.map((word) => `"${word}"`).join(", ")}`, (given) => words.find((word) => word === given));

function asScalar(given: unknown): Scalar | undefined {
  if (given instanceof SymInt) return given.size;
  const type = typeof given;
  return type === "number" || type === "bigint" || type === "boolean" || given instanceof Polynomial
    ? (given as Scalar)
    : undefined;
}

export const tensor: Kind<Tensor, Tensor> = kind<Tensor>(
  "a tensor",
  (given) => (given instanceof Tensor ? given : undefined),
  { isOperand: true },
);
export const tensors: Kind<readonly Tensor[], Tensor[]> = listOf(tensor);

/** A number that may be symbolic. Compute with it through operators, never with JavaScript's arithmetic. */
export const scalar = kind<ScalarLike, Scalar>("a number", asScalar, { isOperand: true });
export const operand: Kind<OperandLike, Operand> = either(tensor, scalar);

/** A whole number that may be symbolic, and negative. */
export const size = kind<SizeLike, Size>("a whole number", asSize, { isOperand: true });
export const sizes = oneOrMore(size);

/** A whole number that is known while tracing, such as a dimension. Each value has its own program. */
export const int = kind<number>("a whole number", (given) =>
  typeof asSize(given) === "number" ? (asSize(given) as number) : undefined,
);
export const ints = oneOrMore(int);

/** Any number that is known while tracing. Each value has its own program. */
export const number = kind<number>("a number", (given) =>
  typeof given === "number" || typeof given === "bigint" ? Number(given) : undefined,
);

export const flag = kind<boolean>("true or false", (given) => (typeof given === "boolean" ? given : undefined));
export const text = kind<string>("a string", (given) => (typeof given === "string" ? given : undefined));
export const dtype = kind<DType>('a dtype such as "float32"', (given) => (isDType(given) ? given : undefined));

export const device = kind<Device>(devices.spellings, (given) => devices.canonical(given));
