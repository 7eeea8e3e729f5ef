// Files where there is no file system: a path is a URL, which is fetched whole.

import { DownloadError, UnavailableError } from "../base/errors.js";
import { type FileSystem, sourceOfBytes } from "./file-system.js";

const refuseWriting = async (path: string): Promise<never> => {
  throw new UnavailableError(`${path} can't be written: saving files needs Node.js`);
};

/** The server of a single-page app answers with that page for whatever it lacks. */
export const isMissing = ({ ok, status, headers }: Response): boolean =>
  status === 404 || (ok && headers.get("content-type")?.startsWith("text/html") === true);

export const files: FileSystem = {
  nameOf: String,
  join: (folder, name) => `${folder.replace(/\/$/, "")}/${name}`,
  folderOf: (path) => (path.includes("/") ? path.slice(0, path.lastIndexOf("/")) : "."),
  isFolder: async (path) => !/^(blob|data):|\.(safetensors|json|bin|pth?)($|[?#])/.test(path),

  async find(path) {
    const response = await fetch(path);
    if (isMissing(response)) return undefined;
    if (!response.ok) throw new DownloadError(`${path} could not be fetched: the server answered ${response.status}`);
    return sourceOfBytes(path, new Uint8Array(await response.arrayBuffer()));
  },

  list: refuseWriting,
  remove: refuseWriting,
  makeFolder: refuseWriting,
  replace: refuseWriting,
};
