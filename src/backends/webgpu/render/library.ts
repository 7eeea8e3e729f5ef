// The hand-written WGSL that kernels call. A shader gets only the declarations that it needs, to keep compiling quick.

import FLOAT32 from "./native/float32.wgsl.js";
import FLOAT64 from "./native/float64.wgsl.js";
import FUNCTIONS from "./native/functions.wgsl.js";
import FUNCTIONS_64 from "./native/functions64.wgsl.js";
import INTEGERS from "./native/integers.wgsl.js";
import WORKGROUPS from "./native/workgroups.wgsl.js";

/** A declaration starts at the margin, and goes on while its lines are indented or close it. */
const DECLARATION = /^(?:fn|const|struct|alias|var<workgroup>) (\w+).*(?:\n[ })].*)*/gm;

let declarations: Map<string, string> | undefined;

function declarationOf(name: string): string | undefined {
  declarations ??= new Map(
    [INTEGERS, FLOAT32, FUNCTIONS, FLOAT64, FUNCTIONS_64, WORKGROUPS].flatMap((source) =>
      [...source.matchAll(DECLARATION)].map(([text, declared]): [string, string] => [declared, text]),
    ),
  );
  return declarations.get(name);
}

export const isInLibrary = (name: string): boolean => declarationOf(name) !== undefined;

/** The declarations that `source` uses, directly or not. */
export function libraryFor(source: string): string[] {
  const needed = new Map<string, string>();
  const visit = (text: string): void => {
    for (const word of new Set(text.replaceAll(/\/\/.*/g, "").match(/\w+/g))) {
      const declaration = needed.has(word) ? undefined : declarationOf(word);
      if (!declaration) continue;
      needed.set(word, declaration);
      visit(declaration);
    }
  };
  visit(source);
  return [...needed.values()];
}
