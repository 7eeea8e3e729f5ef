// A short text that two tensors share only if they are equal.

import { bytesOf } from "../base/elements.js";
import { dataOf } from "../frontend/reading.js";
import { currentSession } from "../frontend/session.js";
import type { Tensor } from "../frontend/tensor.js";
import { identityOf } from "../ir/attributes.js";
import { formatShape } from "../sizes/index.js";

const SHOWN_ELEMENTS = 6;

/** 64 bits, from two multiplicative hashes. */
function digest(bytes: Uint8Array): string {
  let [a, b] = [1, 2];
  for (let i = 0; i < bytes.length; i++) {
    a = Math.imul(a ^ (a >>> 15) ^ bytes[i], 0x9e3779b1);
    b = Math.imul(b ^ (b >>> 13) ^ bytes[i], 0x85ebca6b);
  }
  return [a, b].map((half) => (half >>> 0).toString(16).padStart(8, "0")).join("");
}

/** The type and the elements, with all NaNs alike. A tensor whose elements can't be read now equals only itself. */
export function fingerprint(tensor: Tensor): string {
  if (tensor === tensor.constructor.prototype) return "Tensor";
  const session = currentSession();
  const isTraced = session ? !session.options.lazy : tensor.scope !== undefined;
  if (tensor.isDisposed || isTraced || tensor.variable.storage.isBusy) return `Tensor #${identityOf(tensor)}`;
  const elements = dataOf(tensor);
  for (let i = 0; i < elements.length; i++) if (Number.isNaN(elements[i])) elements[i] = Number.NaN;
  const shown = elements.subarray(0, SHOWN_ELEMENTS).join(", ") + (elements.length > SHOWN_ELEMENTS ? ", …" : "");
  return `${tensor.dtype}${formatShape(tensor.shape)} on ${tensor.device}: ${shown} #${digest(bytesOf(elements))}`;
}
