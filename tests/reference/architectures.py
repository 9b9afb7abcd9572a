"""Small versions of published architectures, with random weights and data."""

import timm
import torch
import torchvision
import transformers as hf
from exported_cases import Medley
from torch import nn

VOCABULARY, CLASSES = 256, 10


def images(model, size):
    """A classifier, which leaves the loss to the trainer."""

    def draw(rows):
        return {"x": torch.randn(rows, 3, size, size), "labels": torch.randint(CLASSES, (rows,))}

    return model, draw, False


def text(model, masked=False):
    """A language model, which returns its loss."""

    def draw(rows):
        tokens = torch.randint(VOCABULARY, (rows, 16))
        if not masked:
            return {"input_ids": tokens, "labels": tokens.clone()}
        hidden = torch.rand(rows, 16) < 0.3
        return {
            "input_ids": tokens.masked_fill(hidden, 1),
            "attention_mask": (torch.arange(16) < torch.randint(8, 17, (rows, 1))).long(),
            "labels": tokens.masked_fill(~hidden, -100),
        }

    return model, draw, True


def from_timm(name, size, **options):
    return images(timm.create_model(name, num_classes=CLASSES, **options), size)


SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "use_cache": False,
}

ARCHITECTURES = {
    "medley": lambda: (Medley(), Medley.draw, True),
    "plain": lambda: images(nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(12, 10)), 2),
    "resnet18": lambda: images(torchvision.models.resnet18(num_classes=CLASSES), 32),
    "mobilenetv4": lambda: from_timm("mobilenetv4_conv_small", 64, drop_rate=0.1),
    "vit_tiny": lambda: from_timm(
        "vit_tiny_patch16_224", 32, img_size=32, depth=3, drop_path_rate=0.2
    ),
    "gpt2": lambda: text(hf.GPT2LMHeadModel(hf.GPT2Config(**SIZES))),
    "bert": lambda: text(hf.BertForMaskedLM(hf.BertConfig(**SIZES, intermediate_size=64)), True),
    "llama": lambda: text(
        hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES, intermediate_size=64, num_key_value_heads=2))
    ),
}
