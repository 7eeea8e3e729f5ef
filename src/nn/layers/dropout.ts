import { INPLACE } from "../functional/arguments.js";
import * as F from "../functional/index.js";
import { probability } from "../settings.js";
import { applying } from "./applying.js";

const DROPOUT = [probability("p").or(0.5), INPLACE] as const;

/** `functional.dropout` while the module is `training`. */
export class Dropout extends applying(F.dropout, DROPOUT, ["training"]) {}

/** `functional.dropout1d` while the module is `training`. */
export class Dropout1d extends applying(F.dropout1d, DROPOUT, ["training"]) {}

/** `functional.dropout2d` while the module is `training`. */
export class Dropout2d extends applying(F.dropout2d, DROPOUT, ["training"]) {}

/** `functional.dropout3d` while the module is `training`. */
export class Dropout3d extends applying(F.dropout3d, DROPOUT, ["training"]) {}

/** `functional.alphaDropout` while the module is `training`. */
export class AlphaDropout extends applying(F.alphaDropout, DROPOUT, ["training"]) {}

/** `functional.featureAlphaDropout` while the module is `training`. */
export class FeatureAlphaDropout extends applying(F.featureAlphaDropout, DROPOUT, ["training"]) {}
