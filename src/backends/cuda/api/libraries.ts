// Finds NVIDIA's shared libraries, which come with a toolkit, with conda or with pip, each in a place of its own.

import { readdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { environment } from "../../../base/environment.js";
import { UnavailableError } from "../../../base/errors.js";
import { ffi } from "../../../host/ffi.js";

export type Library = ReturnType<ReturnType<typeof ffi>["load"]>;

/** A library of the CUDA toolkit. */
export interface Component {
  readonly title: string;
  /** Its file's name in a major version of CUDA. */
  fileName(major: number): string;
  /** Files beside it that it needs, and that the system's loader may not look for there. */
  readonly companions: RegExp;
  /** The package's name on conda-forge, and that on PyPI. */
  readonly conda: string;
  readonly pip: string;
}

export const WINDOWS = process.platform === "win32";

/** The major versions of CUDA that are supported, the preferred one first. */
export const CUDA_MAJORS = [13, 12];

/** A library is unloaded when its object is collected. */
const loaded: Library[] = [];

function entries(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}

const children = (folder: string, pattern = /^/): string[] =>
  entries(folder).flatMap((name) => (pattern.test(name) ? [join(folder, name)] : []));

/** The folders of pip's `nvidia-*` packages, for the Python that is installed under `prefix`. */
function pipPackages(prefix: string): string[] {
  const homes = WINDOWS ? [join(prefix, "Lib")] : children(join(prefix, "lib"), /^python3/);
  return homes.flatMap((home) =>
    ["site-packages", "dist-packages"].flatMap((name) => children(join(home, name, "nvidia"))),
  );
}

function libraryFolders(roots: readonly (string | undefined)[]): string[] {
  const inside = WINDOWS ? ["bin", "bin/x64", "bin/x86_64", "Library/bin"] : ["lib64", "lib"];
  return roots.flatMap((root) => (root === undefined ? [] : inside.map((name) => join(root, name))));
}

/** The places to try for `file`, in order. A bare name leaves the search to the system's loader. */
function* candidates(file: string): Generator<string> {
  const within = (roots: readonly (string | undefined)[]): string[] =>
    libraryFolders(roots).flatMap((folder) => (entries(folder).includes(file) ? [join(folder, file)] : []));
  yield* within([environment("CUDA_HOME"), environment("CUDA_PATH")]);
  yield file;
  const conda = environment("CONDA_PREFIX");
  yield* within([...children("/usr/local", /^cuda(-|$)/), conda]);
  const pythons = (environment("PATH") ?? "").split(delimiter).filter((folder) => entries(folder).some(isPython));
  const home = environment("HOME");
  const prefixes = [conda, ...pythons.flatMap((folder) => [dirname(folder), folder]), home && join(home, ".local")];
  yield* within(prefixes.flatMap((prefix) => (prefix === undefined ? [] : pipPackages(prefix))));
}

const isPython = (name: string): boolean => /^python3?(\.exe)?$/.test(name);

/** Loads a library for good. */
export function loadLibrary(path: string): Library {
  const library = ffi().load(path);
  loaded.push(library);
  return library;
}

/** Loads the newest `component` that a driver for CUDA `driverMajor` can run. */
export function loadComponent(component: Component, driverMajor: number): Library {
  const majors = CUDA_MAJORS.filter((major) => major <= driverMajor);
  const files = majors.map(component.fileName);
  let refusal = "";
  for (const file of files) {
    for (const path of candidates(file)) {
      try {
        if (path !== file) children(dirname(path), component.companions).forEach(loadLibrary);
        return loadLibrary(path);
      } catch (error) {
        if (path !== file) refusal ||= ` ${path} would not load: ${(error as Error).message}.`;
      }
    }
  }
  const pip = majors[0] === 12 ? `${component.pip}-cu12` : component.pip;
  throw new UnavailableError(
    `CUDA's ${component.title} library (${files.join(" or ")}) was not found.${refusal} Install the CUDA toolkit, or ` +
      `run "pip install ${pip}" or "conda install -c conda-forge ${component.conda}". If it is installed in an ` +
      "unusual place, set CUDA_HOME to the folder that holds its lib folder.",
  );
}
