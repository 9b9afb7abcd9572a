"""Times YOLO9-t at batch 8 and 640 pixels in Reprise and in LibreYOLO, on one GPU.

step: ms per step beside LibreYOLO's model and loss under torch.compile, which takes minutes to
compile. run: seconds for 70 epochs from process start to exit, beside LibreYOLO's own trainer.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WARM, WINDOWS, WINDOW = 20, 5, 20


def train_reprise(program, data, *flags):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--model", "yolo9-t", "--data", data, "--batch", "8", "--out", folder]
        began = time.perf_counter()
        subprocess.run([program, "train", *options, *flags], check=True, capture_output=True)
        seconds = time.perf_counter() - began
        lines = Path(folder, "events.jsonl").read_text().splitlines()
    return seconds, [json.loads(line) for line in lines]


def compiled_peer():
    """One step with the optimizer and the average, on a batch that is already on the GPU."""
    import torch
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    torch.backends.cudnn.benchmark = True
    model = LibreYOLO9Model("t", nb_classes=3).cuda().to(memory_format=torch.channels_last)
    network = torch.compile(model, mode="reduce-overhead")
    criterion = model.head._get_loss_fn("cuda")
    criterion.update_anchors([640, 640])
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, 0.937, nesterov=True, fused=True)
    weights = [weight.detach() for weight in model.parameters()]
    average = [weight.clone() for weight in weights]
    images = torch.rand(8, 3, 640, 640, device="cuda").to(memory_format=torch.channels_last)
    corners = torch.rand(8, 100, 2) * 0.8
    targets = torch.cat([torch.randint(3, (8, 100, 1)), corners, corners + 0.15], 2).cuda()
    targets[:, 20:] = torch.tensor([-1.0, 0, 0, 0, 0])

    def steps(count):
        began = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = criterion(network(images), targets)["total_loss"]
            loss.backward()
            optimizer.step()
            torch._foreach_lerp_(average, weights, 0.001)
        torch.cuda.synchronize()
        return (time.perf_counter() - began) * 1000 / count

    return steps


def compare_steps(program, data):
    peer = compiled_peer()
    peer(WARM)
    print("Compiled. Press Enter once the GPU is otherwise idle.", flush=True)
    sys.stdin.readline()
    theirs = statistics.median(peer(WINDOW) for _ in range(WINDOWS))
    count = WARM + WINDOWS * WINDOW
    _, events = train_reprise(program, data, "--steps", str(count), "--plain-epochs", "0")
    times = [event["ms"] for event in events if event["event"] == "step"]
    starts = range(WARM, count, WINDOW)
    ours = statistics.median(statistics.mean(times[at : at + WINDOW]) for at in starts)
    print(f"Reprise {ours:.1f} ms, torch.compile {theirs:.1f} ms: {theirs / ours:.2f}x")


def compare_runs(program, data):
    ours, events = train_reprise(program, data, "--epochs", "70")
    last = [event for event in events if event["event"] == "eval"][-1]["metrics"]
    print(f"Reprise {ours:.1f} s, mAP50-95 {last['map50_95']:.3f}", flush=True)
    script = f"""
from libreyolo import LibreYOLO9
print(LibreYOLO9(None, size="t").train(data={str(Path(data, "data.yaml").resolve())!r}, epochs=70,
      batch=8, imgsz=640, workers=8, pretrained=False, cuda_graph=True, eval_interval=10))"""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", script], check=True, cwd=folder)
        theirs = time.perf_counter() - began
    print(f"LibreYOLO with its graph on {theirs:.1f} s: {theirs / ours:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["step", "run"])
    parser.add_argument("program", help="the built reprise")
    parser.add_argument("data", help="the folder of BCCD")
    arguments = parser.parse_args()
    {"step": compare_steps, "run": compare_runs}[arguments.what](arguments.program, arguments.data)


if __name__ == "__main__":
    main()
