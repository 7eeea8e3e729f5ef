"""PyTorch's side of published.js: published.py DEVICE FUNCTION MODEL INPUT

A function loads the model, and gives the call to time. Importing is not timed.
"""

import json
import statistics
import sys
import time

import torch
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from torch.export.passes import move_to_device_pass
from transformers import AutoModelForCausalLM, AutoTokenizer, logging, modeling_outputs  # noqa: F401 (registers trees)

LEAST_MILLISECONDS = 2000

device, function, name, given = sys.argv[1:]
logging.disable_progress_bar()
logging.set_verbosity_error()


def generating(prompt, tokens):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
    settings = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": False}
    return lambda: model.generate(**tokenizer(prompt, return_tensors="pt").to(device), **settings).tolist()


def embedding(texts):
    model = SentenceTransformer(name, device=device, model_kwargs={"dtype": torch.float32})
    return lambda: model.encode(texts)


def program(path, extra_files=None):
    return move_to_device_pass(torch.export.load(path, extra_files=extra_files), device).module()


def classifying(folder):
    model, pixels = program(f"{folder}/resnet.pt2"), load_file(f"{folder}/resnet.safetensors", device)["pixels"]
    return lambda: model(pixels).logits.cpu()


def transcribing(folder):
    extra = {"end": ""}
    encoder, decoder = program(f"{folder}/whisper-encoder.pt2"), program(f"{folder}/whisper-decoder.pt2", extra)
    tensors = load_file(f"{folder}/whisper.safetensors", device)

    def transcribe():
        heard, ids = encoder(tensors["samples"]), tensors["prompt"]
        while (token := decoder(ids, heard).argmax(-1, True)).item() != int(extra["end"]):
            ids = torch.cat([ids, token], 1)
        return ids.tolist()

    return transcribe


def timed(call):
    start = time.perf_counter()
    result = call()
    if device != "cpu":
        torch.cuda.synchronize()
    return result, (time.perf_counter() - start) * 1000


def times_of(call, least_calls):
    times = []
    while len(times) < least_calls or sum(times) < LEAST_MILLISECONDS:
        times.append(timed(call)[1])
    return times


call, load = timed(lambda: globals()[function](**json.loads(given)))
with torch.inference_mode():
    first, _, steady = timed(call)[1], times_of(call, 1), times_of(call, 5)
print(json.dumps({"load": load, "first": first, "steady": statistics.median(steady)}))
