import { files } from "#files";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { currentSession } from "../frontend/tracing/session.js";
import type { Path } from "../io/file-system.js";
import { pathOf } from "../io/sources.js";
import { profile } from "./profile.js";
import { subjectOf } from "./subjects.js";

/**
 * Writes one self-contained HTML page about the program for `jitted(...args)`: its graph, its passes, and each kernel's
 * source, time and bandwidth. The program is run several times for that, but changes no tensor.
 */
export async function saveReport<Args extends unknown[]>(
  jitted: (...args: Args) => unknown,
  args: Readonly<NoInfer<Args>>,
  path: Path,
): Promise<void> {
  const [subject, target] = [subjectOf("saveReport", jitted), pathOf("saveReport", path)];
  if (!Array.isArray(args)) throw new UsageTypeError("saveReport: the function's arguments must be in an array");
  if (currentSession()) throw new UsageError("saveReport: call this outside jit, lazy and the other transforms");
  const prepared = subject.programs.prepare(undefined, args);
  const measurements = profile(prepared);
  // The layout library would slow every import of the package.
  const { renderPage } = await import("./report/page.js");
  await files.replace(target, [new TextEncoder().encode(renderPage(subject, prepared.program.listing, measurements))]);
}
