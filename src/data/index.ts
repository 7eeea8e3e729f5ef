// `torch.utils.data`.

export { type Collated, defaultCollate } from "./collate.js";
export { ConcatDataset, Dataset, type Indexed, randomSplit, Subset, TensorDataset } from "./datasets.js";
export { DataLoader, type DataLoaderOptions, type DataSource } from "./loader.js";
export {
  BatchSampler,
  RandomSampler,
  type Sampler,
  SequentialSampler,
  SubsetRandomSampler,
  WeightedRandomSampler,
} from "./samplers.js";
