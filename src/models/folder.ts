// The files of a Hugging Face model folder.

import {
  type Checkpoint,
  files,
  findFile,
  type JsonObject,
  openCheckpoint,
  type Path,
  pathOf,
  readJson,
  refuse,
} from "../internal.js";

/** A JSON file, with the name that errors call it by. */
export interface JsonFile {
  readonly name: string;
  readonly fields: JsonObject;
}

/** How far loading has come. */
export interface Progress {
  /** The file that the bytes are of, while it is downloaded. Without it they are of the weights, being read. */
  readonly downloading?: string;
  readonly loadedBytes: number;
  readonly totalBytes: number;
}

export interface FolderOptions {
  /** The branch, tag or commit of a model on the hub; `"main"` by default. */
  readonly revision?: string;
  readonly onProgress?: (progress: Progress) => void;
}

export const FOLDER_OPTIONS = ["revision", "onProgress"] as const;

export class Folder {
  /** Where the files are. */
  readonly path: string;
  /** What errors call it. */
  readonly name: string;

  /** A folder at `path`, which need not exist yet. */
  constructor(caller: string, path: Path) {
    this.path = this.name = pathOf(caller, path);
  }

  static async open(caller: string, path: Path, _options: FolderOptions = {}): Promise<Folder> {
    const folder = new Folder(caller, path);
    return (await files.isFolder(folder.path)) ? folder : refuse(folder, "there is no such folder");
  }

  file(name: string): string {
    return files.join(this.path, name);
  }

  /** The file of that name, such as `1_Pooling/config.json`, if there is one. Its `name` is its path. */
  find(name: string): ReturnType<typeof findFile> {
    return findFile(this.file(name));
  }

  async findJson(name: string): Promise<JsonFile | undefined> {
    const source = await this.find(name);
    return source && { name: source.name, fields: await readJson(source) };
  }

  async readJson(name: string): Promise<JsonFile> {
    const found = await this.findJson(name);
    if (found) return found;
    return refuse(this, (await files.isFolder(this.path)) ? `the folder has no ${name}` : "there is no such folder");
  }

  openCheckpoint(): Promise<Checkpoint> {
    return openCheckpoint(this.path);
  }
}
