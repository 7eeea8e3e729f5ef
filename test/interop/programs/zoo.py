"""Exports models of transformers, timm and torchvision with small random weights, for `replay.js`."""

import argparse

import timm
import torch
import torchvision
import transformers
from recording import record
from torch.export import Dim
from torch.utils._pytree import tree_map

AUTO = Dim.AUTO
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "embedding_size", "word_embed_proj_dim"], 32),
    **dict.fromkeys(["intermediate_size", "d_ff", "ffn_dim", "hidden_dim", "moe_intermediate_size"], 48),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "shared_expert_intermediate_size"], 48),
    **dict.fromkeys(["num_hidden_layers", "num_layers", "n_layer", "n_layers", "num_decoder_layers"], 2),
    **dict.fromkeys(["encoder_layers", "decoder_layers", "num_key_value_heads", "num_experts_per_tok"], 2),
    **dict.fromkeys(["num_attention_heads", "num_heads", "n_head", "n_heads", "num_local_experts", "num_experts"], 4),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads", "rotary_dim"], 4),
    **dict.fromkeys(["head_dim", "d_kv", "patch_size", "sliding_window"], 8),
    **{"vocab_size": 99, "image_size": 32, "pad_token_id": 1, "use_cache": False, "initializer_range": 0.1},
}


def transformer(model_type, auto=transformers.AutoModel, **settings):
    default = transformers.AutoConfig.for_model(model_type).to_dict()
    small = {key: value for key, value in SMALL.items() if key in default}
    config = transformers.AutoConfig.for_model(model_type, **{**small, **settings})
    return auto.from_config(config)


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return {"input_ids": torch.randint(3, 99, (batch, length)), "attention_mask": mask}


def dynamic(calls):
    """Lets the export keep symbolic whatever differs between the calls."""
    first, second = (call if isinstance(call, dict) else dict(enumerate(call)) for call in calls[:2])
    shapes = {
        key: {dim: AUTO for dim, size in enumerate(x.shape) if size != second[key].shape[dim]}
        for key, x in first.items()
    }
    return shapes if isinstance(calls[0], dict) else tuple(shapes.values())


def texts():
    return [text(2, 11), text(3, 14)]


def pairs():
    return [{**call, "decoder_input_ids": torch.randint(3, 99, (2 + i, 5 + i))} for i, call in enumerate(texts())]


def images(size, key=None):
    batches = [torch.randn(batch, 3, size, size) for batch in (2, 3)]
    return [{key: x} if key else (x,) for x in batches]


def sound():
    return [{"input_values": torch.randn(2, 400)}, {"input_values": torch.randn(3, 400)}]


ZOO = {}


def add(names, make, calls):
    for name in names.split():
        ZOO[name] = (lambda name=name: make(name), calls)


CAUSAL = transformers.AutoModelForCausalLM
AUDIO = {"conv_dim": (8, 8), "conv_stride": (4, 2), "conv_kernel": (8, 3), "num_conv_pos_embeddings": 16}
STAGES = {"depths": [1, 2], "hidden_sizes": [8, 16]}

add(
    "gpt2 gpt_neox gptj opt bloom falcon phi phi3 gemma gemma2 gemma3_text qwen2 qwen3 mistral olmo2 stablelm "
    "starcoder2 mpt cohere granite mixtral qwen2_moe",
    lambda name: transformer(name, CAUSAL),
    texts,
)
add("mamba", lambda name: transformer(name, CAUSAL), lambda: [text(2, 5), text(3, 5)])
add("roberta distilbert albert electra deberta-v2 mpnet modernbert mobilebert convbert roformer", transformer, texts)
add("bart t5 marian pegasus m2m_100", transformer, pairs)
add("vit deit beit dinov2 clip_vision_model siglip_vision_model", transformer, lambda: images(32, "pixel_values"))
add(
    "swin swinv2",
    lambda name: transformer(name, embed_dim=8, depths=[2, 2], num_heads=[2, 2], patch_size=2, window_size=4),
    lambda: images(32, "pixel_values"),
)
add(
    "convnext convnextv2",
    lambda name: transformer(name, num_stages=2, patch_size=4, **STAGES),
    lambda: images(32, "pixel_values"),
)
add("wav2vec2 hubert wavlm", lambda name: transformer(name, num_conv_pos_embedding_groups=2, **AUDIO), sound)
add(
    "test_efficientnet test_byobnet test_convnext test_nfnet test_resnet test_vit3 test_mambaout mobilenetv3_small_050 "
    "regnety_002 ghostnet_050 mobilevit_xxs repvit_m0_9 edgenext_xx_small xcit_nano_12_p16_224 poolformer_s12 "
    "pvt_v2_b0 efficientvit_b0 dla46x_c res2net50_48w_2s resnest14d",
    lambda name: timm.create_model(name, num_classes=5, **({"img_size": 64} if name == "test_vit3" else {})),
    lambda: images(64),
)
add(
    "squeezenet1_1 shufflenet_v2_x0_5 mnasnet0_5 mobilenet_v2 regnet_x_400mf googlenet densenet121",
    lambda name: torchvision.models.get_model(name, num_classes=5),
    lambda: images(64),
)
add(
    "lraspp_mobilenet_v3_large deeplabv3_mobilenet_v3_large",
    lambda name: torchvision.models.get_model(name, num_classes=3, weights_backbone=None),
    lambda: images(48),
)
add(
    "torchvision_swin",
    lambda _: torchvision.models.SwinTransformer([2, 2], 8, [2, 2], [2, 2], [3, 3], num_classes=5),
    lambda: images(20),
)
add("torchvision_vit", lambda _: torchvision.models.VisionTransformer(32, 8, 2, 2, 16, 32), lambda: images(32))


def stirred(model, call):
    """Layers that start at zero would hide those before them, and statistics that start at 1 let activations fade."""
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(0, 0.1)
        norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
        model.eval()
        for norm in norms:
            norm.train().momentum = 1
        if norms:
            model(*call)
        for norm in norms:
            norm.running_var.add_(0.1)
    return model.eval()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=list(ZOO))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    for name in options.names:
        torch.manual_seed(0)
        make, make_calls = ZOO[name]
        try:
            calls = tree_map(lambda x: x.to(options.device), make_calls())
            record(options.folder, name, stirred(make().to(options.device), calls[1]), calls, dynamic(calls))
        except Exception as error:
            print(f"{name}: PyTorch could not export it: {error!r:.300}")


if __name__ == "__main__":
    main()
