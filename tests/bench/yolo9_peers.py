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
YOLO9 = ["--model", "yolo9-t", "--batch", "8"]


def train_reprise(program, data, *flags):
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "train", "--data", data, "--out", folder, *flags]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - began
        lines = Path(folder, "events.jsonl").read_text().splitlines()
    return seconds, [json.loads(line) for line in lines]


def timed_steps(loss_of_batch, model, optimizer, clip=0.0):
    """Returns a function that takes steps with the optimizer and the average, and gives ms a step."""
    import torch

    weights = [weight.detach() for weight in model.parameters()]
    average = [weight.clone() for weight in weights]

    def steps(count):
        began = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = loss_of_batch()
            loss.backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            torch._foreach_lerp_(average, weights, 0.001)
        torch.cuda.synchronize()
        return (time.perf_counter() - began) * 1000 / count

    return steps


def time_python(script):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", script], check=True, cwd=folder)
        return time.perf_counter() - began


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
    images = torch.rand(8, 3, 640, 640, device="cuda").to(memory_format=torch.channels_last)
    corners = torch.rand(8, 100, 2) * 0.8
    targets = torch.cat([torch.randint(3, (8, 100, 1)), corners, corners + 0.15], 2).cuda()
    targets[:, 20:] = torch.tensor([-1.0, 0, 0, 0, 0])
    return timed_steps(lambda: criterion(network(images), targets)["total_loss"], model, optimizer)


def time_beside(peer, program, data, *flags):
    peer(WARM)
    print("Compiled. Press Enter once the GPU is otherwise idle.", flush=True)
    sys.stdin.readline()
    theirs = statistics.median(peer(WINDOW) for _ in range(WINDOWS))
    count = WARM + WINDOWS * WINDOW
    _, events = train_reprise(program, data, "--steps", str(count), *flags)
    times = [event["ms"] for event in events if event["event"] == "step"]
    starts = range(WARM, count, WINDOW)
    ours = statistics.median(statistics.mean(times[at : at + WINDOW]) for at in starts)
    print(f"Reprise {ours:.1f} ms, torch.compile {theirs:.1f} ms: {theirs / ours:.2f}x")


def compare_steps(program, data, *flags):
    time_beside(compiled_peer(), program, data, *YOLO9, "--plain-epochs", "0", *flags)


def compare_runs(program, data, *flags):
    ours, events = train_reprise(program, data, *YOLO9, "--epochs", "70", *flags)
    last = [event for event in events if event["event"] == "eval"][-1]["metrics"]
    print(f"Reprise {ours:.1f} s, mAP50-95 {last['map50_95']:.3f}", flush=True)
    script = f"""
from libreyolo import LibreYOLO9
print(LibreYOLO9(None, size="t").train(data={str(Path(data, "data.yaml").resolve())!r}, epochs=70,
      batch=8, imgsz=640, workers=8, pretrained=False, cuda_graph=True, eval_interval=10))"""
    theirs = time_python(script)
    print(f"LibreYOLO with its graph on {theirs:.1f} s: {theirs / ours:.2f}x")


def main(description, comparisons):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("what", choices=comparisons)
    parser.add_argument("program", help="the built reprise")
    parser.add_argument("data", help="the folder of BCCD")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="further options for reprise")
    arguments = parser.parse_args()
    comparisons[arguments.what](arguments.program, arguments.data, *arguments.flags)


if __name__ == "__main__":
    main(__doc__, {"step": compare_steps, "run": compare_runs})
