"""Writes answers.json, which models.js compares with: what transformers computes in float32."""

import json
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

# One logit in so many is kept.
STRIDE = 211


def rounded(tensor):
    return [round(value, 5) for value in tensor.flatten().tolist()]


@torch.no_grad()
def generation(name, prompts):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    logits = model(**tokenizer(prompts[0], return_tensors="pt")).logits[0, -1, ::STRIDE]
    tokens = model.generate(**tokenizer(prompts, padding=True, return_tensors="pt"), max_new_tokens=32)
    return {"name": name, "prompts": prompts, "stride": STRIDE, "logits": rounded(logits), "tokens": tokens.tolist()}


def embedding(name, texts):
    vectors = SentenceTransformer(name, device="cpu").encode(texts, convert_to_tensor=True)
    return {"name": name, "texts": texts, "vectors": rounded(vectors)}


answers = {
    "generation": generation("openai-community/gpt2", ["A compiler turns a program into", "Lightning is"]),
    "embedding": embedding(
        "sentence-transformers/all-MiniLM-L6-v2",
        ["A storm is coming.", "Thunder rolled over the café long after the lightning had struck.", "Tea?"],
    ),
}
Path(__file__).with_name("answers.json").write_text(json.dumps(answers) + "\n")
