import * as torch from "../../../dist/index.js";
import { f32, i64, range, u8 } from "../../support/tensors.js";

const F = torch.nn.functional;
const wave = (...shape) =>
  f32(
    range(
      shape.reduce((a, b) => a * b),
      (i) => Math.round(24 * Math.sin(1 + 1.7 * i)) / 8 + (i + 1) / 256,
    ),
    shape,
  );
const shrunk = (by, tensor) => ({ ...tensor, values: tensor.values.map((value) => value / by) });
const small = (...shape) => shrunk(4, wave(...shape));
const x = wave(2, 4);
const other = f32([0.5, -1, 2, 1.5, -0.25, 3, -2, 0.75], [2, 4]);
const shares = f32([0.1, 0.4, 0.3, 0.2, 0.55, 0.15, 0.25, 0.05], [2, 4]);
const scale = f32([0.5, 1.5, 2, 0.25]);
const pair = f32([0.75, 2]);
const classes = i64([3, 1]);
const signs = i64([1, -1, -1, 1]);
const ids = i64([2, 0, 2, 1]);
const starts = i64([0, 1]);
const signal = wave(2, 2, 4);
const image = wave(1, 2, 3, 3);
const volume = wave(1, 1, 2, 2, 3);
const table = wave(3, 2);
const grid = shrunk(2, wave(1, 2, 2, 2));
const kernel1d = wave(2, 2, 2);
const kernel2d = wave(2, 1, 2, 2);
const kernel3d = wave(1, 1, 2, 1, 2);

// biome-ignore format: a table
export default [
  { op: "nn.functional.celu", inputs: [x], call: F.celu, want: f32([2.50391, 1.25781, -0.942919, -0.383918, 3.01953, -0.20273, -0.948833, 1.03125], [2, 4]) },
  { op: "nn.functional.elu", inputs: [x], call: F.elu, want: f32([2.50391, 1.25781, -0.942919, -0.383918, 3.01953, -0.20273, -0.948833, 1.03125], [2, 4]) },
  { op: "nn.functional.gelu", inputs: [x], call: F.gelu, want: f32([2.48853, 1.12671, -0.00600254, -0.152123, 3.01571, -0.0929772, -0.00438796, 0.875313], [2, 4]) },
  { op: "nn.functional.glu", inputs: [x], call: F.glu, want: f32([0.135208, 0.479503, 0.14698, -0.167012], [2, 2]) },
  { op: "nn.functional.hardshrink", inputs: [x], call: F.hardshrink, want: f32([2.50391, 1.25781, -2.86328, 0, 3.01953, 0, -2.97266, 1.03125], [2, 4]) },
  { op: "nn.functional.hardsigmoid", inputs: [x], call: F.hardsigmoid, want: f32([0.917318, 0.709635, 0.0227865, 0.419271, 1, 0.46224, 0.00455729, 0.671875], [2, 4]) },
  { op: "nn.functional.hardswish", inputs: [x], call: F.hardswish, want: f32([2.29688, 0.892588, -0.065244, -0.203084, 3.01953, -0.104726, -0.0135473, 0.692871], [2, 4]) },
  { op: "nn.functional.hardtanh", inputs: [x], call: F.hardtanh, want: f32([1, 1, -1, -0.484375, 1, -0.226562, -1, 1], [2, 4]) },
  { op: "nn.functional.leakyRelu", inputs: [x], call: F.leakyRelu, want: f32([2.50391, 1.25781, -0.0286328, -0.00484375, 3.01953, -0.00226562, -0.0297266, 1.03125], [2, 4]) },
  { op: "nn.functional.logsigmoid", inputs: [x], call: F.logsigmoid, want: f32([-0.0785939, -0.250195, -2.91879, -0.96438, -0.0476696, -0.812831, -3.02256, -0.304953], [2, 4]) },
  { op: "nn.functional.mish", inputs: [x], call: F.mish, want: f32([2.47546, 1.14031, -0.158782, -0.216151, 3.00647, -0.119445, -0.148216, 0.897968], [2, 4]) },
  { op: "nn.functional.relu", inputs: [x], call: F.relu, want: f32([2.50391, 1.25781, 0, 0, 3.01953, 0, 0, 1.03125], [2, 4]) },
  { op: "nn.functional.relu6", inputs: [x], call: F.relu6, want: f32([2.50391, 1.25781, 0, 0, 3.01953, 0, 0, 1.03125], [2, 4]) },
  { op: "nn.functional.selu", inputs: [x], call: F.selu, want: f32([2.63086, 1.32158, -1.65775, -0.674966, 3.17262, -0.35642, -1.66814, 1.08354], [2, 4]) },
  { op: "nn.functional.sigmoid", inputs: [x], call: F.sigmoid, want: f32([0.924415, 0.778649, 0.0539988, 0.38122, 0.953449, 0.4436, 0.0486766, 0.737158], [2, 4]) },
  { op: "nn.functional.silu", inputs: [x], call: F.silu, want: f32([2.31465, 0.979395, -0.154614, -0.184653, 2.87897, -0.100503, -0.144699, 0.760194], [2, 4]) },
  { op: "nn.functional.softplus", inputs: [x], call: F.softplus, want: f32([2.5825, 1.50801, 0.0555115, 0.480005, 3.0672, 0.586269, 0.0499012, 1.3362], [2, 4]) },
  { op: "nn.functional.softshrink", inputs: [x], call: F.softshrink, want: f32([2.00391, 0.757812, -2.36328, -0, 2.51953, -0, -2.47266, 0.53125], [2, 4]) },
  { op: "nn.functional.softsign", inputs: [x], call: F.softsign, want: f32([0.714604, 0.557093, -0.741153, -0.326316, 0.751215, -0.184713, -0.748279, 0.507692], [2, 4]) },
  { op: "nn.functional.tanh", inputs: [x], call: F.tanh, want: f32([0.986718, 0.85046, -0.993505, -0.449741, 0.995244, -0.222764, -0.994778, 0.774409], [2, 4]) },
  { op: "nn.functional.tanhshrink", inputs: [x], call: F.tanhshrink, want: f32([1.51719, 0.407353, -1.86978, -0.0346344, 2.02429, -0.00379856, -1.97788, 0.256841], [2, 4]) },
  { op: "nn.functional.normalize", inputs: [x], call: F.normalize, want: f32([0.620482, 0.311693, -0.709537, -0.120031, 0.691472, -0.0518828, -0.680738, 0.236156], [2, 4]) },
  { op: "nn.functional.gelu", inputs: [x], call: (a) => F.gelu(a, { approximate: "tanh" }), want: f32([2.48897, 1.12649, -0.00554917, -0.152138, 3.01611, -0.092978, -0.00396627, 0.875149], [2, 4]) },
  { op: "nn.functional.softmax", inputs: [x], call: (a) => F.softmax(a, 0), want: f32([0.373876, 0.815233, 0.527317, 0.180107, 0.626124, 0.184768, 0.472683, 0.819893], [2, 4]) },
  { op: "nn.functional.softmin", inputs: [x], call: (a) => F.softmin(a, 0), want: f32([0.626124, 0.184768, 0.472683, 0.819893, 0.373876, 0.815233, 0.527317, 0.180107], [2, 4]) },
  { op: "nn.functional.logSoftmax", inputs: [x], call: (a) => F.logSoftmax(a, 0), want: f32([-0.983832, -0.204282, -0.639954, -1.71421, -0.468207, -1.68866, -0.749329, -0.198581], [2, 4]) },
  { op: "nn.functional.threshold", inputs: [x], call: (a) => F.threshold(a, 0.6, -2), want: f32([2.50391, 1.25781, -2, -2, 3.01953, -2, -2, 1.03125], [2, 4]) },
  { op: "nn.functional.prelu", inputs: [x, scale], call: F.prelu, want: f32([2.50391, 1.25781, -5.72656, -0.121094, 3.01953, -0.339844, -5.94531, 1.03125], [2, 4]) },
  { op: "nn.functional.linear", inputs: [x, other, pair], call: F.linear, want: f32([-5.70898, 10.5107, -1.91211, 7.28418], [2, 2]) },
  { op: "nn.functional.cosineSimilarity", inputs: [x, other], call: F.cosineSimilarity, want: f32([-0.584446, 0.327827]) },
  { op: "nn.functional.pairwiseDistance", inputs: [x, other], call: F.pairwiseDistance, want: f32([6.05827, 4.7038]) },
  { op: "nn.functional.mseLoss", inputs: [x, other], call: F.mseLoss, want: f32(7.35354) },
  { op: "nn.functional.l1Loss", inputs: [x, other], call: F.l1Loss, want: f32(2.35742) },
  { op: "nn.functional.smoothL1Loss", inputs: [x, other], call: F.smoothL1Loss, want: f32(1.88976) },
  { op: "nn.functional.huberLoss", inputs: [x, other], call: F.huberLoss, want: f32(1.88976) },
  { op: "nn.functional.binaryCrossEntropyWithLogits", inputs: [x, shares], call: F.binaryCrossEntropyWithLogits, want: f32(1.1166) },
  { op: "nn.functional.crossEntropy", inputs: [x, shares], call: F.crossEntropy, want: f32(2.6247) },
  { op: "nn.functional.binaryCrossEntropy", inputs: [x, shares], call: (a, b) => F.binaryCrossEntropy(a.sigmoid(), b), want: f32(1.1166) },
  { op: "nn.functional.klDiv", inputs: [x, shares], call: (a, b) => F.klDiv(a, b, { reduction: "batchmean" }), want: f32(-1.5612) },
  { op: "nn.functional.crossEntropy", inputs: [x, classes], call: (a, b) => F.crossEntropy(a, b, { labelSmoothing: 0.1 }), want: f32(3.29521) },
  { op: "nn.functional.nllLoss", inputs: [x, classes], call: (a, b) => F.nllLoss(a, b, { ignoreIndex: 1 }), want: f32(0.484375) },
  { op: "nn.functional.oneHot", inputs: [ids], call: (a) => F.oneHot(a, 3), want: i64([0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1, 0], [4, 3]) },
  { op: "nn.functional.embedding", inputs: [ids, table], call: F.embedding, want: f32([3.01953, -0.226562, 2.50391, 1.25781, 3.01953, -0.226562, -2.86328, -0.484375], [4, 2]) },
  { op: "nn.functional.embeddingBag", inputs: [ids, table, starts], call: F.embeddingBag, want: f32([3.01953, -0.226562, 0.886719, 0.182292], [2, 2]) },
  { op: "nn.functional.layerNorm", inputs: [x, scale], call: (a, w) => F.layerNorm(a, [4], w), want: f32([0.595614, 0.859254, -2.94463, -0.0729372, 0.645797, -0.303349, -2.93193, 0.0941506], [2, 4]) },
  { op: "nn.functional.rmsNorm", inputs: [x, scale], call: (a, w) => F.rmsNorm(a, [4], w), want: f32([0.620482, 0.935079, -2.83815, -0.0600154, 0.691472, -0.155648, -2.72295, 0.118078], [2, 4]) },
  { op: "nn.functional.groupNorm", inputs: [signal, pair], call: (a, w) => F.groupNorm(a, 1, w), want: f32([0.839256, 0.393423, -1.08104, -0.229905, 2.72997, -0.367102, -2.98713, 0.832967, 0.805166, -0.642668, -0.854448, 0.681295, 1.25204, -2.60885, -1.12772, 2.51295], [2, 2, 4]) },
  { op: "nn.functional.instanceNorm", inputs: [signal], call: F.instanceNorm, want: f32([1.19123, 0.572836, -1.47231, -0.291749, 1.29159, -0.202233, -1.46596, 0.376603, 1.07578, -0.852291, -1.13432, 0.910825, 0.623241, -1.30961, -0.568119, 1.25448], [2, 2, 4]) },
  { op: "nn.functional.batchNorm", inputs: [signal, pair], call: (a, w) => F.batchNorm(a, null, null, w, null, true), want: f32([0.818806, 0.376471, -1.08643, -0.241967, 2.52559, -0.445062, -2.95814, 0.706022, 0.874272, -0.632998, -0.853472, 0.745315, 1.29586, -2.58994, -1.09925, 2.56491], [2, 2, 4]) },
  { op: "nn.functional.dropout", inputs: [signal], call: (a) => F.dropout(a, 0.5, false), want: f32([2.50391, 1.25781, -2.86328, -0.484375, 3.01953, -0.226562, -2.97266, 1.03125, 2.66016, -1.58594, -2.20703, 2.29688, 1.67578, -2.57031, -0.941406, 3.0625], [2, 2, 4]) },
  { op: "nn.functional.dropout1d", inputs: [signal], call: (a) => F.dropout1d(a, 0.5, false), want: f32([2.50391, 1.25781, -2.86328, -0.484375, 3.01953, -0.226562, -2.97266, 1.03125, 2.66016, -1.58594, -2.20703, 2.29688, 1.67578, -2.57031, -0.941406, 3.0625], [2, 2, 4]) },
  { op: "nn.functional.dropout2d", inputs: [image], call: (a) => F.dropout2d(a, 1), want: f32([0, 0, -0, -0, 0, -0, -0, 0, 0, -0, -0, 0, 0, -0, -0, 0, 0, -0], [1, 2, 3, 3]) },
  { op: "nn.functional.dropout3d", inputs: [volume], call: (a) => F.dropout3d(a, 0), want: f32([2.50391, 1.25781, -2.86328, -0.484375, 3.01953, -0.226562, -2.97266, 1.03125, 2.66016, -1.58594, -2.20703, 2.29688], [1, 1, 2, 2, 3]) },
  { op: "nn.functional.conv1d", inputs: [signal, kernel1d, pair], call: (a, w, b) => F.conv1d(a, w, b, { stride: 2, padding: 1 }), want: f32([2.43686, 2.38657, -3.41559, 4.5466, 4.05466, -2.52814, 3.28427, 1.81845, -2.26764, 3.12546, 4.38107, -0.168274], [2, 2, 3]) },
  { op: "nn.functional.convTranspose1d", inputs: [signal, kernel1d, pair], call: (a, w, b) => F.convTranspose1d(a, w, b, { stride: 2, padding: 1 }), want: f32([3.21533, 3.21533, 2.38342, -15.3954, -2.17798, 2.65106, 3.90106, -0.927979, 1.1571, 19.0351, 0.32135, 0.32135, 3.71631, -10.9822, -0.662476, -7.6188, -1.81274, 15.7485, 2.43964, 14.1816, 0.117554, 11.1178, 2.09821, -13.6804], [2, 2, 6]) },
  { op: "nn.functional.conv2d", inputs: [image, kernel2d], call: (a, w) => F.conv2d(a, w, { groups: 2 }), want: f32([7.77596, -8.98805, 10.5972, 3.03438, -11.9209, -0.514755, -3.13506, -11.5097], [1, 2, 2, 2]) },
  { op: "nn.functional.convTranspose2d", inputs: [image, kernel2d], call: (a, w) => F.convTranspose2d(a, w, { groups: 2 }), want: f32([6.26955, 6.29889, -5.5873, -3.60147, -8.38222, 2.13707, 10.8198, 1.10193, -6.05635, -9.56804, 7.14403, 3.45572, 8.51155, -1.51288, -8.11629, -1.28851, -4.78879, -6.30489, 7.43552, -0.520386, 9.77452, -3.21556, -11.3641, 2.58194, 4.26579, 9.63036, -8.77013, -0.307068, -9.10376, 2.21764, 9.03525, -3.02124], [1, 2, 4, 4]) },
  { op: "nn.functional.conv3d", inputs: [volume, kernel3d], call: F.conv3d, want: f32([15.8637, -4.6933, 8.19519, 12.4825], [1, 1, 1, 2, 2]) },
  { op: "nn.functional.convTranspose3d", inputs: [volume, kernel3d], call: F.convTranspose3d, want: f32([6.26955, 6.29889, -5.5873, -3.60147, -1.21283, 6.95137, 3.23071, -0.284973, -14.6126, -5.97119, 15.547, 4.73288, -2.58414, -15.9322, 2.16125, 2.99878, 8.51155, -1.51288, -8.11629, -1.28851, 4.54099, 7.08754, -5.50757, -1.11255], [1, 1, 3, 2, 4]) },
  { op: "nn.functional.avgPool1d", inputs: [signal], call: (a) => F.avgPool1d(a, 3), want: f32([0.299479, -0.0598958, -0.377604, -0.611979], [2, 2, 1]) },
  { op: "nn.functional.avgPool1d", inputs: [i64([1, 2, -3, -4], [1, 4])], call: (a) => F.avgPool1d(a, 2), want: i64([1, -3], [1, 2]) },
  { op: "nn.functional.maxPool1d", inputs: [signal], call: (a) => F.maxPool1d(a, 3), want: f32([2.50391, 3.01953, 2.66016, 1.67578], [2, 2, 1]) },
  { op: "nn.functional.adaptiveAvgPool1d", inputs: [signal], call: (a) => F.adaptiveAvgPool1d(a, 3), want: f32([1.88086, -0.802734, -1.67383, 1.39648, -1.59961, -0.970703, 0.537109, -1.89648, 0.0449219, -0.447266, -1.75586, 1.06055], [2, 2, 3]) },
  { op: "nn.functional.adaptiveMaxPool1d", inputs: [signal], call: (a) => F.adaptiveMaxPool1d(a, 3), want: f32([2.50391, 1.25781, -0.484375, 3.01953, -0.226562, 1.03125, 2.66016, -1.58594, 2.29688, 1.67578, -0.941406, 3.0625], [2, 2, 3]) },
  { op: "nn.functional.avgPool2d", inputs: [image], call: (a) => F.avgPool2d(a, 2, 2, 1), want: f32([0.625977, -0.401367, -0.864258, 1.62109, -0.396484, 0.0224609, 1.18457, -1.53125], [1, 2, 2, 2]) },
  { op: "nn.functional.maxPool2d", inputs: [image], call: (a) => F.maxPool2d(a, 2, 2, 1), want: f32([2.50391, 1.25781, -0.484375, 3.01953, -1.58594, 2.29688, 3.0625, 0.316406], [1, 2, 2, 2]) },
  { op: "nn.functional.adaptiveAvgPool2d", inputs: [image], call: (a) => F.adaptiveAvgPool2d(a, 2), want: f32([1.57422, 0.296875, 0.148438, 1.62109, -1.17188, -0.855469, 0.621094, -1.53125], [1, 2, 2, 2]) },
  { op: "nn.functional.adaptiveMaxPool2d", inputs: [image], call: (a) => F.adaptiveMaxPool2d(a, 2), want: f32([3.01953, 3.01953, 3.01953, 3.01953, 1.67578, 2.29688, 3.0625, 0.316406], [1, 2, 2, 2]) },
  { op: "nn.functional.avgPool3d", inputs: [volume], call: (a) => F.avgPool3d(a, [1, 2, 2]), want: f32([1.57422, -1.43359], [1, 1, 2, 1, 1]) },
  { op: "nn.functional.maxPool3d", inputs: [volume], call: (a) => F.maxPool3d(a, [1, 2, 2]), want: f32([3.01953, 1.03125], [1, 1, 2, 1, 1]) },
  { op: "nn.functional.adaptiveAvgPool3d", inputs: [volume], call: (a) => F.adaptiveAvgPool3d(a, [1, 2, 2]), want: f32([0.455078, 0.521484, -0.314453, 0.720703], [1, 1, 1, 2, 2]) },
  { op: "nn.functional.adaptiveMaxPool3d", inputs: [volume], call: (a) => F.adaptiveMaxPool3d(a, [1, 2, 2]), want: f32([2.50391, 2.66016, 3.01953, 3.01953], [1, 1, 1, 2, 2]) },
  { op: "nn.functional.unfold", inputs: [image], call: (a) => F.unfold(a, [3, 2]), want: f32([2.50391, 1.25781, 1.25781, -2.86328, -0.484375, 3.01953, 3.01953, -0.226562, -2.97266, 1.03125, 1.03125, 2.66016, -1.58594, -2.20703, -2.20703, 2.29688, 1.67578, -2.57031, -2.57031, -0.941406, 3.0625, 0.316406, 0.316406, -2.92969], [1, 12, 2]) },
  { op: "nn.functional.fold", inputs: [signal], call: (a) => F.fold(a, [2, 3], [1, 2]), want: f32([2.50391, 4.27734, -0.226562, -2.86328, -3.45703, 1.03125, 2.66016, 0.0898438, -2.57031, -2.20703, 1.35547, 3.0625], [2, 1, 2, 3]) },
  { op: "nn.functional.interpolate", inputs: [image], call: (a) => F.interpolate(a, { size: [2, 4], mode: "bilinear" }), want: f32([1.75684, 1.72021, 0.234863, -2.2041, -2.35059, 0.0737305, 1.68213, 1.93848, -0.770508, -1.7251, -0.878418, 1.4873, 2.71582, 0.765137, -1.16553, -2.43262], [1, 2, 2, 4]) },
  { op: "nn.functional.interpolate", inputs: [signal], call: (a) => F.interpolate(a, { scaleFactor: 1.5 }), want: f32([2.50391, 2.50391, 1.25781, -2.86328, -2.86328, -0.484375, 3.01953, 3.01953, -0.226562, -2.97266, -2.97266, 1.03125, 2.66016, 2.66016, -1.58594, -2.20703, -2.20703, 2.29688, 1.67578, 1.67578, -2.57031, -0.941406, -0.941406, 3.0625], [2, 2, 6]) },
  { op: "nn.functional.pad", inputs: [x], call: (a) => F.pad(a, [1, -1, 0, 1], "constant", 9), want: f32([9, 2.50391, 1.25781, -2.86328, 9, 3.01953, -0.226562, -2.97266, 9, 9, 9, 9], [3, 4]) },
  { op: "nn.functional.pad", inputs: [x], call: (a) => F.pad(a, [2, 1], "reflect"), want: f32([-2.86328, 1.25781, 2.50391, 1.25781, -2.86328, -0.484375, -2.86328, -2.97266, -0.226562, 3.01953, -0.226562, -2.97266, 1.03125, -2.97266], [2, 7]) },
  { op: "nn.functional.scaledDotProductAttention", inputs: [signal], call: (a) => F.scaledDotProductAttention(a, a.cos(), a.flip([1]), { isCausal: true, scale: 0.25 }), want: f32([3.01953, -0.226562, -2.97266, 1.03125, 2.79482, 0.420345, -2.92499, 0.370723, 1.67578, -2.57031, -0.941406, 3.0625, 2.24724, -1.99885, -1.67614, 2.61803], [2, 2, 4]) },
  { op: "nn.functional.gridSample", inputs: [image, grid], call: (a, g) => F.gridSample(a, g, "bilinear", "zeros", false), want: f32([0.304767, 0, 0, 0, -0.343881, 0, 0, 0], [1, 2, 2, 2]) },
  { op: "nn.functional.gridSample", inputs: [image, grid], call: (a, g) => F.gridSample(a, g, "nearest", "border", true), want: f32([2.66016, -0.484375, -0.226562, -2.97266, -2.92969, 1.67578, -0.941406, 3.0625], [1, 2, 2, 2]) },
  { op: "nn.functional.gridSample", inputs: [image, grid], call: (a, g) => F.gridSample(a, g, "bicubic", "reflection", false), want: f32([2.65036, 1.11098, 0.15928, -1.74645, -3.09185, -0.0497394, -1.0397, 2.30081], [1, 2, 2, 2]) },
  { op: "nn.functional.gridSample", inputs: [volume, small(1, 1, 2, 1, 3)], call: F.gridSample, want: f32([-0.398177, 0.296578], [1, 1, 1, 2, 1]) },
  { op: "nn.functional.affineGrid", inputs: [wave(1, 2, 3)], call: (a) => F.affineGrid(a, [a.symSize(0), 1, 2, 3]), want: f32([-5.16146, -1.41341, -3.49219, -1.73633, -1.82292, -2.05924, -3.90365, 1.60612, -2.23438, 1.2832, -0.565104, 0.960286], [1, 2, 3, 2]) },
  { op: "nn.functional.affineGrid", inputs: [wave(1, 3, 4)], call: (a) => F.affineGrid(a, [1, 1, 2, 1, 2], true), want: f32([-0.125, 0.984375, 1.84375, 4.88281, 7.02344, 7.16406, -5.85156, -4.96094, -2.57031, -0.84375, 1.07812, 2.75], [1, 2, 1, 2, 3]) },
  { op: "nn.functional.pdist", inputs: [wave(4, 2)], call: F.pdist, want: f32([5.64286, 1.57138, 5.48125, 5.88846, 1.51957, 6.12278]) },
  { op: "nn.functional.bilinear", inputs: [x, wave(2, 3), wave(2, 4, 3), pair], call: F.bilinear, want: f32([90.8661, 12.1643, -9.97778, -42.9049], [2, 2]) },
  { op: "nn.functional.lpPool1d", inputs: [signal], call: (a) => F.lpPool1d(a, 2, 3, 2, true), want: f32([4.00625, 3.55661, 4.2433, 3.8536, 3.80297, 3.90127, 3.20952, 3.92399], [2, 2, 2]) },
  { op: "nn.functional.lpPool2d", inputs: [image], call: (a) => F.lpPool2d(a, 4, 2, 1), want: f32([3.34367, 3.51614, 3.56984, 3.40448, 3.0054, 3.13009, 3.43675, 3.29664], [1, 2, 2, 2]) },
  { op: "nn.functional.lpPool3d", inputs: [volume], call: (a) => F.lpPool3d(a, 2, [1, 2, 2]), want: f32([4.14775, 4.15769], [1, 1, 2, 1, 1]) },
  { op: "nn.functional.localResponseNorm", inputs: [wave(2, 3, 2)], call: (a) => F.localResponseNorm(a, 2, 0.5), want: f32([1.23452, 0.979632, -0.909066, -0.365779, 0.860907, -0.215128, -1.2398, 0.864117, 0.798174, -0.982056, -0.782232, 1.021], [2, 3, 2]) },
  { op: "nn.functional.maxUnpool1d", inputs: [wave(1, 1, 2), i64([1, 2], [1, 1, 2])], call: (a, i) => F.maxUnpool1d(a, i, 2, { outputSize: [5] }), want: f32([0, 2.50391, 1.25781, 0, 0], [1, 1, 5]) },
  { op: "nn.functional.maxUnpool2d", inputs: [wave(2, 1, 2), i64([4, 3, 1, 6], [2, 1, 2])], call: (a, i) => F.maxUnpool2d(a, i, 2), want: f32([0, 0, 0, 1.25781, 2.50391, 0, 0, 0, 0, -2.86328, 0, 0, 0, 0, -0.484375, 0], [2, 2, 4]) },
  { op: "nn.functional.maxUnpool3d", inputs: [wave(1, 1, 1, 2), i64([5, 2], [1, 1, 1, 2])], call: (a, i) => F.maxUnpool3d(a, i, [2, 1, 2]), want: f32([0, 0, 1.25781, 0, 0, 2.50391, 0, 0], [1, 2, 1, 4]) },
  { op: "nn.functional.interpolate", inputs: [u8([0, 255, 7, 90, 200, 31], [1, 1, 2, 3])], call: (a) => F.interpolate(a, { size: [3, 4], mode: "bicubic" }), want: u8([0, 191, 198, 0, 41, 185, 173, 10, 89, 178, 147, 21], [1, 1, 3, 4]) },
  { op: "nn.functional.interpolate", inputs: [u8([0, 255, 7, 90, 200, 31], [1, 1, 2, 3])], call: (a) => F.interpolate(a, { size: [2, 2], mode: "bilinear", antialias: true }), want: u8([96, 100, 131, 94], [1, 1, 2, 2]) },
  { op: "nn.functional.interpolate", inputs: [f32([1, 2, 3, 4, 5, NaN], [1, 1, 1, 6])], call: (a) => F.interpolate(a, { size: [1, 3], mode: "bilinear", antialias: true }), want: f32([1.71429, 3.5, NaN], [1, 1, 1, 3]), skip: { grad: "it has a NaN" } },
  { op: "nn.functional.interpolate", inputs: [f32([1, NaN, 3], [1, 1, 3])], call: (a) => F.interpolate(a, { size: 3, mode: "linear" }), want: f32([1, NaN, 3], [1, 1, 3]), skip: { grad: "it has a NaN" } },
  { op: "nn.functional.pixelShuffle", inputs: [wave(1, 4, 1, 2)], call: (a) => F.pixelShuffle(a, 2), want: f32([2.50391, -2.86328, 1.25781, -0.484375, 3.01953, -2.97266, -0.226562, 1.03125], [1, 1, 2, 4]) },
  { op: "nn.functional.pixelUnshuffle", inputs: [wave(1, 2, 4)], call: (a) => F.pixelUnshuffle(a, 2), want: f32([2.50391, -2.86328, 1.25781, -0.484375, 3.01953, -2.97266, -0.226562, 1.03125], [4, 1, 2]) },
  { op: "nn.functional.channelShuffle", inputs: [wave(2, 6, 1)], call: (a) => F.channelShuffle(a, 2), want: f32([2.50391, -0.484375, 1.25781, 3.01953, -2.86328, -0.226562, -2.97266, -1.58594, 1.03125, -2.20703, 2.66016, 2.29688], [2, 6, 1]) },
  { op: "pixelShuffle", inputs: [wave(1, 4, 1, 2)], call: (a) => torch.pixelShuffle(a, 2), want: f32([2.50391, -2.86328, 1.25781, -0.484375, 3.01953, -2.97266, -0.226562, 1.03125], [1, 1, 2, 4]) },
  { op: "pixelUnshuffle", inputs: [wave(1, 2, 4)], call: (a) => torch.pixelUnshuffle(a, 2), want: f32([2.50391, -2.86328, 1.25781, -0.484375, 3.01953, -2.97266, -0.226562, 1.03125], [4, 1, 2]) },
  { op: "channelShuffle", inputs: [wave(2, 6, 1)], call: (a) => torch.channelShuffle(a, 2), want: f32([2.50391, -0.484375, 1.25781, 3.01953, -2.86328, -0.226562, -2.97266, -1.58594, 1.03125, -2.20703, 2.66016, 2.29688], [2, 6, 1]) },
  { op: "lstm", inputs: [wave(3, 1, 3), small(2, 1, 2), small(8, 3), small(8, 2), small(8)], call: (a, h, u, w, b) => torch.lstm(a, [h, h.cos()], [u, w, b, b, u.neg(), w, b, b.neg()], true, 1, 0, false, true, false), want: [f32([0.507935, 0.0904271, 0.0596077, 0.095097, 0.162957, -0.17983, 0.0659338, 0.0585644, 0.0221205, -0.74581, 0.405076, 0.0130605], [3, 1, 4]), f32([0.0221205, -0.74581, 0.0596077, 0.095097], [2, 1, 2]), f32([0.149845, -0.993927, 0.637619, 0.103914], [2, 1, 2])] },
  { op: "lstmCell", inputs: [wave(2, 3), small(2, 2), small(8, 3), small(8, 2), small(8)], call: (a, h, u, w, b) => torch.lstmCell(a, [h, h.cos()], u, w, b, b), want: [f32([0.507935, 0.0904271, -0.252601, 0.373618], [2, 2]), f32([0.99782, 0.738524, -0.427413, 0.439298], [2, 2])] },
  { op: "gru", inputs: [wave(3, 1, 3), small(2, 1, 2), small(6, 3), small(6, 2), small(6)], call: (a, h, u, w, b) => torch.gru(a, h, [u, w, b, b, u.neg(), w, b, b.neg()], true, 1, 0, false, true, false), want: [f32([0.986879, 0.986333, 0.95902, 0.495658, 0.40063, 0.038795, 0.97693, 0.590562, 0.344007, -0.13461, 0.959887, 0.816955], [3, 1, 4]), f32([0.344007, -0.13461, 0.95902, 0.495658], [2, 1, 2])] },
  { op: "gruCell", inputs: [wave(2, 3), small(2, 2), small(6, 3), small(6, 2), small(6)], call: (a, h, u, w, b) => torch.gruCell(a, h, u, w, b, b), want: f32([0.986879, 0.986333, -0.767746, 0.160517], [2, 2]) },
  { op: "rnnTanh", inputs: [wave(3, 1, 3), small(2, 1, 2), small(2, 3), small(2, 2), small(2)], call: (a, h, u, w, b) => torch.rnnTanh(a, h, [u, w, b, b, u.neg(), w, b, b.neg()], true, 1, 0, false, true, false), want: [f32([0.99998, 0.740332, -0.999763, -0.434611, 0.99419, 0.974482, -0.310688, -0.995159, -0.851066, 0.656713, 0.994586, -0.430661], [3, 1, 4]), f32([-0.851066, 0.656713, -0.999763, -0.434611], [2, 1, 2])] },
  { op: "rnnTanhCell", inputs: [wave(2, 3), small(2, 2), small(2, 3), small(2, 2), small(2)], call: (a, h, u, w, b) => torch.rnnTanhCell(a, h, u, w, b, b), want: f32([0.99998, 0.740332, 0.917701, 0.998203], [2, 2]) },
  { op: "rnnRelu", inputs: [wave(3, 1, 3), small(2, 1, 2), small(2, 3), small(2, 2), small(2)], call: (a, h, u, w, b) => torch.rnnRelu(a, h, [u, w, b, b, u.neg(), w, b, b.neg()], true, 1, 0, false, true, false), want: [f32([5.75519, 0.951213, 0, 0, 5.96215, 0, 1.04102, 0, 1.54339, 0, 2.95456, 0], [3, 1, 4]), f32([1.54339, 0, 0, 0], [2, 1, 2])] },
  { op: "rnnReluCell", inputs: [wave(2, 3), small(2, 2), small(2, 3), small(2, 2), small(2)], call: (a, h, u, w, b) => torch.rnnReluCell(a, h, u, w, b, b), want: f32([5.75519, 0.951213, 1.57426, 3.50685], [2, 2]) },
  { op: "lstm", inputs: [wave(2, 3, 1), small(2, 2, 1), small(2, 2, 2), small(8, 1), small(1, 2)], call: (a, h, c, w, r) => torch.lstm(a, [h, c], [w, w.neg(), r, w.cos(), w, r], false, 2, 0.5, false, false, true), want: [f32([0.124987, 0.088099, 0.124463, -0.128282, -0.0907199, -0.0398515], [2, 3, 1]), f32([0.270648, 0.106642, 0.124463, -0.0398515], [2, 2, 1]), f32([0.512588, 0.0437318, 0.360868, -0.0707898, 0.279024, 0.189733, -0.150894, 0.0639163], [2, 2, 2])] },
  { op: "nn.functional.marginRankingLoss", inputs: [x, other, signs], call: (a, b, t) => F.marginRankingLoss(a, b, t.unsqueeze(0), 0.5), want: f32(0.682617) },
  { op: "nn.functional.hingeEmbeddingLoss", inputs: [x, signs], call: F.hingeEmbeddingLoss, want: f32(1.8916) },
  { op: "nn.functional.cosineEmbeddingLoss", inputs: [x, other, i64([1, -1])], call: F.cosineEmbeddingLoss, want: f32(0.956137) },
  { op: "nn.functional.tripletMarginLoss", inputs: [x, other], call: (a, b) => F.tripletMarginLoss(a, b, b.cos(), { swap: true }), want: f32(3.15429) },
  { op: "nn.functional.softMarginLoss", inputs: [x, other], call: (a, b) => F.softMarginLoss(a, b.sign()), want: f32(1.21308) },
  { op: "nn.functional.multiMarginLoss", inputs: [x, classes, scale], call: (a, t, w) => F.multiMarginLoss(a, t, 2, 1, w), want: f32(5.06838) },
  { op: "nn.functional.poissonNllLoss", inputs: [x, scale], call: (a, t) => F.poissonNllLoss(a, t, { full: true }), want: f32(6.19321) },
  { op: "nn.functional.rrelu", inputs: [x], call: F.rrelu, want: f32([2.50391, 1.25781, -0.656169, -0.111003, 3.01953, -0.0519206, -0.681234, 1.03125], [2, 4]) },
  { op: "nn.functional.alphaDropout", inputs: [x], call: F.alphaDropout, want: f32([2.50391, 1.25781, -2.86328, -0.484375, 3.01953, -0.226562, -2.97266, 1.03125], [2, 4]) },
  { op: "nn.functional.featureAlphaDropout", inputs: [x], call: (a) => F.featureAlphaDropout(a, 1, true), want: f32([0, 0, -0, -0, 0, -0, -0, 0], [2, 4]) },
];
