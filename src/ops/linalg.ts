// Operators that are `torch.linalg.name(…)`.

export { matmul, matrixPower, multiDot } from "./linear/matmul.js";
export { linalgCross as cross, vecdot } from "./linear/vectors.js";
export { linalgNorm as norm, matrixNorm, vectorNorm } from "./reduction/norms.js";
export { linalgDiagonal as diagonal } from "./shape/parts.js";
