import * as torch from "fulmen";
import { AutoModel, AutoModelForCausalLM, Mixtral, SentenceTransformer } from "fulmen/models";

const { nn, optim } = torch;
type Tensor = torch.Tensor;

/** Holds only for exactly that type, and so not for `any`. */
const is =
  <Expected>() =>
  <Actual>(
    _: Actual,
    ..._exact: 0 extends 1 & Actual ? [never] : [Actual, Expected] extends [Expected, Actual] ? [] : [never]
  ) => {};
const isTensor = is<Tensor>();

const x = torch.ones(2, 3);
isTensor(x.sum({ dim: 1, keepdim: true }));
isTensor(x.view(3, -1).add_(1, { alpha: 2 }));
isTensor(x.index(0, "...", null, torch.slice(1, null), [0, 1]));
isTensor(x.topk(2).indices);
isTensor(torch.where(x.gt(0))[0]);
isTensor(torch.where(x.gt(0), x, 0));
isTensor(torch.unique(x));
isTensor(torch.unique(x, { returnCounts: true })[1]);
isTensor(nn.functional.maxPool2d(x, 2, { returnIndices: true })[1]);
isTensor(torch.jagged.toPadded(x, x, { paddingValue: 1 }));
is<number>()(x.size(-1));
is<boolean>()(x.equal(x));

is<number>()(x.sum().item() + 1);
is<boolean>()(x.gt(0).any().item());
is<boolean>()(x.index(0).item<boolean>());
is<number>()(x.eq_(0).item() * 2);
is<Float32Array>()(x.data("float16"));
is<Promise<BigInt64Array>>()(x.dataAsync("int64"));
is<Record<string, Tensor>>()(await torch.load("weights.pt"));
is<number>()(((await torch.load("state.pt")) as { step: number }).step);
let kept = x.gt(0);
kept = kept.flatten();
isTensor(kept.float());

isTensor(torch.jit(torch.sum)(x, { dim: 1 }));
isTensor(torch.jit(torch.gather)(x, 0, x));
isTensor(torch.vmap(torch.dot)(x, x));
isTensor([x, x].reduce((total, next) => total.add(next)));
isTensor([x].map(torch.relu)[0]);

const f = torch.jit((a: Tensor, options: { scale: number }) => ({ y: a.mul(options.scale) }));
isTensor(f(x, { scale: 2 }).y);
is<Promise<{ y: Tensor }>>()(f.async(x, { scale: 2 }));

const loss = (weights: { w: Tensor }, input: Tensor) => weights.w.mul(input).sum();
isTensor(torch.grad(loss)({ w: x }, x).w);
isTensor(torch.grad(loss, { argnums: [0, 1] })({ w: x }, x)[1]);
isTensor(torch.hessian(loss)({ w: x }, x).w.w);
isTensor(torch.vjp((a: Tensor) => a.exp(), x)[1](x)[0]);
isTensor(torch.customGrad((a: Tensor) => [a.exp(), (g: Tensor) => [g]])(x));

class Net extends nn.Module {
  conv = new nn.Conv2d(1, 2, [3, 3], { padding: "same" });
  norm = new nn.BatchNorm2d(2, { momentum: null });
  act = new nn.GELU({ approximate: "tanh" });
  override forward(input: Tensor): Tensor {
    return this.act.forward(this.norm.forward(this.conv.forward(input)));
  }
}
const net = new Net();
isTensor(net.act.forward(x));
net.registerForwardHook((_module, [input], output) => output.add(input)).remove();
x.registerHook((gradient) => gradient.clamp(-1, 1)).remove();
isTensor(torch.autograd.grad(x, [x], { createGraph: true })[0]);
isTensor(torch.utils.checkpoint((a: Tensor, scale: number) => ({ y: a.mul(scale) }), x, 2).y);
is<Net>()(net.eval().to("cuda"));
isTensor(torch.functionalCall(net, net.stateDict(), [x]));
isTensor(new nn.CrossEntropyLoss({ labelSmoothing: 0.1 }).forward(x, x));
const optimizer = new optim.AdamW([{ params: net.parameters(), weightDecay: 0 }], { betas: [0.9, 0.95] });
optimizer.paramGroups[0].lr = 0.1;
new optim.lrScheduler.StepLR(optimizer, 10, { gamma: 0.5 }).step();
is<torch.Tensor>()(AutoModelForCausalLM.fromConfig({ modelType: "llama" }).generate(x, { attentionMask: x }));
is<torch.Tensor>()((await SentenceTransformer.fromPretrained("folder", { pooling: "mean" })).encode(["text"]));
is<number>()(new Mixtral().config.numLocalExperts);
is<AsyncGenerator<number>>()(new Mixtral({ hiddenSize: 64 }).generateStream(x, { topK: 2 }));

// @ts-expect-error: the option is keepdim.
x.sum(1, { keepDim: true });
// @ts-expect-error: there is no such dtype.
x.to("float8");
// @ts-expect-error: index is missing.
x.gather(0);
// @ts-expect-error: a jitted function keeps its parameters.
f(x);
// @ts-expect-error: outFeatures is missing.
new nn.Linear(2);
// @ts-expect-error: SGD has no betas.
new optim.SGD(net.parameters(), { betas: [0.9, 0.9] });

const exported = (await torch.export.load("model.pt2")).module<[ids: Tensor], { logits: Tensor }>();
(await AutoModel.fromPretrained("folder")).pooler?.forward(exported.forward(x).logits);
// @ts-expect-error: it takes one argument.
exported.forward(x, x);
