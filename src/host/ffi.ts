// The foreign function interface, which all native code is reached through. It is loaded on first use, so that importing
// the library stays quick. It may be out of reach: beside a bundle, after `--omit=optional`, or without a permission.

import { requirePackage, resolvePackage } from "./builtins.js";

type Koffi = typeof import("koffi");

let koffi: Koffi | undefined;
let obstacle: Error | undefined;

export const ffiPath = (): string => resolvePackage("koffi");

/** Why no native code can be called, if none can. */
export function ffiObstacle(): Error | undefined {
  try {
    if (!obstacle) koffi ??= requirePackage("koffi") as Koffi;
  } catch (error) {
    obstacle = error as Error;
  }
  return obstacle;
}

export function ffi(): Koffi {
  if (!koffi && ffiObstacle()) throw obstacle;
  return koffi as Koffi;
}
