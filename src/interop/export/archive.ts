// A `.pt2` file: a zip archive of one program's JSON and its tensors.

import { memoized } from "../../base/arrays.js";
import type { Device } from "../../base/device.js";
import { isFloat } from "../../base/dtype.js";
import type { Tensor } from "../../frontend/tensor.js";
import type { Source } from "../../io/file-system.js";
import { parseJson } from "../../io/json.js";
import { isZip, quote, readBytes, refuse } from "../../io/sources.js";
import { readStorage, viewOf } from "../../io/storages.js";
import { openZip, type Zip } from "../../io/zip.js";
import { Json } from "./json.js";
import { elementTypeOf, layoutOf, staticOf } from "./schema.js";

const MOST_TEXT_BYTES = 2 ** 28;

/** An int64 that a number would round. Inside a string these quotation marks would be escaped. */
const LONG_INTEGER = /("as_int": ?)(-?\d{16,20})\b(?!\.)/g;

export interface Stored {
  /** Tied weights are one tensor. */
  readonly tensor: Tensor;
  readonly requiresGrad: boolean;
}

export class Archive {
  private constructor(
    readonly source: Source,
    readonly zip: Zip,
    /** The one folder that holds everything. */
    readonly root: string,
    readonly model: string,
  ) {}

  static async open(source: Source): Promise<Archive> {
    if (!(await isZip(source))) refuse(source, "this is no zip archive, and so not what torch.export.save writes");
    const zip = await openZip(source);
    const programs = zip.names
      .map((name) => /^(.*\/)?models\/([^/]+)\.json$/.exec(name))
      .filter((match) => match !== null);
    const program = programs.length === 1 ? programs[0] : programs.find(([, , model]) => model === "model");
    if (program) return new Archive(source, zip, program[1] ?? "", program[2]);

    const has = (part: string) => zip.names.some((name) => name.includes(part));
    if (programs.length > 1) refuse(source, `it holds ${programs.length} programs, and none is named "model"`);
    if (has("serialized_exported_program.json"))
      refuse(source, "PyTorch 2.7 or older wrote it; export the program with 2.8 or later");
    if (has("/aotinductor/")) refuse(source, "it holds code that AOTInductor compiled; save it with torch.export.save");
    if (has("/constants.pkl")) refuse(source, "this is TorchScript; export the model with torch.export");
    if (has("/data.pkl")) refuse(source, "this is a checkpoint and no program; read it with load");
    return refuse(source, "the archive holds no exported program");
  }

  #has(path: string): boolean {
    return this.zip.names.includes(this.root + path);
  }

  async #text(path: string): Promise<string> {
    const entry = await this.zip.open(this.root + path);
    if (entry.size > MOST_TEXT_BYTES) refuse(entry, `${entry.size} bytes are too many for a text`);
    return new TextDecoder().decode(await readBytes(entry, 0, entry.size, "its text"));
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
    return this.#json(`models/${this.model}.json`);
  }

  /** What was saved as `extra_files`. */
  async extraFiles(): Promise<Record<string, string>> {
    const folder = `${this.root}extra/`;
    const names = this.zip.names.filter((name) => name.startsWith(folder)).map((name) => name.slice(folder.length));
    return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await this.#text(`extra/${name}`)])));
  }

  /** The parameters, buffers and constants by name. */
  async tensors(device: Device): Promise<Map<string, Stored>> {
    const tensors = new Map<string, Stored>();
    for (const kind of ["weights", "constants"])
      for await (const [name, stored] of this.#payloads(`data/${kind}/`, kind, device)) tensors.set(name, stored);
    return tensors;
  }

  async *#payloads(folder: string, kind: string, device: Device): AsyncGenerator<[string, Stored]> {
    const isBigEndian = this.#has("byteorder") && (await this.#text("byteorder")) === "big";
    const config = await this.#json(`${folder}${this.model}_${kind}_config.json`);
    const storages = new Map<string, Promise<Tensor>>();
    const views = new Map<string, Tensor>();
    for (const [name, payload] of config.get("config").entries()) {
      if (payload.get("use_pickle").flag())
        refuse(this.source, `${quote(name)} is a subclass of tensor or another Python object, which is not supported`);
      const [path, meta] = [payload.get("path_name").text(), payload.get("tensor_meta")];
      const type = elementTypeOf(meta.get("dtype"));
      layoutOf(meta.get("layout"));
      const entry = await this.zip.open(this.root + folder + path);
      const storage = await memoized(storages, `${type} ${path}`, () => readStorage(entry, type, device, isBigEndian));
      const [shape, strides] = ["sizes", "strides"].map((field) => meta.get(field).items().map(staticOf));
      const view = { shape, strides, offset: staticOf(meta.get("storage_offset")) };
      const tensor = memoized(views, JSON.stringify([type, path, view]), () => viewOf(entry, storage, view));
      yield [name, { tensor, requiresGrad: isFloat(tensor.dtype) && meta.get("requires_grad").flag() }];
    }
  }
}
