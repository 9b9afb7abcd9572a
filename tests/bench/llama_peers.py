"""Times Llama3-debug in Reprise and in PyTorch, one after another on one GPU.

Each figure is the median over windows of the mean step time. Reprise's includes its data path and
its event stream; the peers get batches that are already on the GPU.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, LAYERS, HEADS, INNER, VOCABULARY = 256, 6, 16, 768, 2048
WARM, WINDOWS, WINDOW = 50, 5, 100


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH, 1e-5)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_norm = nn.RMSNorm(WIDTH, 1e-5)
        self.gate_up = nn.Linear(WIDTH, 2 * INNER, bias=False)
        self.down = nn.Linear(INNER, WIDTH, bias=False)

    def forward(self, x, cos, sin):
        def turn(heads):
            a, b = heads.float().chunk(2, -1)
            return torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(heads.dtype)

        packed = self.qkv(self.attention_norm(x)).unflatten(2, (3 * HEADS, -1))
        q, k, v = packed.transpose(1, 2).chunk(3, 1)
        mixed = F.scaled_dot_product_attention(turn(q), turn(k), v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, length):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, 1e-5)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        size = WIDTH // HEADS
        angles = torch.arange(length).outer(500000 ** (-torch.arange(0, size, 2) / size))
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, windows):
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            x = self.embedding(windows[:, :-1])
            for layer in self.layers:
                x = layer(x, self.cos, self.sin)
            logits = self.head(self.norm(x))
        return F.cross_entropy(logits.flatten(0, 1).float(), windows[:, 1:].flatten())


def time_peer(kind, batch, length):
    torch.compiler.reset()
    torch.cuda.empty_cache()
    model = Llama(length).cuda()
    optimizer = torch.optim.AdamW(
        model.parameters(), 8e-4, (0.9, 0.95), weight_decay=0.1, fused=True, capturable=True
    )
    windows = torch.randint(256, (batch, length + 1), device="cuda")
    mode = "reduce-overhead" if kind == "reduce-overhead" else "default"
    forward = model if kind == "eager" else torch.compile(model, mode=mode)

    def step():
        optimizer.zero_grad()
        forward(windows).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(WARM):
            step()
        run = step
        if kind == "whole-step graph":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                step()
            run = graph.replay
        times = []
        for _ in range(WINDOWS):
            torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(WINDOW):
                run()
            torch.cuda.synchronize()
            times.append((time.perf_counter() - began) * 1000 / WINDOW)
    return statistics.median(times)


def time_reprise(program, batch, length, *flags):
    steps = WARM + WINDOWS * WINDOW
    options = f"--model llama3-debug --data builtin:stories --batch {batch} --seq-len {length}"
    options += f" --steps {steps} --eval-every {steps}"
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "train", *options.split(), "--out", folder, *flags]
        subprocess.run(command, check=True, capture_output=True)
        events = map(json.loads, Path(folder, "events.jsonl").read_text().splitlines())
    times = [event["ms"] for event in events if event["event"] == "step"]
    starts = range(WARM, steps, WINDOW)
    return statistics.median(statistics.mean(times[at : at + WINDOW]) for at in starts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built reprise")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--seq-len", type=int, default=256)
    arguments = parser.parse_args()
    size = arguments.batch, arguments.seq_len

    def ours(*flags):
        return time_reprise(arguments.program, *size, *flags)

    rows = {
        "Reprise, replayed": ours(),
        "Reprise, replayed and recording": ours("--record", f"{WARM // 2}:1000000"),
        "Reprise, network tier": ours("--cuda-graph", "network"),
        "Reprise, eager": ours("--cuda-graph", "off"),
        "PyTorch, eager": time_peer("eager", *size),
        "torch.compile, reduce-overhead": time_peer("reduce-overhead", *size),
        "torch.compile in a whole-step graph": time_peer("whole-step graph", *size),
    }
    print(f"Llama3-debug, {size[0]}x{size[1]}, bf16, {torch.cuda.get_device_name()}")
    for name, ms in rows.items():
        print(f"{name:38}{ms:8.3f} ms{ms / rows['Reprise, replayed']:8.2f}x")


if __name__ == "__main__":
    main()
