"""Llama3 in plain PyTorch, as fast as it is usually written."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn


class Sizes(NamedTuple):
    width: int
    layers: int
    heads: int
    key_heads: int
    inner: int
    vocabulary: int
    tied: bool


SIZES = {
    "llama3-debug": Sizes(256, 6, 16, 16, 768, 2048, False),
    "smollm2-135m": Sizes(576, 30, 9, 3, 1536, 49152, True),
}


class Norm(nn.RMSNorm):
    def forward(self, x):
        return F.rms_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.eps)


class Layer(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        width = sizes.width
        self.heads = [sizes.heads, sizes.key_heads, sizes.key_heads]
        self.attention_norm = Norm(width, 1e-5)
        self.qkv = nn.Linear(width, sum(self.heads) * width // sizes.heads, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.mlp_norm = Norm(width, 1e-5)
        self.gate_up = nn.Linear(width, 2 * sizes.inner, bias=False)
        self.down = nn.Linear(sizes.inner, width, bias=False)

    def forward(self, x, cos, sin):
        def turn(heads):
            a, b = heads.float().chunk(2, -1)
            return torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(heads.dtype)

        packed = self.qkv(self.attention_norm(x)).unflatten(2, (sum(self.heads), -1))
        q, k, v = packed.transpose(1, 2).split(self.heads, 1)
        mixed = F.scaled_dot_product_attention(
            turn(q), turn(k), v, is_causal=True, enable_gqa=self.heads[0] != self.heads[1]
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, sizes, length):
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.width)
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(sizes.layers))
        self.norm = Norm(sizes.width, 1e-5)
        self.head = nn.Linear(sizes.width, sizes.vocabulary, bias=False)
        if sizes.tied:
            self.embedding.weight = self.head.weight
        size = sizes.width // sizes.heads
        angles = torch.arange(length).outer(500000 ** (-torch.arange(0, size, 2) / size))
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, windows):
        # Autocast alone would leave the residual stream in fp32, which is more work than ours.
        x = self.embedding(windows[:, :-1]).to(torch.get_autocast_dtype(windows.device.type))
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        logits = self.head(self.norm(x))
        return F.cross_entropy(logits.flatten(0, 1).float(), windows[:, 1:].flatten())
