// Optimizers, schedulers, datasets and distributions, as users extend and use them.

import * as torch from "fulmen";

const { data } = torch.utils;
const { Normal, Categorical, Independent, klDivergence } = torch.distributions;

export class Heavy extends torch.optim.Optimizer<{ lr: number; keep: number }> {
  step(): void {
    for (const group of this.paramGroups) {
      for (const p of group.params) {
        const state = this.state.get(p);
        state.speed ??= torch.zerosLike(p);
        p.sub_(state.speed.mul_(group.keep).mul(this.rate(group)));
      }
    }
  }
}

export class Halving extends torch.optim.lrScheduler.LRScheduler {
  getLr(): number[] {
    return this.baseLrs.map((rate) => rate / 2 ** this.lastEpoch);
  }
}

export class Squares extends data.Dataset<{ x: torch.Tensor; label: bigint; name: string }> {
  get length(): number {
    return 4;
  }

  async get(index: number) {
    return { x: torch.full([2], index), label: BigInt(index), name: `${index}` };
  }
}

const weights = [torch.ones([2])];
export const optimizers = [new Heavy(weights, { lr: 1, keep: 0.5 }), new torch.optim.RMSprop(weights, { alpha: 0.9 })];
export const schedules = optimizers.map((optimizer) => new Halving(optimizer));
export const loss: torch.Tensor = new torch.optim.LBFGS(weights).step(() => weights[0].sum());
new torch.amp.GradScaler().step(optimizers[0]);

export async function names(): Promise<string[]> {
  for await (const { x, label, name } of new data.DataLoader(new Squares(), { batchSize: 2, shuffle: true }))
    if (x.add(label).numel() > 0) return name;
  return [];
}

export const sums = [...new data.DataLoader(new data.TensorDataset(weights[0]))].map(([x]) => x.sum());
export const counts: number[] = [...new data.DataLoader(["a"], { collateFn: (texts) => texts[0].length })];
export const policy = new Categorical({ logits: weights[0] });
export const divergence = klDivergence(new Independent(new Normal(weights[0], 1), 1), policy).add(policy.probs);
torch.distributions.registerKl(Normal, Categorical, (p, q) => p.loc.add(q.logits));
