"""Users' models at their published sizes, with batches small enough to be bound by launches."""

from pathlib import Path

import timm
import torch
import torchvision
import transformers as hf
from safetensors.torch import save_file

CLASSIFIERS = {
    "resnet18": torchvision.models.resnet18,
    "mobilenetv4": lambda: timm.create_model("mobilenetv4_conv_small"),
    "vit_tiny": lambda: timm.create_model("vit_tiny_patch16_224"),
}
LANGUAGE_MODELS = {
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False)),
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig()),
    # The sizes of SmolLM2-135M.
    "llama": lambda: hf.LlamaForCausalLM(
        hf.LlamaConfig(
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=30,
            num_attention_heads=9,
            num_key_value_heads=3,
            tie_word_embeddings=True,
            use_cache=False,
        )
    ),
}


def make(name, rows):
    if name in CLASSIFIERS:
        batch = {"x": torch.randn(rows, 3, 224, 224), "labels": torch.randint(1000, (rows,))}
        return CLASSIFIERS[name]().train(), batch
    tokens = torch.randint(1000, (rows, 64))
    return LANGUAGE_MODELS[name]().train(), {"input_ids": tokens, "labels": tokens.clone()}


def save_export(name, model, batch, folder):
    arguments = ((), batch) if name in LANGUAGE_MODELS else ((batch["x"],), {})
    torch.export.save(torch.export.export(model, *arguments), Path(folder, "model.pt2"))
    save_file(batch, Path(folder, "data.safetensors"))


def loss_of(name, network, batch):
    if name in LANGUAGE_MODELS:
        return network(**batch).loss
    return torch.nn.functional.cross_entropy(network(batch["x"]), batch["labels"])
