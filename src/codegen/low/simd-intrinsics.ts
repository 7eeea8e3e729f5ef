// What the low IR asks of a CPU beyond its plain operations.

export type SimdIntrinsic =
  /** `(mask)`: whether any lane is set. */
  { readonly name: "any" };
