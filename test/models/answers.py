"""Transformers' side of answers.js: answers.py FOLDER BATCH"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForCausalLM

ids, mask = (torch.tensor(rows) for rows in json.loads(sys.argv[2]).values())


def rounded(tensor):
    return [round(value, 5) for value in tensor.flatten().tolist()]


def answers(folder):
    generates = (folder / "generation_config.json").exists()
    model = (AutoModelForCausalLM if generates else AutoModel).from_pretrained(folder)
    output = model(ids, attention_mask=mask)[0]
    output[mask.bool()].sin().sum().backward()
    gradient = model.get_input_embeddings().weight.grad
    found = {"output": rounded(output[:, -1, :4]), "gradient": rounded(gradient[[1, 5], :3])}
    return found | {"tokens": model.generate(ids, attention_mask=mask).tolist()} if generates else found


found = {folder.name: answers(folder) for folder in sorted(Path(sys.argv[1]).iterdir())}
Path(__file__).with_name("answers.json").write_text(json.dumps(found) + "\n")
