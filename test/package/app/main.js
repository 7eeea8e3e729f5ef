import { metrics } from "fulmen";
import { answer } from "./service.js";

answer(process.env.MODEL).then((result) => console.log(JSON.stringify({ ...result, peakBytes: metrics().peakBytes })));
