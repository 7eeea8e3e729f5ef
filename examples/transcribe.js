// Writes down the speech in a WAV file, with Whisper.
//
//   node examples/transcribe.js FILE.wav [--model openai/whisper-tiny] [--language fr] [--task translate] [--device cuda]

import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import decodeWav from "@audio/decode-wav";
import resample from "@audio/resample-sinc";
import { Tokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration } from "fulmen/models";

/** The mean of the file's channels, and its rate. */
function readWav(path) {
  // The decoder needs a plain array: a Buffer's `slice` does not copy.
  const bytes = new Uint8Array(readFileSync(path));
  try {
    const { channelData, sampleRate } = decodeWav(bytes);
    if (channelData.length === 0) throw new Error("It has no samples");
    const mean = (_, i) => channelData.reduce((sum, channel) => sum + channel[i], 0) / channelData.length;
    return { mono: channelData[0].map(mean), sampleRate };
  } catch (error) {
    throw new Error(`${path} can't be read as a WAV file: ${error.message}`);
  }
}

/** Pieces of at most `limit` samples. Each ends at the quietest moment of its last third, so as to cut no word. */
function* chunksOf(samples, limit, moment) {
  const energyAt = (at) => samples.subarray(at - moment, at + moment).reduce((sum, sample) => sum + sample * sample, 0);
  let start = 0;
  while (samples.length - start > limit) {
    const ends = Array.from({ length: limit / 3 / moment }, (_, i) => start + limit - (i + 1) * moment);
    const end = ends.reduce((best, at) => (energyAt(at) < energyAt(best) ? at : best));
    yield samples.subarray(start, end);
    start = end;
  }
  yield samples.subarray(start);
}

try {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      model: { type: "string", default: "openai/whisper-tiny" },
      language: { type: "string" },
      task: { type: "string" },
      device: { type: "string", default: "cpu" },
    },
  });
  if (positionals.length !== 1) throw new Error("usage: node examples/transcribe.js FILE.wav [--model FOLDER_OR_NAME]");
  const { language, task, device } = values;
  const { mono, sampleRate } = readWav(positionals[0]);
  const model = await WhisperForConditionalGeneration.fromPretrained(values.model, { device, dtype: "float32" });
  const extractor = await WhisperFeatureExtractor.fromPretrained(values.model);
  const tokenizer = await Tokenizer.fromPretrained(values.model);

  const { samplingRate } = extractor.config;
  const samples = resample(mono, { from: sampleRate, to: samplingRate });
  for (const chunk of chunksOf(samples, extractor.nSamples, Math.round(samplingRate / 10))) {
    // Whisper makes up words for silence.
    if (chunk.every((sample) => Math.abs(sample) < 1e-3)) continue;
    const tokens = model.generate(extractor.extract(chunk, { device }), { language, task });
    console.log(tokenizer.decode(tokens.index(0), { skipSpecialTokens: true }).trim());
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
