"""Exports ResNet-50 and Whisper for exported.js, with the answers of transformers: export.py FOLDER IMAGE SPEECH

The speech is a mono recording at 16 kHz, of at most 30 seconds.
"""

import json
import sys

import soundfile
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file
from torch.export import Dim, export, save
from transformers import AutoImageProcessor, AutoModelForImageClassification, AutoModelForSpeechSeq2Seq, AutoProcessor


class Listener(torch.nn.Module):
    """Whisper's encoder behind its log-mel spectrogram, whose Fourier transform is a convolution."""

    def __init__(self, encoder, extractor):
        super().__init__()
        self.encoder, self.width, self.hop = encoder, extractor.n_fft, extractor.hop_length
        self.length = extractor.n_samples
        waves = torch.fft.rfft(torch.eye(self.width)).T * torch.hann_window(self.width)
        self.register_buffer("waves", torch.cat([waves.real, waves.imag])[:, None])
        self.register_buffer("filters", torch.tensor(extractor.mel_filters.T, dtype=torch.float32))

    def forward(self, samples):
        padded = F.pad(F.pad(samples, (0, self.length - samples.shape[0]))[None], (self.width // 2,) * 2, "reflect")
        real, imaginary = F.conv1d(padded, self.waves, stride=self.hop)[:, :-1].chunk(2)
        bands = (self.filters @ (real.square() + imaginary.square())).clamp(min=1e-10).log10()
        return self.encoder((bands.maximum(bands.max() - 8)[None] + 4) / 4).last_hidden_state


class Speaker(torch.nn.Module):
    """The next token's logits. It keeps no cache."""

    def __init__(self, model):
        super().__init__()
        self.decoder, self.head = model.model.decoder, model.proj_out

    def forward(self, ids, heard):
        return self.head(self.decoder(ids, encoder_hidden_states=heard, use_cache=False).last_hidden_state[:, -1])


def resnet(folder, path, name="microsoft/resnet-50"):
    model = AutoModelForImageClassification.from_pretrained(name).eval()
    pixels = AutoImageProcessor.from_pretrained(name)(Image.open(path), return_tensors="pt").pixel_values
    program = export(model, (pixels.repeat(2, 1, 1, 1),), dynamic_shapes=({0: Dim("batch")},))
    logits = model(pixels).logits
    extra = {"labels": json.dumps(model.config.id2label), "answer": model.config.id2label[logits.argmax().item()]}
    save(program, f"{folder}/resnet.pt2", extra_files=extra)
    save_file({"pixels": pixels.contiguous(), "logits": logits}, f"{folder}/resnet.safetensors")


def whisper(folder, path, name="openai/whisper-tiny"):
    model, processor = AutoModelForSpeechSeq2Seq.from_pretrained(name).eval(), AutoProcessor.from_pretrained(name)
    samples, rate = soundfile.read(path, dtype="float32")
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    tokens = model.generate(features, language="en", task="transcribe")[0]
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    prompt = torch.tensor([processor.tokenizer.convert_tokens_to_ids(start)])

    samples, listener = torch.from_numpy(samples), Listener(model.model.encoder, processor.feature_extractor)
    save(export(listener, (samples,), dynamic_shapes=({0: Dim.DYNAMIC},)), f"{folder}/whisper-encoder.pt2")
    program = export(Speaker(model), (prompt, listener(samples)), dynamic_shapes=({1: Dim.DYNAMIC}, None))
    extra = {"answer": processor.decode(tokens, skip_special_tokens=True), "end": str(model.config.eos_token_id)}
    save(program, f"{folder}/whisper-decoder.pt2", extra_files=extra)
    logits = model(features, decoder_input_ids=prompt).logits[:, -1].contiguous()
    save_file({"samples": samples, "prompt": prompt, "logits": logits}, f"{folder}/whisper.safetensors")


if __name__ == "__main__":
    folder, image, speech = sys.argv[1:]
    with torch.no_grad():
        resnet(folder, image)
        whisper(folder, speech)
