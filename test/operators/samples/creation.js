import * as torch from "../../../dist/index.js";
import { f32, f64, i16, i64, u8 } from "../../support/tensors.js";

const x = f32([1, -2, 3, 4], [2, 2]);

// biome-ignore format: a table
export default [
  { op: "zeros", inputs: [], call: () => torch.zeros([2, 1], { dtype: "int16" }), want: i16([0, 0], [2, 1]) },
  { op: "ones", inputs: [], call: () => torch.ones([2, 1], { dtype: "int16" }), want: i16([1, 1], [2, 1]) },
  { op: "full", inputs: [], call: () => torch.full([2], 1.5), want: f32([1.5, 1.5]) },
  { op: "eye", inputs: [], call: () => torch.eye(2, 3), want: f32([1, 0, 0, 0, 1, 0], [2, 3]) },
  { op: "arange", inputs: [], call: () => torch.arange(5, -2, -3), want: i64([5, 2, -1]) },
  { op: "arange", inputs: [], call: () => torch.arange(0.5, 2, 0.5), want: f32([0.5, 1, 1.5]) },
  { op: "linspace", inputs: [], call: () => torch.linspace(-1, 2, 4), want: f32([-1, 0, 1, 2]) },
  { op: "logspace", inputs: [], call: () => torch.logspace(-1, 2, 4), want: f32([0.1, 1, 10, 100]) },
  { op: "scalarTensor", inputs: [], call: () => torch.scalarTensor(2.5), want: f32(2.5) },
  { op: "tensor", inputs: [], call: () => torch.tensor([[1.5], [2.5]]), want: f32([1.5, 2.5], [2, 1]) },
  { op: "asTensor", inputs: [x], call: (a) => torch.asTensor(a, { dtype: "float64" }), want: f64([1, -2, 3, 4], [2, 2]) },
  { op: "zerosLike", inputs: [x], call: torch.zerosLike, want: f32([0, 0, 0, 0], [2, 2]) },
  { op: "onesLike", inputs: [x], call: torch.onesLike, want: f32([1, 1, 1, 1], [2, 2]) },
  { op: "fullLike", inputs: [x], call: (a) => torch.fullLike(a, 7, { dtype: "uint8" }), want: u8([7, 7, 7, 7], [2, 2]) },
  { op: "newZeros", inputs: [x], call: (a) => a.newZeros([3]), want: f32([0, 0, 0]) },
  { op: "newOnes", inputs: [x], call: (a) => a.newOnes([3]), want: f32([1, 1, 1]) },
  { op: "newFull", inputs: [x], call: (a) => a.newFull([2], 4), want: f32([4, 4]) },
  { op: "newTensor", inputs: [x], call: (a) => a.newTensor([1, 2]), want: f32([1, 2]) },
  { op: "empty", inputs: [], call: () => torch.empty([2, 1]).fill_(3), want: f32([3, 3], [2, 1]) },
  { op: "emptyLike", inputs: [x], call: (a) => torch.emptyLike(a).copy_(a), want: f32([1, -2, 3, 4], [2, 2]) },
  { op: "newEmpty", inputs: [x], call: (a) => a.newEmpty([2]).copy_(a.sum(0)), want: f32([4, 2]) },
  { op: "trilIndices", inputs: [], call: () => torch.trilIndices(4, 2, -1), want: i64([1, 2, 2, 3, 3, 0, 0, 1, 0, 1], [2, 5]) },
  { op: "triuIndices", inputs: [], call: () => torch.triuIndices(3, 4, 1), want: i64([0, 0, 0, 1, 1, 2, 1, 2, 3, 2, 3, 3], [2, 6]) },
  { op: "hannWindow", inputs: [], call: () => torch.hannWindow(4), want: f32([0, 0.5, 1, 0.5]) },
  { op: "hannWindow", inputs: [], call: () => torch.hannWindow(1, false), want: f32([1]) },
  { op: "blackmanWindow", inputs: [], call: () => torch.blackmanWindow(5, false), want: f32([-2.98023e-08, 0.34, 1, 0.34, -2.98023e-08]) },
  { op: "bartlettWindow", inputs: [], call: () => torch.bartlettWindow(5), want: f32([0, 0.4, 0.8, 0.8, 0.4]) },
  { op: "hammingWindow", inputs: [], call: () => torch.hammingWindow(3, true, 0.6, 0.4), want: f32([0.2, 0.8, 0.8]) },
];
