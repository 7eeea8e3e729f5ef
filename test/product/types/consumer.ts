// A library that is built on ours. Its declarations can be written only if every type here has a public name.

import * as torch from "fulmen";
import { AutoModel, AutoModelForCausalLM, Tokenizer } from "fulmen/models";

const { nn, optim } = torch;
const x = torch.randn(2, 3);

export const top = x.topk(2);
export const extremes = x.aminmax();
export const elements = x.at(0);
export const mask = x.gt(0);
export const add = torch.add;
export const variance = torch.var;
export const method = x.sum;
export const conv2d = nn.functional.conv2d;
export const functions = nn.functional;
export const size = x.symSize(0);
export const nested = x.tolist();
export const elementsRead = x.data();
export const floats: Float32Array = x.data("float32");
export const step = torch.jit((input: torch.Tensor, scale: number) => input.mul(scale).sort());
export const jittedOperator = torch.jit(torch.topk);
export const slope = torch.grad((input: torch.Tensor) => input.sum());
export const jacobian = torch.jacrev((input: torch.Tensor) => input.exp());
export const dots = torch.vmap(torch.dot);
export const trace = torch.lastTraces(step)[0];

export class Net extends nn.Module {
  conv = new nn.Conv2d(1, 2, { kernelSize: 3 });
  norm = new nn.BatchNorm2d(2);
  heads = new nn.ModuleList([new nn.Linear(2, 3)]);

  override forward(input: torch.Tensor) {
    return this.heads[0].forward(this.norm.forward(this.conv.forward(input)).mean([2, 3])).max(1);
  }
}

export class Scaled extends nn.Linear {
  override forward(input: torch.Tensor) {
    return super.forward(input).mul(this.outFeatures);
  }
}

export class Signum extends optim.Optimizer<{ lr: number }> {
  override step() {
    for (const group of this.paramGroups)
      for (const p of group.params) torch.noGrad(() => p.grad && p.sub_(p.grad.sign().mul(this.rate(group))));
  }
}

export const normal = new torch.distributions.Normal(x, 1);
export const loader = new torch.utils.data.DataLoader(new torch.utils.data.TensorDataset(x, x), { batchSize: 2 });
export const factors = torch.linalg.svd(x);
export const handle = x.registerHook(() => {});

export const net = new Net().eval();
export const keys = net.loadStateDict(net.stateDict());
export const optimizer = new optim.AdamW(net.parameters(), { lr: 1e-3 });
export const group = optimizer.paramGroups[0];
export const schedule = new optim.lrScheduler.StepLR(optimizer, 10).stateDict();

export const weights = () => torch.load("weights.pt");
export const program = async () => (await torch.export.load("model.pt2")).module();
export const model = (name: string) => AutoModel.fromPretrained(name);
export const layer = async (name: string) => (await AutoModelForCausalLM.fromPretrained(name)).model.layers[0];
export const batch = async (name: string) => (await Tokenizer.fromPretrained(name)).encodeBatch(["text"]);
