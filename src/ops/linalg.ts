// Operators that are `torch.linalg.name(…)`.

export { cond, linalgVander as vander, matrixExp, tensorinv, tensorsolve } from "./factorizations/derived.js";
export { lstsq } from "./factorizations/least-squares.js";
export { det, inv, invEx, lu, luFactor, luFactorEx, luSolve, slogdet, solve, solveEx } from "./factorizations/lu.js";
export { householderProduct, qr } from "./factorizations/qr.js";
export { eigh, eigvalsh, matrixRank, pinv, svd, svdvals } from "./factorizations/spectra.js";
export { cholesky, choleskyEx, solveTriangular } from "./factorizations/triangular.js";
export { matmul, matrixPower, multiDot } from "./linear/matmul.js";
export { linalgCross as cross, vecdot } from "./linear/vectors.js";
export { linalgNorm as norm, matrixNorm, vectorNorm } from "./reduction/norms.js";
export { linalgDiagonal as diagonal } from "./shape/parts.js";
