import type { Device } from "../../base/device.js";
import type { Source } from "../../io/file-system.js";
import { quote, refuse } from "../../io/sources.js";
import { Archive } from "./archive.js";
import type { ExportedProgram } from "./index.js";
import { ExportedModule } from "./module.js";
import { readProgram } from "./program.js";

/** The graph comes first, so that a program which can't run is refused before its weights are read. */
export async function readExportedProgram(source: Source, device: Device): Promise<ExportedProgram> {
  const archive = await Archive.open(source);
  const program = readProgram(await archive.program());
  const tensors = await archive.tensors(device);
  for (const state of program.state)
    if (state && !tensors.has(state.name)) refuse(source, `the archive has no tensor for ${quote(state.name)}`);
  const module = new ExportedModule(program, tensors, device);
  return { module: () => module as never, extraFiles: await archive.extraFiles() };
}
