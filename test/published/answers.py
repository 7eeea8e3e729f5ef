"""Writes answers.json, which models.js compares with: what transformers computes in float32."""

import json
from pathlib import Path

import soundfile
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoModelForSpeechSeq2Seq, AutoProcessor, AutoTokenizer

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


@torch.no_grad()
def transcription(name):
    """speech.wav is `espeak-ng` saying a sentence, as 16 kHz µ-law."""
    model, processor = AutoModelForSpeechSeq2Seq.from_pretrained(name), AutoProcessor.from_pretrained(name)
    samples, rate = soundfile.read(Path(__file__).with_name("speech.wav"), dtype="float32")
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    tokens = model.generate(features)
    logits = model(features, decoder_input_ids=tokens).logits[0, -1, ::STRIDE]
    found = {"name": name, "stride": STRIDE, "features": rounded(features[0, ::3, :300:31]), "logits": rounded(logits)}
    return found | {"tokens": tokens.tolist(), "text": processor.decode(tokens[0], skip_special_tokens=True)}


answers = {
    "generation": generation("openai-community/gpt2", ["A compiler turns a program into", "Lightning is"]),
    "embedding": embedding(
        "sentence-transformers/all-MiniLM-L6-v2",
        ["A storm is coming.", "Thunder rolled over the café long after the lightning had struck.", "Tea?"],
    ),
    "transcription": transcription("openai/whisper-tiny"),
}
Path(__file__).with_name("answers.json").write_text(json.dumps(answers) + "\n")
