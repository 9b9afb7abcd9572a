"""Writes a random transformers Llama into a folder, with what it computes for some tokens."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM


def main(folder, sizes):
    torch.manual_seed(0)
    rope = {
        "rope_type": "llama3",
        "rope_theta": sizes.pop("rope_theta"),
        "factor": float(sizes.pop("rope_scaling_factor")),
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    }
    sizes["tie_word_embeddings"] = bool(sizes["tie_word_embeddings"])
    config = LlamaConfig(
        **sizes, rope_parameters=rope, max_position_embeddings=131072, initializer_range=0.05
    )
    model = LlamaForCausalLM(config)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data.uniform_(0.5, 1.5)
    model.save_pretrained(folder)

    windows = torch.randint(config.vocab_size, (2, 301))
    logits = model(windows[:, :-1]).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
    loss.backward()
    results = {name: weight.grad for name, weight in model.named_parameters()}
    results.update(windows=windows.int(), logits=logits.detach(), loss=loss.detach())
    save_file(results, folder / "results.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
