import * as torch from "fulmen";
import * as models from "fulmen/models";
import cases from "./cases.cjs";

cases(globalThis, torch, models);
