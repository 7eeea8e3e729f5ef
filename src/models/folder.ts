// The files of a Hugging Face model: in a folder, or on the hub, from where each is downloaded when it is asked for.

import {
  type Checkpoint,
  describe,
  files,
  findFile,
  hub,
  isInsideFolder,
  type JsonObject,
  openCheckpointIn,
  type Path,
  type Progress,
  pathOf,
  quote,
  type Repository,
  readJson,
  refuse,
  type Source,
  UsageTypeError,
} from "../internal.js";

export type { Progress };

/** A JSON file, with the name that errors call it by. */
export interface JsonFile {
  readonly name: string;
  readonly fields: JsonObject;
}

/** Where a model comes from. */
export interface FolderOptions {
  /** The branch, tag or commit of a model on the hub; `"main"` by default. */
  readonly revision?: string;
  /** Is told how far loading has come. Without it, downloads show a bar where standard error is a terminal. */
  readonly onProgress?: (progress: Progress) => void;
}

export const FOLDER_OPTIONS = ["revision", "onProgress"] as const;

/** `owner/name`, or a name alone, by the hub's rules. The cache joins the two with `--`. */
const MODEL_ID = /^(?!.*(--|\.\.))(\w([\w.-]*\w)?\/)?\w([\w.-]{0,94}\w)?$/;

export class Folder {
  readonly #given: string;
  #repository: Repository | undefined;
  /** Where it lies in the repository: nothing, or names that each end in a slash. */
  #prefix = "";

  /** A folder at `path`, which need not exist yet. */
  constructor(caller: string, path: Path) {
    this.#given = pathOf(caller, path);
  }

  /** The folder at `path` if there is one, or else the model of that name on the hub. */
  static async open(caller: string, path: Path, { revision, onProgress }: FolderOptions = {}): Promise<Folder> {
    const folder = new Folder(caller, path);
    if (revision !== undefined && !isInsideFolder(revision))
      throw new UsageTypeError(`${caller}: revision must name a branch, tag or commit, but is ${describe(revision)}`);
    if (onProgress !== undefined && typeof onProgress !== "function")
      throw new UsageTypeError(`${caller}: onProgress must be a function, but is ${describe(onProgress)}`);
    if (typeof path === "string" && MODEL_ID.test(path) && !(await hub.isLocal(path)))
      folder.#repository = await hub.open({ id: path, revision: revision ?? "main" }, onProgress);
    else if (!(await files.isFolder(folder.path))) refuse(folder, "there is no such folder");
    else if (revision !== undefined) refuse(folder, "this is a folder, and only a model on the hub has a revision");
    else folder.#repository = hub.openFolder?.(folder.path, onProgress);
    return folder;
  }

  /** Where the files are. */
  get path(): string {
    if (!this.#repository) return this.#given;
    return this.#prefix ? files.join(this.#repository.path, this.#prefix) : this.#repository.path;
  }

  /** What errors call it. */
  get name(): string {
    const offline = this.#repository?.offline;
    return offline ? `${this.#given} (as far as it is cached, since ${offline})` : this.#given;
  }

  file(name: string): string {
    return files.join(this.path, name);
  }

  /** The folder of that name in this one, which on the hub is of the same commit. */
  subfolder(name: string): Folder {
    const inner = new Folder("subfolder", files.join(this.#given, this.#inside(name)));
    inner.#repository = this.#repository;
    inner.#prefix = `${this.#prefix}${name}/`;
    return inner;
  }

  #inside(name: string): string {
    return isInsideFolder(name) ? name : refuse(this, `${quote(name)} is no file of the folder`);
  }

  /** The file of that name, such as `1_Pooling/config.json`, if there is one. Its `name` is its path. */
  async find(name: string): Promise<Source | undefined> {
    const path = this.file(this.#inside(name));
    return this.#repository ? this.#repository.find(this.#prefix + name) : findFile(path);
  }

  async findJson(name: string): Promise<JsonFile | undefined> {
    const source = await this.find(name);
    return source && { name: source.name, fields: await readJson(source) };
  }

  async readJson(name: string): Promise<JsonFile> {
    return (await this.findJson(name)) ?? refuse(this, `the folder has no ${name}`);
  }

  /**
   * Without a network, a file that was never downloaded looks like one that the model lacks. So a loader asks for its
   * optional files first, and then for the one that it can't do without, through this.
   */
  async finish<Last>(last: Promise<Last>): Promise<Last> {
    const result = await last;
    await this.#repository?.keep?.();
    return result;
  }

  /** To be called after all other files have been asked for. */
  openCheckpoint(): Promise<Checkpoint> {
    return this.finish(openCheckpointIn(this));
  }
}
