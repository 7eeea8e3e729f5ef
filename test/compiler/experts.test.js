// One mixture-of-experts layer, spelt in four ways. Each is one program, and waits little.

import "../support/backend.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { callsOf } from "../support/plans.js";
import { assertTensors, counted, range } from "../support/tensors.js";

const F = torch.nn.functional;
const [EXPERTS, WIDTH] = [8, 16];

const expert = (rows, weights, e) => F.silu(F.linear(rows, weights.index(e)));

const SPELLINGS = {
  "a where for each expert"(y, x, chosen, shares, weights) {
    for (const e of range(EXPERTS)) {
      const [token, slot] = torch.where(chosen.eq(e));
      y.at(token).set_(y.index(token).add(shares.index(token, slot, null).mul(expert(x.index(token), weights, e))));
    }
  },

  "oneHot with indexAdd_"(y, x, chosen, shares, weights) {
    const masks = F.oneHot(chosen, EXPERTS).permute(2, 1, 0);
    for (const e of range(EXPERTS)) {
      const [slot, token] = torch.where(masks.index(e));
      y.indexAdd_(0, token, expert(x.index(token), weights, e).mul(shares.index(token, slot, null)));
    }
  },

  "boolean row masks"(y, x, chosen, shares, weights) {
    for (const e of range(EXPERTS)) {
      const [rows, share] = [chosen.eq(e).any(1), shares.mul(chosen.eq(e)).sum(1, true)];
      y.at(rows).add_(expert(x.index(rows), weights, e).mul(share.index(rows)));
    }
  },

  "tokens sorted by expert"(y, x, chosen, shares, weights) {
    const [owners, order] = chosen.flatten().sort();
    const edges = torch.searchsorted(owners, torch.arange(EXPERTS + 1));
    const tokens = order.floorDivide(2);
    const [sorted, sortedShares] = [x.index(tokens), shares.flatten().index(order, null)];
    for (const e of range(EXPERTS)) {
      const part = torch.slice(torch.symInt(edges.index(e)), torch.symInt(edges.index(e + 1)));
      y.indexAdd_(0, tokens.index(part), expert(sorted.index(part), weights, e).mul(sortedShares.index(part)));
    }
  },
};

function route(x, gate) {
  const [scores, chosen] = F.linear(x, gate).topk(2);
  return [chosen, scores.softmax(1)];
}

/** Every expert on every token. */
function dense(x, gate, weights) {
  const [chosen, shares] = route(x, gate);
  return range(EXPERTS, (e) => expert(x, weights, e).mul(shares.mul(chosen.eq(e)).sum(1, true))).reduce((a, b) =>
    a.add(b),
  );
}

for (const [name, addExperts] of Object.entries(SPELLINGS)) {
  test(name, () => {
    torch.manualSeed(5);
    const [gate, weights] = [torch.randn([EXPERTS, WIDTH]), torch.randn([EXPERTS, WIDTH, WIDTH]).mul(0.25)];
    const program = (x) => {
      const y = torch.zerosLike(x);
      addExperts(y, x, ...route(x, gate), weights);
      return y;
    };
    const layer = torch.jit(program, { dynamic: true });
    for (const [call, [tokens, mostWaits]] of [
      [4, 0],
      [1, 0],
      [0, 0],
      [300, 1],
      [150_000, 1],
    ].entries()) {
      const x = torch.randn([tokens, WIDTH]);
      const { result, compiles, hostSyncs } = counted(() => layer(x));
      assert.equal(compiles, call === 0 ? 1 : 0);
      assert.ok(hostSyncs <= mostWaits, `${hostSyncs} waits for ${tokens} tokens`);
      const some = torch.slice(0, 300);
      assertTensors(result.index(some), dense(x.index(some), gate, weights));
    }
    const calls = callsOf(program, torch.randn([50, WIDTH])).filter((call) => !call.endsWith("sort"));
    assert.deepEqual(calls, ["matmul", "groupedMatmul"]);
  });
}
