import * as torch from "fulmen";
import * as models from "fulmen/models";
import { expect, test } from "vitest";
import cases from "./cases.cjs";

cases({ test, expect }, torch, models);
