"""Times exported models in Reprise and the same modules in PyTorch, one after another.

The models have their published sizes, and batches small enough to be bound by launches. A step's
time is the median over windows of the mean. Reprise's includes its data path; the peers get a batch
that is already on the device. The wait for the first fast step counts from the program's start for
Reprise, and for the peers from their first step, with empty compiler caches.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import timm
import torch
import torchvision
import transformers as hf
from safetensors.torch import save_file
from torch._inductor.utils import fresh_cache

WINDOWS, SLOW_STEPS = 5, 3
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


def time_peer(name, compiles, settings):
    device = settings.device
    model, batch = make(name, settings.batch)
    model.to(device)
    batch = {key: tensor.to(device) for key, tensor in batch.items()}
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)

    def loss():
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            if name in LANGUAGE_MODELS:
                return model(**batch).loss
            return torch.nn.functional.cross_entropy(model(batch["x"]), batch["labels"])

    torch.compiler.reset()
    forward = torch.compile(loss, mode="reduce-overhead") if compiles else loss

    def seconds_for(steps):
        began = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            forward().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - began

    with fresh_cache():
        wait = seconds_for(SLOW_STEPS + 1)
        times = [seconds_for(settings.window) * 1000 / settings.window for _ in range(WINDOWS)]
    return statistics.median(times), wait


def time_reprise(name, settings):
    model, batch = make(name, settings.batch)
    arguments = ((), batch) if name in LANGUAGE_MODELS else ((batch["x"],), {})
    steps = SLOW_STEPS + 1 + WINDOWS * settings.window
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(torch.export.export(model, *arguments), Path(folder, "model.pt2"))
        save_file(batch, Path(folder, "data.safetensors"))
        options = f"--model model.pt2 --data data.safetensors --out run --device {settings.device}"
        options += f" --steps {steps} --eval-every {steps} --validation-share 0"
        log = Path(folder, "run/events.jsonl")
        began = time.perf_counter()
        run = subprocess.Popen([settings.program, "train", *options.split()], cwd=folder)
        while run.poll() is None and not (
            log.exists() and log.read_text().count('"event":"step"') > SLOW_STEPS
        ):
            time.sleep(0.02)
        wait = time.perf_counter() - began
        if run.wait() != 0:
            raise RuntimeError(f"reprise failed on {name}")
        events = map(json.loads, log.read_text().splitlines())
    fast = [event for event in events if event["event"] == "step"][SLOW_STEPS + 1 :]
    if settings.device == "cuda" and any(event["mode"] != "replay" for event in fast):
        raise RuntimeError(f"{name} was not replayed")
    times = [event["ms"] for event in fast]
    starts = range(0, len(times), settings.window)
    return statistics.median(statistics.mean(times[at:][: settings.window]) for at in starts), wait


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda path: Path(path).resolve(), help="the built reprise")
    parser.add_argument("--models", nargs="+", default=[*CLASSIFIERS, *LANGUAGE_MODELS])
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--window", type=int, default=50, help="steps in one window")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--no-compile", action="store_true", help="leaves torch.compile out")
    settings = parser.parse_args()
    print(torch.cuda.get_device_name() + ", bf16" if settings.device == "cuda" else "CPU, fp32")
    for name in settings.models:
        rows = {"Reprise": time_reprise(name, settings)}
        rows["PyTorch, eager"] = time_peer(name, False, settings)
        if not settings.no_compile:
            rows["torch.compile, reduce-overhead"] = time_peer(name, True, settings)
        for peer, (ms, wait) in rows.items():
            ratio = ms / rows["Reprise"][0]
            print(f"{name:13}{peer:32}{ms:9.3f} ms{ratio:7.2f}x   fast after {wait:6.1f} s")


if __name__ == "__main__":
    main()
