// Each statement is one short error, which says what its comment does.

import * as torch from "fulmen";

const { nn, optim } = torch;
const x = torch.ones(2, 3);

x.sum(1, { keepDim: true }); // Did you mean to write 'keepdim'?
x.sum({ keepDim: true }); // 'keepDim' does not exist
torch.mean(x, 1, { keepDim: true }); // Did you mean to write 'keepdim'?
x.max(1, { keepDim: true }); // Did you mean to write 'keepdim'?
x.sum(1, { dim: 1 }); // 'dim' does not exist
x.add_(1, { alfa: 2 }); // 'alfa'
x.softmax({ axis: 1 }); // 'axis'
x.matmul(2); // not assignable
x.gather(0); // not assignable
x.unique({ returnCount: true }); // 'returnCount'
x.nonzero({ astuple: true }); // 'astuple'
x.index("first"); // not assignable
torch.zeros([2], { dtyp: "int8" }); // 'dtyp'
torch.zeros(2, 3, { dtype: "float8" }); // "float8"
nn.functional.conv2d(x, x, null, { strides: 2 }); // 'strides'
nn.functional.maxPool2d(x, 2, { strides: 2 }); // 'strides'
new nn.Linear(2, 3, { bais: false }); // 'bais'
new nn.Conv2d(1, 2, { kernelSize: 3, paddings: 1 }); // 'paddings'
new optim.SGD([x], { momentun: 0.9 }); // Did you mean to write 'momentum'?
new optim.AdamW([x], { weight_decay: 0 }); // Did you mean to write 'weightDecay'?
new optim.lrScheduler.StepLR(new optim.SGD([x]), 10, { gama: 0.5 }); // 'gama'
torch.jit((a: torch.Tensor) => a, { dynamics: true }); // Did you mean to write 'dynamic'?
x.gt(0).any().item() + 1; // 'boolean'
x.variable; // does not exist
new torch.Tensor(); // protected
