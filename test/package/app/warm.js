import { finishCompiling } from "fulmen";
import { answer } from "./service.js";

await answer(process.env.MODEL);
finishCompiling();
