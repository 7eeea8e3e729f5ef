"""Transformers' side of answers.js: answers.py FOLDER BATCH"""

import json
import re
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForCausalLM, WhisperFeatureExtractor, WhisperForConditionalGeneration

ids, mask = (torch.tensor(rows) for rows in json.loads(sys.argv[2]).values())


def rounded(tensor):
    return [round(value, 5) for value in tensor.flatten().tolist()]


def whisper(folder):
    options, recordings = json.loads((folder / "call.json").read_text()).values()
    model = WhisperForConditionalGeneration.from_pretrained(folder)
    extractor = WhisperFeatureExtractor.from_pretrained(folder)
    features = extractor(recordings, sampling_rate=16000, return_tensors="pt").input_features
    options = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in options.items()}
    found = {"tokens": model.generate(features, **options).tolist()}
    if folder.name != "a language to detect":
        return found
    output = model(features, decoder_input_ids=ids).logits
    output.sin().sum().backward()
    gradient = model.model.encoder.conv1.weight.grad[0, 0]
    return found | {"features": rounded(features), "output": rounded(output[:, -1, :4]), "gradient": rounded(gradient)}


def answers(folder):
    if (folder / "call.json").exists():
        return whisper(folder)
    generates = (folder / "generation_config.json").exists()
    model = (AutoModelForCausalLM if generates else AutoModel).from_pretrained(folder)
    output = model(ids, attention_mask=mask)[0]
    output[mask.bool()].sin().sum().backward()
    gradient = model.get_input_embeddings().weight.grad
    found = {"output": rounded(output[:, -1, :4]), "gradient": rounded(gradient[[1, 5], :3])}
    return found | {"tokens": model.generate(ids, attention_mask=mask).tolist()} if generates else found


found = {folder.name: answers(folder) for folder in sorted(Path(sys.argv[1]).iterdir())}
Path(__file__).with_name("answers.json").write_text(json.dumps(found) + "\n")
