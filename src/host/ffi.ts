import { createRequire } from "node:module";

type Koffi = typeof import("koffi");

let koffi: Koffi | undefined;

export const ffiPath = (): string => createRequire(import.meta.url).resolve("koffi");

/** The foreign function interface. It is loaded on first use, so that importing the library stays quick. */
export function ffi(): Koffi {
  koffi ??= createRequire(import.meta.url)("koffi") as Koffi;
  return koffi;
}
