// The names that PyTorch's pickles may use, as under `weights_only=True`, and the data that each stands for.

import { FileError } from "../base/errors.js";
import { type ElementType, isElementType } from "./element-types.js";
import { isCount } from "./elements.js";
import { Collection, type Resolver } from "./pickle.js";
import { quote } from "./sources.js";
import type { ClaimedView } from "./storages.js";

/** A storage whose elements lie outside the pickle. */
export interface StorageRecord {
  readonly key: string;
  readonly type: ElementType;
  readonly length: number;
}

/** A tensor as a pickle describes it. A bare storage is one too, of one dimension. */
export class PickledTensor {
  constructor(
    readonly storage: StorageRecord,
    /** Types that came after the classes of storages are views of bytes. */
    readonly type: ElementType,
    readonly view: ClaimedView,
    readonly requiresGrad = false,
  ) {}
}

/** A class or a function. */
export class Global {
  constructor(readonly name: string) {}
}

const STORAGE_TYPES: Readonly<Record<string, ElementType>> = {
  Bool: "bool",
  Byte: "uint8",
  Char: "int8",
  Short: "int16",
  Int: "int32",
  Long: "int64",
  Half: "float16",
  BFloat16: "bfloat16",
  Float: "float32",
  Double: "float64",
  ComplexFloat: "complex64",
  ComplexDouble: "complex128",
  Untyped: "uint8",
};

function storageType(name: string): ElementType | undefined {
  const [, kind = ""] = /^torch\.(?:cuda\.|storage\.)?(\w+)Storage$/.exec(name) ?? [];
  return Object.hasOwn(STORAGE_TYPES, kind) ? STORAGE_TYPES[kind] : undefined;
}

/** Dtypes and schemes of quantization, which load as their names. */
const CONSTANT = /^torch\.(bool|(?:b?float|complex|q?u?int|bits)\d\w*|per_(?:tensor|channel)_\w+)$/;

/** What is safe to read, but has no tensor here. */
const UNSUPPORTED: readonly (readonly [RegExp, string])[] = [
  [/^builtins\.complex$/, "complex numbers outside tensors; save a tensor of each"],
  [/^torch\.QU?Int\w+Storage$|^torch\._utils\._rebuild_qtensor$/, "quantized tensors; save their dequantize()"],
  [/^torch\._utils\._rebuild_sparse_tensor$/, "sparse tensors; save their to_dense()"],
  [/^torch\._utils\._rebuild_nested_tensor$/, "nested tensors; save their unbind()"],
  [/^torch\._utils\._rebuild_meta_tensor_no_storage$/, "tensors of the meta device, which have no values"],
];

/** Gives `undefined` for arguments that it does not take. */
type Constructor = (args: readonly unknown[]) => unknown;

const isDict = (value: unknown): value is Collection => value instanceof Collection && value.kind === "dict";

function tensorOf([base, offset, shape, strides, requiresGrad]: readonly unknown[], flags: unknown, type?: unknown) {
  if (!(base instanceof PickledTensor) || !isCount(offset)) return undefined;
  if (isDict(flags) && flags.items.length > 0)
    throw new FileError(
      "it holds a tensor whose negation or conjugation is pending; save its resolve_neg().resolve_conj()",
    );
  type ??= base.type;
  if (!isElementType(type)) throw new FileError(`it holds a tensor of ${quote(type)}, which no dtype can hold`);
  const view = { shape, strides, offset: (base.view.offset as number) + offset };
  return new PickledTensor(base.storage, type, view, requiresGrad === true);
}

const withRequiresGrad = (data: unknown, requiresGrad: unknown): PickledTensor | undefined =>
  data instanceof PickledTensor
    ? new PickledTensor(data.storage, data.type, data.view, requiresGrad === true)
    : undefined;

const parameter: Constructor = ([data, requiresGrad = true]) => withRequiresGrad(data, requiresGrad);

const TENSOR_CONSTRUCTORS = new Map<string, Constructor>([
  ["torch._utils._rebuild_tensor", (args) => tensorOf(args, null)],
  ["torch._utils._rebuild_tensor_v2", (args) => tensorOf(args, args[6])],
  ["torch._utils._rebuild_tensor_v3", (args) => tensorOf(args, args[7], args[6])],
  ["torch._utils._rebuild_parameter", parameter],
  ["torch._utils._rebuild_parameter_with_state", parameter],
  ["torch.nn.parameter.Parameter", parameter],
  [
    "torch._utils._rebuild_device_tensor_from_cpu_tensor",
    ([data, type, , requiresGrad]) =>
      data instanceof PickledTensor && data.type === type ? withRequiresGrad(data, requiresGrad) : undefined,
  ],
]);

/** Python 2 passed the items as pairs. Python 3 adds them afterwards. */
const orderedDict: Constructor = ([pairs = []]) =>
  Array.isArray(pairs) && pairs.every((pair) => Array.isArray(pair) && pair.length === 2)
    ? new Collection("dict", pairs.flat())
    : undefined;

/** Protocol 2 has no bytes, so they are written as a call that encodes a string. */
function bytes([data = new Uint8Array(), encoding]: readonly unknown[]): Uint8Array | undefined {
  if (data instanceof Uint8Array) return data.slice();
  if (typeof data !== "string" || (encoding !== "latin1" && encoding !== "latin-1")) return undefined;
  return new Uint8Array(data.length).map((_, i) => data.charCodeAt(i));
}

function device([type, index]: readonly unknown[]): string | undefined {
  if (typeof type !== "string") return undefined;
  return isCount(index) ? `${type}:${index}` : type;
}

const CONSTRUCTORS = new Map<string, Constructor>([
  ...TENSOR_CONSTRUCTORS,
  [
    // A tensor with attributes, which are dropped.
    "torch._tensor._rebuild_from_type_v2",
    ([rebuild, , args]) =>
      rebuild instanceof Global && Array.isArray(args) ? TENSOR_CONSTRUCTORS.get(rebuild.name)?.(args) : undefined,
  ],
  ["torch.Tensor", () => undefined],
  ["torch.Size", ([sizes]) => (Array.isArray(sizes) ? sizes.slice() : undefined)],
  ["torch.device", device],
  ["torch.serialization._get_layout", ([name]) => (typeof name === "string" ? name.replace("torch.", "") : undefined)],
  ["collections.OrderedDict", orderedDict],
  ["collections.Counter", ([counts]) => (isDict(counts) ? new Collection("dict", counts.items.slice()) : undefined)],
  ["builtins.set", ([items = []]) => (Array.isArray(items) ? new Collection("set", items.slice()) : undefined)],
  ["builtins.bytes", bytes],
  ["builtins.bytearray", bytes],
  ["_codecs.encode", bytes],
]);

export class PyTorchResolver implements Resolver {
  /** Those that the pickle has named, by key. */
  readonly storages = new Map<string, StorageRecord>();

  global(name: string): unknown {
    if (CONSTRUCTORS.has(name) || storageType(name)) return new Global(name);
    const [, constant] = CONSTANT.exec(name) ?? [];
    if (constant) return constant;
    const [, lacking] = UNSUPPORTED.find(([pattern]) => pattern.test(name)) ?? [];
    if (lacking) throw new FileError(`it needs ${name}, but there are no ${lacking}`);
    throw new FileError(
      `it needs the Python class or function ${quote(name)}, but only tensors and plain data are loaded, ` +
        "as with weights_only=True; save a state_dict(), and other objects as dicts, lists, numbers or tensors",
    );
  }

  call(callee: unknown, args: readonly unknown[]): unknown {
    if (!(callee instanceof Global)) throw new FileError(`the pickle is damaged: it calls ${quote(callee)}`);
    const value = CONSTRUCTORS.get(callee.name)?.(args);
    if (value === undefined) throw new FileError(`the pickle is damaged: it calls ${callee.name} with ${quote(args)}`);
    return value;
  }

  /** A state dict has the versions of its modules as an attribute, which is dropped. */
  setState(target: unknown, state: unknown): void {
    if (!isDict(target) || !isDict(state))
      throw new FileError("the pickle is damaged: it sets the state of plain data");
  }

  /** The device that a storage was on is ignored. Files from before PyTorch 0.4 can name a part of a storage. */
  persistent(id: unknown): PickledTensor {
    const [tag, kind, key, , length, part] = Array.isArray(id) ? id : [];
    if (tag === "module") throw new FileError("it holds a whole Python module; save its state_dict()");
    const type = kind instanceof Global ? storageType(kind.name) : undefined;
    const [, offset, count] = Array.isArray(part) ? part : [key, 0, length];
    if (tag !== "storage" || !type || typeof key !== "string" || !isCount(length) || !isCount(offset))
      throw new FileError(`the pickle is damaged: ${quote(id)} is no storage`);
    const storage = this.storages.get(key) ?? { key, type, length };
    this.storages.set(key, storage);
    return new PickledTensor(storage, type, { shape: [count], strides: [1], offset });
  }
}
