"""PyTorch's side of published.js: published.py DEVICE FUNCTION MODEL INPUT

A function loads the model, and gives the call to time. Importing is not timed.
"""

import json
import statistics
import sys
import time

import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

ROUNDS = 5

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


def timed(call):
    start = time.perf_counter()
    result = call()
    if device != "cpu":
        torch.cuda.synchronize()
    return result, (time.perf_counter() - start) * 1000


call, load = timed(lambda: globals()[function](**json.loads(given)))
with torch.inference_mode():
    first, _, _, *steady = (timed(call)[1] for _ in range(3 + ROUNDS))
print(json.dumps({"load": load, "first": first, "steady": statistics.median(steady)}))
