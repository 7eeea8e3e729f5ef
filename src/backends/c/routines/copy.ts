import COPY from "../native/copy.c.js";
import { nativeUnit, type Unit } from "../unit.js";

/** A shorter copy is done before other threads could help. */
export const SHARED_COPY_BYTES = 2 ** 19;

export const copyUnit = (): Unit => nativeUnit("copy", COPY);
