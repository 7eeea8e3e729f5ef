"""PyTorch's side of training.js, lora.js and full-width.js: peers.py DEVICE FUNCTION FOLDER"""

import json
import statistics
import sys
import time

import torch
import transformers
from safetensors.torch import load_file

device, function, folder = sys.argv[1:]
transformers.logging.disable_progress_bar()

# The ways that transformers can run its experts. The fastest counts.
EXPERTS = ["eager", "grouped_mm"]


def milliseconds(call, rounds, calls):
    def timed():
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device != "cpu":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1000 / calls

    timed()
    return statistics.median(timed() for _ in range(rounds))


def training():
    sample = load_file(f"{folder}/sample.safetensors", device=device)
    ids, times = sample["ids"], []
    for experts in EXPERTS:
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, experts_implementation=experts).to(device)
        difference = (model(ids).logits - sample["logits"]).abs().max().item()
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4, fused=True)

        def step(model=model, optimizer=optimizer):
            logits = model(ids[:, :-1], use_cache=False).logits
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten()).backward()
            optimizer.step()

        times.append(milliseconds(step, 9, 5))
    return {"milliseconds": min(times), "difference": difference}


@torch.no_grad()
def compare_adapters(model, sample):
    logits = model(sample["ids"]).logits
    with model.disable_adapter():
        before = model(sample["ids"]).logits
    return {
        "difference": (logits - sample["logits"]).abs().max().item(),
        "change": (logits - before).abs().max().item(),
    }


def lora():
    import peft

    sample = load_file(f"{folder}/sample.safetensors", device=device)
    name = peft.PeftConfig.from_pretrained(folder).base_model_name_or_path
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = peft.PeftModel.from_pretrained(base, folder, is_trainable=True).to(device)
    compared, ids = compare_adapters(model.eval(), sample), sample["ids"]
    model.train().gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3, fused=True)

    # On a processor without 16-bit products, autocast makes PyTorch's step many times as long as in float32.
    casts = device != "cpu" or torch.ops.mkldnn._is_mkldnn_bf16_supported()

    def step():
        with torch.autocast(device, torch.bfloat16, casts):
            logits = model(ids[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return {"milliseconds": milliseconds(step, 3, 1), **compared}


def decoding():
    with torch.device(device):
        config = transformers.AutoConfig.from_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        prompt, times = torch.randint(config.vocab_size, (1, 16)), []
    for experts in EXPERTS:
        model.set_experts_implementation(experts)
        short, long = (
            milliseconds(lambda n=n: model.generate(prompt, max_new_tokens=n, do_sample=False), 3, 1) for n in (8, 40)
        )
        times.append((long - short) / 32)
    return {"milliseconds": min(times)}


print(json.dumps({"training": training, "lora": lora, "decoding": decoding}[function]()))
