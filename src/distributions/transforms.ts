// Invertible functions of each element, for `TransformedDistribution`.

import { logsigmoid } from "../nn/functional/activations.js";
import { readSettings } from "../nn/settings.js";
import { finfo } from "../ops/pointwise/dtypes.js";
import type { Tensor } from "../ops/toolkit/index.js";
import { broadcastAll, quantity } from "./distribution.js";

/** An invertible function of each element. A subclass writes these three methods. */
export abstract class Transform {
  // biome-ignore lint/complexity/noUselessConstructor: the declarations take a class without one to have an internal one
  constructor() {}

  /** The function's value. */
  abstract forward(x: Tensor): Tensor;

  /** The `x` whose value is `y`. */
  abstract inverse(y: Tensor): Tensor;

  /** The logarithm of the magnitude of its slope at `x`, whose value is `y`. */
  abstract logAbsDetJacobian(x: Tensor, y: Tensor): Tensor;
}

/** `loc + scale * x`. */
export class AffineTransform extends Transform {
  /** What is added. */
  readonly loc: Tensor | number;
  /** What `x` is multiplied by. */
  readonly scale: Tensor | number;

  constructor(loc: Tensor | number, scale: Tensor | number) {
    super();
    ({ loc: this.loc, scale: this.scale } = readSettings(
      "AffineTransform",
      [quantity("loc"), quantity("scale")],
      [loc, scale],
    ));
  }

  forward(x: Tensor): Tensor {
    return x.mul(this.scale).add(this.loc);
  }

  inverse(y: Tensor): Tensor {
    return y.sub(this.loc).div(this.scale);
  }

  logAbsDetJacobian(x: Tensor): Tensor {
    return broadcastAll(x, this.scale)[1].abs().log();
  }
}

/** `exp(x)`. */
export class ExpTransform extends Transform {
  forward(x: Tensor): Tensor {
    return x.exp();
  }

  inverse(y: Tensor): Tensor {
    return y.log();
  }

  logAbsDetJacobian(x: Tensor): Tensor {
    return x;
  }
}

/** A value that has been rounded to an end of its range would have no finite inverse. */
const inside = (y: Tensor, least: number): Tensor => y.clamp(least, 1 - finfo(y.dtype).eps / 2);

/** `sigmoid(x)`. */
export class SigmoidTransform extends Transform {
  forward(x: Tensor): Tensor {
    return x.sigmoid();
  }

  inverse(y: Tensor): Tensor {
    return inside(y, finfo(y.dtype).tiny).logit();
  }

  logAbsDetJacobian(x: Tensor): Tensor {
    return logsigmoid(x).add(logsigmoid(x.neg()));
  }
}

/** `tanh(x)`. */
export class TanhTransform extends Transform {
  forward(x: Tensor): Tensor {
    return x.tanh();
  }

  inverse(y: Tensor): Tensor {
    return inside(y, finfo(y.dtype).eps / 2 - 1).atanh();
  }

  logAbsDetJacobian(x: Tensor): Tensor {
    return logsigmoid(x.mul(2)).sub(x).add(Math.LN2).mul(2);
  }
}
