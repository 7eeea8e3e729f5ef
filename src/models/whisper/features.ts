// What Whisper hears: the logarithm of a recording's power in bands of the mel scale, frame by frame.

import * as torch from "../../index.js";
import { Tensor } from "../../index.js";
import {
  checkOptions,
  describe,
  isFloat,
  type Path,
  param,
  positiveCount,
  pure,
  readSettings,
  UsageRangeError,
  UsageTypeError,
} from "../../internal.js";
import { FieldReader } from "../config/fields.js";
import { FOLDER_OPTIONS, Folder, type FolderOptions } from "../folder.js";

/** The fields of `preprocessor_config.json`, in camelCase. */
export interface FeatureExtractorConfig {
  /** How many bands there are. */
  readonly featureSize: number;
  /** Samples a second. */
  readonly samplingRate: number;
  /** Samples from one frame to the next. */
  readonly hopLength: number;
  /** The seconds that each recording is padded to. */
  readonly chunkLength: number;
  /** Samples in a frame. */
  readonly nFft: number;
}

/** Options of `extract`. */
export interface ExtractOptions {
  /** That of the recordings. If it is given, it must be the extractor's. */
  readonly samplingRate?: number;
  /** Whether a recording that is too long is cut. By default it is an error. */
  readonly truncation?: boolean;
  /** Where the features are computed. */
  readonly device?: torch.Device;
}

const CONFIG = [
  positiveCount("featureSize").or(80),
  positiveCount("samplingRate").or(16000),
  positiveCount("hopLength").or(160),
  positiveCount("chunkLength").or(30),
  positiveCount("nFft").or(400),
] as const;

const OPTIONS = [
  positiveCount("samplingRate").or(null),
  param.flag("truncation").or(false),
  param.device("device").or(null),
] as const;

/** Fields that would change the features in ways that are not built, unless they are `null` or have one of these values. */
const UNSUPPORTED = {
  featureExtractorType: ["WhisperFeatureExtractor"],
  dither: [0],
  paddingValue: [0],
  paddingSide: ["right"],
};

const TOP_HERTZ = 8000;

// Slaney's mel scale is linear up to 15 mels at 1 kHz, and then takes 27 mels for each factor of 6.4.
const melsOf = (hertz: number): number =>
  hertz < 1000 ? hertz * 0.015 : 15 + (27 * Math.log(hertz / 1000)) / Math.log(6.4);
const hertzOf = (mels: number): number => (mels < 15 ? mels / 0.015 : 1000 * 6.4 ** ((mels - 15) / 27));

/** `[bands, frequencies]`: triangles of equal area, each from the peak of the one before to that of the next. */
function melFilters({ featureSize, samplingRate, nFft }: FeatureExtractorConfig): number[][] {
  const count = Math.floor(nFft / 2) + 1;
  const frequencies = Array.from({ length: count }, (_, i) => (i * Math.floor(samplingRate / 2)) / (count - 1));
  return Array.from({ length: featureSize }, (_, band) => {
    const [low, peak, high] = [0, 1, 2].map((i) => hertzOf(((band + i) * melsOf(TOP_HERTZ)) / (featureSize + 1)));
    const height = (hertz: number) =>
      Math.max(0, Math.min((hertz - low) / (peak - low), (high - hertz) / (high - peak)));
    return frequencies.map((hertz) => (2 * height(hertz)) / (high - low));
  });
}

const logMel = torch.jit(
  pure((samples: Tensor, filters: Tensor, nFft: number, hopLength: number): Tensor => {
    const window = torch.hannWindow(nFft, { device: samples.device, dtype: samples.dtype });
    const spectrum = torch.stft(samples, nFft, { hopLength, window, returnComplex: true });
    const power = torch.viewAsReal(spectrum).square().sum(3).index(torch.slice(), torch.slice(), torch.slice(0, -1));
    const bands = filters.matmul(power).clampMin(1e-10).log10();
    // Nothing is more than 80 dB below the loudest, and speech comes to lie between -1 and 1 or so.
    return bands
      .maximum(bands.amax([1, 2], true).sub(8))
      .add(4)
      .div(4);
  }),
);

function samplesOf(recording: unknown): Tensor {
  if (recording instanceof Float32Array) return torch.tensor(recording, { device: "cpu" });
  if (recording instanceof Tensor && recording.ndim === 1 && isFloat(recording.dtype)) return recording;
  throw new UsageTypeError(
    `extract: a recording must be one channel, as a Float32Array or a float tensor [samples], but got ${describe(recording)}`,
  );
}

/** Turns recordings into the log-mel features that Whisper takes. */
export class WhisperFeatureExtractor {
  /** Its settings, with transformers' defaults. */
  readonly config: FeatureExtractorConfig;
  readonly #filters: number[][];

  constructor(config: Partial<FeatureExtractorConfig> = {}) {
    this.config = Object.freeze({ ...readSettings("WhisperFeatureExtractor", CONFIG, [config]) });
    this.#filters = melFilters(this.config);
  }

  /** Reads the `preprocessor_config.json` of a Hugging Face folder, or of a model of the hub by its name. */
  static async fromPretrained(folderOrId: Path, options: FolderOptions = {}): Promise<WhisperFeatureExtractor> {
    checkOptions("fromPretrained", options, FOLDER_OPTIONS);
    const folder = await Folder.open("fromPretrained", folderOrId, options);
    // Transformers saves a whole processor's settings in one file, which comes first if it has these.
    const processor = await folder.findJson("processor_config.json");
    const reader = processor?.fields.feature_extractor
      ? new FieldReader(processor).within("featureExtractor")
      : new FieldReader(await folder.finish(folder.readJson("preprocessor_config.json")));
    reader.requireNeutral(UNSUPPORTED);
    const fields = CONFIG.map(({ name }) => [name, reader.read(name, positiveCount, null)]);
    return new WhisperFeatureExtractor(Object.fromEntries(fields.filter(([, value]) => value !== null)));
  }

  /** The most samples in a recording. */
  get nSamples(): number {
    return this.config.chunkLength * this.config.samplingRate;
  }

  /** `float32[batch, featureSize, frames]` of one recording or a list of them, whose samples lie between -1 and 1. */
  extract(
    recordings: Float32Array | Tensor | readonly (Float32Array | Tensor)[],
    options: ExtractOptions = {},
  ): Tensor {
    const { samplingRate, truncation, device } = readSettings("extract", OPTIONS, [options]);
    const { config, nSamples } = this;
    if (samplingRate !== null && samplingRate !== config.samplingRate)
      throw new UsageRangeError(
        `extract: the model hears ${config.samplingRate} samples a second, but got ${samplingRate}`,
      );
    const rows = (Array.isArray(recordings) ? recordings : [recordings]).map(samplesOf);
    const padded = torch.zeros([rows.length, nSamples], { device, dtype: "float32" });
    for (const [i, row] of rows.entries()) {
      if (row.size(0) > nSamples && !truncation)
        throw new UsageRangeError(
          `extract: the model hears ${config.chunkLength} seconds, or ${nSamples} samples, but got ${row.size(0)}; split the recording, or give truncation: true`,
        );
      const length = Math.min(row.size(0), nSamples);
      padded
        .select(0, i)
        .narrow(0, 0, length)
        .copy_(row.narrow(0, 0, length));
    }
    return logMel(padded, torch.tensor(this.#filters, { device, dtype: "float32" }), config.nFft, config.hopLength);
  }
}
