"""Trains architectures for 20 steps in PyTorch and, from their exports, in Reprise.

Usage: exported.py REPRISE FOLDER OPTIMIZER NAME[:VARIANT]...
Prints a line of JSON for each, with the largest relative differences. Dropout is on: both draw from
the same generator. The variants are dynamic, decomposed and bf16. The files stay in FOLDER/NAME.
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
from architectures import ARCHITECTURES
from safetensors.torch import load_file, save_file

STEPS, BATCH = 20, 8
LR, DECAY = 1e-4, 1e-2


def train_in_python(model, data, returns_loss, rule, precision):
    if rule == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), LR, momentum=0.9, weight_decay=DECAY)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), LR, weight_decay=DECAY)
    torch.manual_seed(0)
    losses = []
    for step in range(STEPS):
        batch = {name: rows[step * BATCH :][:BATCH] for name, rows in data.items()}
        with torch.autocast("cpu", enabled=precision == "bf16", cache_enabled=False):
            if returns_loss:
                loss = model(**batch)["loss"]
            else:
                loss = torch.nn.functional.cross_entropy(model(batch["x"]), batch["labels"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def train_in_reprise(program, folder, rule, precision):
    options = f"--steps {STEPS} --lr {LR} --weight-decay {DECAY} --optimizer {rule} --clip 0"
    options += " --schedule constant --warmup-steps 0 --shuffle=false --validation-share 0"
    options += (
        f" --batch {BATCH} --device cpu --precision {precision} --eval-every 10 --eval-batches 1"
    )
    run = folder / "run"
    files = ["--model", folder / "model.pt2", "--data", folder / "data.safetensors", "--out", run]
    subprocess.run([program, "train", *files, *options.split()], check=True, stdout=sys.stderr)
    last, weights = run / "checkpoints/last.safetensors", folder / "weights.safetensors"
    subprocess.run([program, "export", last, "--out", weights], check=True, stdout=sys.stderr)
    events = map(json.loads, (run / "events.jsonl").read_text().splitlines())
    return torch.tensor([e["loss"] for e in events if e["event"] == "step"]), load_file(weights)


def flat(model):
    return torch.cat(
        [tensor.double().flatten() for tensor in model.state_dict().values()]
    ).nan_to_num(neginf=0)


def compare(program, folder, rule, name):
    torch.manual_seed(1)
    architecture, _, variant = name.partition(":")
    model, draw, returns_loss = ARCHITECTURES[architecture]()
    data = draw(STEPS * BATCH)
    folder.mkdir(parents=True)
    save_file(data, folder / "data.safetensors")
    example = draw(3 if variant == "dynamic" else BATCH)
    inputs = tuple(example.values()) if returns_loss else (example["x"],)
    arguments = ((), example) if returns_loss else (inputs, {})
    shapes = [{0: torch.export.Dim.DYNAMIC}] * len(inputs) if variant == "dynamic" else None
    exported = torch.export.export(model.train(), *arguments, dynamic_shapes=shapes)
    if variant == "decomposed":
        exported = exported.run_decompositions({})
    torch.export.save(exported, folder / "model.pt2")

    precision = "bf16" if variant == "bf16" else "fp32"
    losses, weights = train_in_reprise(program, folder, rule, precision)
    first = flat(model)
    wanted_losses = train_in_python(model, data, returns_loss, rule, precision)
    wanted = flat(model)
    model.load_state_dict(weights, strict=True)
    # Counters are large and exact, and would hide the rest.
    counts = torch.cat(
        [torch.full([t.numel()], not t.is_floating_point()) for t in model.state_dict().values()]
    )
    error = (flat(model) - wanted).norm()
    return {
        "name": name,
        "loss": ((losses - wanted_losses) / wanted_losses).abs().max().item(),
        "weights": (error / wanted[~counts].norm()).item(),
        "of_change": (error / (wanted - first)[~counts].norm()).item(),
    }


if __name__ == "__main__":
    for name in sys.argv[4:]:
        print(json.dumps(compare(sys.argv[1], Path(sys.argv[2], name), sys.argv[3], name)))
