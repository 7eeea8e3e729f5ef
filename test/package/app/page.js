import { answer } from "./service.js";

globalThis.outcome = answer("/model");
