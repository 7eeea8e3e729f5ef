import { checkOptions } from "../../base/options.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { openSource, type PathOrBytes } from "../../io/sources.js";
import { type LoadOptions, targetDevice } from "../../io/tensor-files.js";
import type { ExportedModule } from "./module.js";

export type { ExportedModule };

/** What PyTorch's `torch.export.save` wrote. */
export interface ExportedProgram {
  /** The program as a module. The type arguments say what its `forward` takes and returns. */
  module<Args extends unknown[] = unknown[], Result = Tensor>(): ExportedModule<Args, Result>;
  /** The texts that were saved as `extra_files`. */
  readonly extraFiles: Readonly<Record<string, string>>;
}

/** Reads a `.pt2` file. Its graph is replayed through this library's operators, and nothing in it is run as code. */
export async function load(pathOrBytes: PathOrBytes, options: LoadOptions = {}): Promise<ExportedProgram> {
  checkOptions("export.load", options, ["device"]);
  const device = await targetDevice(options);
  const source = await openSource("export.load", pathOrBytes);
  // Programs that load nothing don't pay for ATen's tables.
  const { readExportedProgram } = await import("./reader.js");
  return readExportedProgram(source, device);
}
