// What PyTorch's `save` writes: a pickle, and beside it the storages that it names. Since PyTorch 1.6 they are entries
// of a zip archive. In the legacy format they follow each other.

import type { Device } from "../base/device.js";
import { isContinuous } from "../base/dtype.js";
import { MAX_NESTING } from "../base/tree.js";
import { requiresGrad_ } from "../frontend/operator/leaves.js";
import { dtypeFor, widthOf } from "./element-types.js";
import type { StoredTensor } from "./elements.js";
import { type Source, sliceOf } from "./file-system.js";
import { Collection, unpickle } from "./pickle.js";
import { Global, PickledTensor, PyTorchResolver, type StorageRecord } from "./pytorch-globals.js";
import { isZip, quote, readBytes, readStart, refuse, requireBytes } from "./sources.js";
import { type OnProgress, readTensors, storedView } from "./storages.js";
import { openZip } from "./zip.js";

/** As the pickle at the start of a legacy file spells it. */
const MAGIC_NUMBER = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const LEGACY_VERSION = 1001;
const COUNT_BYTES = 8;

interface Contents {
  readonly value: unknown;
  readonly storages: ReadonlyMap<StorageRecord, Source>;
  readonly isBigEndian: boolean;
}

const bytesIn = ({ type, length }: StorageRecord): number => length * widthOf(type);

async function readArchive(source: Source): Promise<Contents> {
  const zip = await openZip(source);
  const find = (path: string) => zip.names.find((name) => name.slice(name.indexOf("/") + 1) === path);
  if (find("archive_format")) refuse(source, "this is an exported program, which export.load reads");
  if (find("constants.pkl"))
    refuse(source, "this is a TorchScript program; save its state_dict(), or use torch.export.save");
  const pickle = find("data.pkl");
  if (!pickle) refuse(source, "this zip archive has no data.pkl, as PyTorch's have; loadNpz reads NumPy's");
  const folder = pickle.slice(0, -"data.pkl".length);
  const order = zip.names.includes(`${folder}byteorder`)
    ? await readStart(await zip.open(`${folder}byteorder`), 8)
    : "little";
  if (order !== "little" && order !== "big") refuse(source, `the byte order ${quote(order)} is unknown`);

  const resolver = new PyTorchResolver();
  const { value } = await unpickle(await zip.open(pickle), 0, resolver);
  const storages = new Map<StorageRecord, Source>();
  for (const storage of resolver.storages.values()) {
    const entry = await zip.open(`${folder}data/${storage.key}`);
    if (entry.size !== bytesIn(storage))
      refuse(entry, `it has ${entry.size} bytes, but the pickle expects ${bytesIn(storage)}`);
    storages.set(storage, entry);
  }
  return { value, storages, isBigEndian: order === "big" };
}

async function requireMagicNumber(source: Source): Promise<void> {
  const start = await readStart(source, 512);
  if (start.slice(0, 32).includes(MAGIC_NUMBER)) return;
  if (start.startsWith("ustar", 257))
    refuse(source, "this is a tar archive; if an early PyTorch wrote it, load and save it with a later one");
  refuse(
    source,
    start.startsWith("\x80")
      ? "this is a plain pickle, or a damaged file; only what PyTorch's save wrote is read"
      : "this is no safetensors file, nor one that PyTorch's save wrote with a pickle protocol from 2 on",
  );
}

/** Five pickles, and then each storage after its length. Those are little-endian whatever machine wrote them. */
async function readLegacy(source: Source): Promise<Contents> {
  await requireMagicNumber(source);
  const resolver = new PyTorchResolver();
  let position = 0;
  async function next(): Promise<unknown> {
    const { value, end } = await unpickle(source, position, resolver);
    position = end;
    return value;
  }
  const [, version] = [await next(), await next()];
  if (version !== LEGACY_VERSION) refuse(source, `version ${quote(version)} of PyTorch's legacy format is unknown`);
  const [, value, keys] = [await next(), await next(), await next()];

  const storages = new Map<StorageRecord, Source>();
  for (const key of Array.isArray(keys) ? keys : []) {
    const [storage, what] = [resolver.storages.get(key), `storage ${quote(key)}`];
    if (!storage || storages.has(storage)) refuse(source, `the file is damaged: it lists ${what} needlessly`);
    const length = new DataView((await readBytes(source, position, COUNT_BYTES, what)).buffer).getBigUint64(0, true);
    if (length !== BigInt(storage.length))
      refuse(source, `${what} has ${length} elements, but the pickle expects ${storage.length}`);
    const start = position + COUNT_BYTES;
    position = start + bytesIn(storage);
    requireBytes(source, position, what);
    storages.set(storage, sliceOf(source, source.name, start, bytesIn(storage)));
  }
  if (storages.size < resolver.storages.size) refuse(source, "the file is damaged: it does not list all its storages");
  return { value, storages, isBigEndian: false };
}

/** A plain object if each key makes a name of its own, as strings and an optimizer's integers do, and else a `Map`. */
function dictOf(items: readonly unknown[]): object {
  const dict = new Map<unknown, unknown>();
  for (let i = 0; i < items.length; i += 2) dict.set(items[i], items[i + 1]);
  const isName = (key: unknown) => typeof key === "string" || (Number.isSafeInteger(key) && !dict.has(`${key}`));
  return [...dict.keys()].every(isName) ? Object.fromEntries(dict) : dict;
}

/** A pickle's value in the language's own types. What it holds in several places is converted once. */
function convert(source: Source, root: unknown, replace: (tensor: PickledTensor) => unknown): unknown {
  const converted = new Map<object, unknown>();
  function build(value: object, depth: number): unknown {
    if (depth > MAX_NESTING) refuse(source, `its data contains itself, or nests more than ${MAX_NESTING} deep`);
    if (value instanceof Global) refuse(source, `it holds the Python class or function ${value.name} as a value`);
    if (value instanceof PickledTensor) return replace(value);
    const visitAll = (items: readonly unknown[]) => items.map((item) => visit(item, depth + 1));
    if (!(value instanceof Collection)) return Array.isArray(value) ? visitAll(value) : value;
    return value.kind === "set" ? new Set(visitAll(value.items)) : dictOf(visitAll(value.items));
  }
  function visit(value: unknown, depth: number): unknown {
    if (typeof value !== "object" || value === null) return value;
    if (!converted.has(value)) converted.set(value, build(value, depth));
    return converted.get(value);
  }
  return visit(root, 0);
}

/** Checks all of the file but its elements, and finds where each tensor's are. */
async function open(source: Source): Promise<{ value: unknown; tensors: Map<PickledTensor, StoredTensor> }> {
  const { value, storages, isBigEndian } = await ((await isZip(source)) ? readArchive(source) : readLegacy(source));
  const wholes = new Map<string, StoredTensor>();
  const tensors = new Map<PickledTensor, StoredTensor>();
  convert(source, value, (tensor) => {
    const { storage, type, view } = tensor;
    // A storage here has one dtype, so bytes that are seen as several are read once for each.
    const key = `${type} ${storage.key}`;
    const whole = wholes.get(key) ?? {
      source: storages.get(storage) as Source,
      position: 0,
      dtype: dtypeFor(type),
      storedAs: type,
      shape: [Math.floor(bytesIn(storage) / widthOf(type))],
      isBigEndian,
    };
    wholes.set(key, whole);
    tensors.set(tensor, storedView(source, whole, view));
  });
  return { value, tensors };
}

/** The tensors of a saved state dict by name, none of them read yet. */
export async function openStateDict(source: Source): Promise<Map<string, StoredTensor>> {
  const { value, tensors } = await open(source);
  const items = value instanceof Collection && value.kind === "dict" ? value.items : [];
  const named = new Map<string, StoredTensor>();
  for (let i = 0; i < items.length; i += 2) {
    const [name, stored] = [items[i], tensors.get(items[i + 1] as PickledTensor)];
    if (typeof name === "string" && stored) named.set(name, stored);
  }
  return named.size > 0 ? named : refuse(source, "this is no state dict: it has no tensors by name at its top");
}

/** What PyTorch's `load` gives with `weights_only=True`, with every tensor on `device`. */
export async function loadPyTorch(source: Source, device: Device, onProgress?: OnProgress): Promise<unknown> {
  const { value, tensors } = await open(source);
  const loaded = await readTensors(tensors, device, onProgress);
  for (const [{ requiresGrad }, tensor] of loaded)
    if (requiresGrad && isContinuous(tensor.dtype)) requiresGrad_(tensor);
  return convert(source, value, (tensor) => loaded.get(tensor));
}
