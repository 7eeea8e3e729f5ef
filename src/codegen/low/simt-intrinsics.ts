// What the low IR asks of a GPU beyond its plain operations.

export type SimtIntrinsic =
  /** A uint32 of the launch's geometry. */
  { readonly name: "threadIndex" | "blockSize" | "blockIndex" | "gridSize"; readonly axis: "x" | "y" };
