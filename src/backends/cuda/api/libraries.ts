// Finds NVIDIA's shared libraries, which come with a toolkit, with conda or with pip, each in a place of its own.

import { readdirSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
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
  /** Says why this copy of it can't serve the card, if it can't. */
  objection?(library: Library, card: Card): string | undefined;
}

/** What decides which version of a library will do. */
export interface Card {
  readonly name: string;
  /** The compute capability, as in `sm_90`. */
  readonly capability: number;
  /** The newest major version of CUDA that its driver runs. */
  readonly driverMajor: number;
}

export const WINDOWS = process.platform === "win32";

/** The kernels add up float64 atomically, which came with Pascal. */
export const OLDEST_CAPABILITY = 60;

/** The major versions of CUDA that are supported, the preferred one first, each with the oldest card that it serves. */
const RELEASES = [
  { major: 13, oldest: 75 },
  { major: 12, oldest: OLDEST_CAPABILITY },
];

export const CUDA_MAJORS = RELEASES.map(({ major }) => major);

export const describeCard = ({ name, capability }: Card): string => `${name}, sm_${capability}`;

/** The major versions of CUDA that both a card and its driver can run. Throws if there are none. */
export function majorsFor(card: Card): number[] {
  const releases = RELEASES.filter(({ major, oldest }) => major <= card.driverMajor && oldest <= card.capability);
  if (releases.length > 0) return releases.map(({ major }) => major);
  throw new UnavailableError(
    `this GPU (${describeCard(card)}) is too old: sm_${OLDEST_CAPABILITY} (Pascal) or later is needed. ` +
      'Pick another with CUDA_VISIBLE_DEVICES, or use the device "cpu".',
  );
}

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
  const homes = WINDOWS
    ? [join(prefix, "Lib")]
    : ["lib", "lib64"].flatMap((lib) => children(join(prefix, lib), /^python3/));
  return homes.flatMap((home) =>
    ["site-packages", "dist-packages"].flatMap((name) => children(join(home, name, "nvidia"))),
  );
}

function libraryFolders(roots: readonly (string | undefined)[]): string[] {
  const inside = WINDOWS ? ["bin", "bin/x64", "bin/x86_64", "Library/bin"] : ["lib64", "lib"];
  return roots.flatMap((root) => (root === undefined ? [] : inside.map((name) => join(root, name))));
}

/** Where Pythons keep their packages: the active environment's first, then those of the `PATH`, and then any other. */
function pythonPrefixes(): (string | undefined)[] {
  const folders = (environment("PATH") ?? "").split(delimiter).filter((folder) => entries(folder).some(isPython));
  const home = environment("HOME");
  // The `python` of pyenv is only a shim.
  const pyenv = environment("PYENV_ROOT") ?? (home && join(home, ".pyenv"));
  return [
    environment("VIRTUAL_ENV"),
    environment("CONDA_PREFIX"),
    ...folders.flatMap((folder) => [dirname(folder), folder]),
    home && join(home, ".local"),
    ...(pyenv ? children(join(pyenv, "versions")) : []),
    // The pip of Debian and Fedora installs here, though their Python is in /usr.
    "/usr/local",
  ];
}

/** The places to try for any of `files`, in order. A bare name leaves the search to the system's loader. */
export function* candidates(files: readonly string[]): Generator<string> {
  const within = (roots: readonly (string | undefined)[], file: string): string[] =>
    libraryFolders(roots).flatMap((folder) => (entries(folder).includes(file) ? [join(folder, file)] : []));
  for (const file of files) yield* within([environment("CUDA_HOME"), environment("CUDA_PATH")], file);
  for (const file of files) {
    yield file;
    yield* within([...children("/usr/local", /^cuda(-|$)/), environment("CONDA_PREFIX")], file);
    const targets = environment("PYTHONPATH")?.split(delimiter).filter(isAbsolute) ?? [];
    yield* within(
      targets.flatMap((folder) => children(join(folder, "nvidia"))),
      file,
    );
    yield* within(
      pythonPrefixes().flatMap((prefix) => (prefix ? pipPackages(prefix) : [])),
      file,
    );
  }
}

const isPython = (name: string): boolean => /^python3?(\.exe)?$/.test(name);

/** Loads a library for good. */
export function loadLibrary(path: string): Library {
  const library = ffi().load(path);
  loaded.push(library);
  return library;
}

/** Loads the first copy of `component` that serves `card`. */
export function loadComponent(component: Component, card: Card): Library {
  const majors = majorsFor(card);
  const files = majors.map(component.fileName);
  const refusals = new Set<string>();
  for (const path of candidates(files)) {
    const isBare = files.includes(path);
    try {
      if (!isBare) children(dirname(path), component.companions).forEach(loadLibrary);
      const library = loadLibrary(path);
      const objection = component.objection?.(library, card);
      if (objection === undefined) return library;
      refusals.add(` ${path} ${objection}.`);
    } catch (error) {
      if (!isBare) refusals.add(` ${path} would not load: ${(error as Error).message}.`);
    }
  }
  const [pip, conda] = [majors[0] === 12 ? `${component.pip}-cu12` : component.pip, component.conda];
  throw new UnavailableError(
    `CUDA's ${component.title} library (${files.join(" or ")}) was not found for this GPU (${describeCard(card)}).` +
      `${[...refusals].join("")} Install the toolkit of CUDA ${majors[0]}, or run "pip install --upgrade ${pip}" or ` +
      `"conda install -c conda-forge ${conda} cuda-version=${majors[0]}". If it is installed in an unusual place, set ` +
      "CUDA_HOME to the folder that holds its lib folder.",
  );
}
