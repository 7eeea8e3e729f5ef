// A `.pt2` file: a zip archive of one program's JSON and its tensors.

import { memoized } from "../../base/arrays.js";
import type { Device } from "../../base/device.js";
import { isFloat } from "../../base/dtype.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import type { StoredTensor } from "../../io/elements.js";
import type { Source } from "../../io/file-system.js";
import { parseJson } from "../../io/json.js";
import { loadPyTorch } from "../../io/pytorch.js";
import { isZip, quote, readText, refuse } from "../../io/sources.js";
import { readTensors, storageIn, storedView } from "../../io/storages.js";
import { openZip, type Zip } from "../../io/zip.js";
import { Json } from "./json.js";
import { elementTypeOf, layoutOf, staticOf } from "./schema.js";

/** An int64 that a number would round. Inside a string these quotation marks would be escaped. */
const LONG_INTEGER = /("as_int": ?)(-?\d{16,20})\b(?!\.)/g;

/** Where an archive keeps things. Before PyTorch 2.9, tensors are in two pickles. */
interface Contents {
  /** The one folder that holds everything. */
  readonly root: string;
  readonly program: string;
  /** The state dict, and then the other tensors. */
  readonly stores: readonly { readonly pickle: string; readonly config?: string }[];
  readonly extra: string;
}

export interface Saved {
  readonly tensor: Tensor;
  readonly role: "parameter" | "buffer" | "constant";
}

type Entry = [name: string, tensor: Tensor, isParameter: boolean];

const BEFORE_2_8: Contents = {
  root: "",
  program: "serialized_exported_program.json",
  stores: [{ pickle: "serialized_state_dict.pt" }, { pickle: "serialized_constants.pt" }],
  extra: "extra_files/",
};

function contentsOf(source: Source, { names }: Zip): Contents {
  if (names.includes(BEFORE_2_8.program)) return BEFORE_2_8;
  const programs = names.map((name) => /^(.*\/)?models\/([^/]+)\.json$/.exec(name)).filter((match) => match !== null);
  const program = programs.length === 1 ? programs[0] : programs.find(([, , model]) => model === "model");
  if (program) {
    const [, root = "", model] = program;
    const stores = ["weights", "constants"].map((kind) => ({
      pickle: `data/${kind}/${model}.pt`,
      config: `data/${kind}/${model}_${kind}_config.json`,
    }));
    return { root, program: `models/${model}.json`, stores, extra: "extra/" };
  }
  const has = (part: string) => names.some((name) => name.includes(part));
  if (programs.length > 1) refuse(source, `it holds ${programs.length} programs, and none is named "model"`);
  if (has("/aotinductor/")) refuse(source, "it holds code that AOTInductor compiled; save it with torch.export.save");
  if (has("/constants.pkl")) refuse(source, "this is TorchScript; export the model with torch.export");
  if (has("/data.pkl")) refuse(source, "this is a checkpoint and no program; read it with load");
  return refuse(source, "the archive holds no exported program");
}

export class Archive {
  private constructor(
    readonly source: Source,
    readonly zip: Zip,
    readonly contents: Contents,
  ) {}

  static async open(source: Source): Promise<Archive> {
    if (!(await isZip(source))) refuse(source, "this is no zip archive, and so not what torch.export.save writes");
    const zip = await openZip(source);
    return new Archive(source, zip, contentsOf(source, zip));
  }

  #has(path: string): boolean {
    return this.zip.names.includes(this.contents.root + path);
  }

  #open(path: string): Promise<Source> {
    return this.zip.open(this.contents.root + path);
  }

  async #text(path: string): Promise<string> {
    return readText(await this.#open(path));
  }

  async #json(path: string): Promise<Json> {
    const text = (await this.#text(path)).replace(LONG_INTEGER, '$1"$2"');
    try {
      return new Json(parseJson(text), this.source);
    } catch (error) {
      return refuse(this.source, `${path} is not JSON: ${(error as Error).message}`);
    }
  }

  program(): Promise<Json> {
    return this.#json(this.contents.program);
  }

  /** What was saved as `extra_files`. One that is no text throws when it is used, since the program needs none. */
  async extraFiles(): Promise<Record<string, string>> {
    const { root, extra } = this.contents;
    const files = {};
    for (const name of this.zip.names.filter((each) => each.startsWith(root + extra))) {
      const property = await this.#text(name.slice(root.length)).then(
        (value) => ({ value }),
        (error) => ({
          get() {
            throw error;
          },
        }),
      );
      Object.defineProperty(files, name.slice((root + extra).length), { ...property, enumerable: true });
    }
    return files;
  }

  /** The parameters, buffers and constants by name. Tied weights are one tensor. */
  async tensors(device: Device): Promise<Map<string, Saved>> {
    const [byName, byPlace] = [new Map<string, Saved>(), new Map<string, Tensor>()];
    for (const [store, { pickle, config }] of this.contents.stores.entries()) {
      const isPickled = !config || this.#has(pickle);
      const entries = await (isPickled ? this.#pickled(pickle, device) : this.#raw(config, device));
      for (const [name, tensor, isParameter] of entries) {
        const place = JSON.stringify([tensor.variable.storage.serial, tensor.layout]);
        const role = store > 0 ? "constant" : isParameter ? "parameter" : "buffer";
        byName.set(name, { tensor: memoized(byPlace, place, () => tensor), role });
      }
    }
    return byName;
  }

  async #pickled(path: string, device: Device): Promise<Entry[]> {
    const tensors = await loadPyTorch(await this.#open(path), device);
    return Object.entries(tensors ?? {}).flatMap(([name, value]): Entry[] =>
      value instanceof Tensor ? [[name, value, value.requiresGrad]] : [],
    );
  }

  /** Each storage is an entry beside the config, which describes the views of them. */
  async #raw(config: string, device: Device): Promise<Entry[]> {
    const isBigEndian = this.#has("byteorder") && (await this.#text("byteorder")) === "big";
    const storages = new Map<string, StoredTensor>();
    const views = new Map<[name: string, payload: Json], StoredTensor>();
    for (const [name, payload] of (await this.#json(config)).get("config").entries()) {
      if (payload.get("use_pickle").flag())
        refuse(this.source, `${quote(name)} is a subclass of tensor or another Python object, which is not supported`);
      const [path, meta] = [payload.get("path_name").text(), payload.get("tensor_meta")];
      const type = elementTypeOf(meta.get("dtype"));
      layoutOf(meta.get("layout"));
      const entry = await this.#open(config.replace(/[^/]+$/, () => path));
      const storage = memoized(storages, `${type} ${path}`, () => storageIn(entry, type, isBigEndian));
      const [shape, strides] = ["sizes", "strides"].map((field) => meta.get(field).items().map(staticOf));
      const offset = staticOf(meta.get("storage_offset"));
      views.set([name, payload], storedView(entry, storage, { shape, strides, offset }));
    }
    return [...(await readTensors(views, device))].map(([[name, payload], tensor]) => {
      tensor.requiresGrad_(isFloat(tensor.dtype) && payload.get("tensor_meta").get("requires_grad").flag());
      return [name, tensor, payload.get("is_param").flag()];
    });
  }
}
