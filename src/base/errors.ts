// Every error that the library throws is one of these. Programs tell them apart by `code`, since messages may change.

/** What kind of failure an error of the library stands for. */
export type ErrorCode =
  | "FULMEN_USAGE"
  | "FULMEN_CHECK"
  | "FULMEN_OUT_OF_MEMORY"
  | "FULMEN_UNAVAILABLE"
  | "FULMEN_FILE"
  | "FULMEN_DOWNLOAD"
  | "FULMEN_ASSERTION"
  | "FULMEN_INTERNAL";

/** A call that can't be made: for its arguments, their shapes, a setting, or the state that it finds. */
export class UsageError extends Error {
  readonly code: ErrorCode = "FULMEN_USAGE";
}

export class UsageTypeError extends TypeError {
  readonly code: ErrorCode = "FULMEN_USAGE";
}

export class UsageRangeError extends RangeError {
  readonly code: ErrorCode = "FULMEN_USAGE";
}

/** A `RangeError`, as the engine's own is when it has no room for a buffer. */
export class OutOfMemoryError extends RangeError {
  readonly code: ErrorCode = "FULMEN_OUT_OF_MEMORY";
}

/** A device, a compiler or a library is missing, or has failed. */
export class UnavailableError extends Error {
  readonly code: ErrorCode = "FULMEN_UNAVAILABLE";
}

/** A file is missing, damaged or of no known format, or can't be written. */
export class FileError extends Error {
  readonly code: ErrorCode = "FULMEN_FILE";
}

export class DownloadError extends Error {
  readonly code: ErrorCode = "FULMEN_DOWNLOAD";
}

/** A fault of the library itself. */
export class InternalError extends Error {
  readonly code: ErrorCode = "FULMEN_INTERNAL";

  constructor(fault: string) {
    super(`internal error: ${fault}`);
  }
}
