// This file imports nothing of ours, so its declarations must find their own way to each type.

import { elements, layer, net, optimizer, program, top } from "./consumer.js";

export const parts = { conv: net.conv, weight: net.conv.weight, elements, optimizer, top };
export const loaded = async () => [await program(), (await layer("name")).self_attn] as const;
