// `torch.amp`: automatic mixed precision.

export { autocast } from "./autocast.js";
export { GradScaler, type GradScalerState } from "./grad-scaler.js";
