// Finds the line of the user's code that called into the library. It is read from a stack trace, so it follows source
// maps wherever errors do: under `node --enable-source-maps`, and under the tools that run TypeScript.

const MOST_FRAMES = 32;

/** The path and the line that end a frame, as V8 writes one (`at f (path:1:2)`) and as others do (`f@path:1:2`). */
const FRAME = /^\s*(?:at (?:async )?(?:.*? \()?|[^@]*@)(.+):(\d+):\d+\)?$/;

interface Frame {
  readonly text: string;
  readonly path: string;
  readonly line: string;
}

function stackFrames(limit: number): Frame[] {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = limit;
  const { stack = "" } = new Error();
  Error.stackTraceLimit = stackTraceLimit;
  return String(stack)
    .split("\n")
    .flatMap((text) => {
      const [, path, line] = FRAME.exec(text) ?? [];
      return path ? { text, path: plainPath(path), line } : [];
    });
}

/** One spelling for a file. A frame has a URL, unless a source map has given it a path, and one trace can have both. */
function plainPath(location: string): string {
  if (!location.includes("://")) return location.replaceAll("\\", "/");
  const path = location.split("?")[0].replace(/^file:\/\/(\/(?=\w:))?/, "");
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

const fileNameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** Those of `frames` that are outside the library's compiler. Its models count as users' code. */
function usersAmong(frames: readonly Frame[]): Frame[] {
  // The first frame is this file's, so it spells the library's folder as the others do, mapped from a bundle or not.
  const library = frames[0]?.path.replace(/(base\/location|bundled-\w+)\.\w+(\?.*)?$/, "");
  const isUsers = (path: string) =>
    path.startsWith(`${library}models/`) || !(path.startsWith(library) || path.startsWith("node:"));
  return frames.filter(({ path }) => isUsers(path));
}

/** `file:line` of the innermost of the user's callers. Each frame is slow to read, so only `likely` ones are at first. */
export function userLocation(likely = MOST_FRAMES): string | undefined {
  const [caller] = usersAmong(stackFrames(likely));
  if (caller) return `${fileNameOf(caller.path)}:${caller.line}`;
  return likely < MOST_FRAMES ? userLocation() : undefined;
}

/** An engine keeps only the innermost few frames, which are all the library's. Adds the user's callers that `error` lacks. */
export function withUsersFrames<T>(error: T): T {
  if (!(error instanceof Error) || typeof error.stack !== "string") return error;
  const frames = stackFrames(Infinity);
  const users = usersAmong(frames);
  const known = error.stack.split("\n");
  // A bundle may hold the library and its user in one file.
  const missing = (users.length > 0 ? users : frames)
    .slice(0, 2 * MOST_FRAMES)
    .filter(({ text }) => !known.includes(text));
  Reflect.set(error, "stack", [...known, ...missing.map(({ text }) => text)].join("\n"));
  return error;
}
