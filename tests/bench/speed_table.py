"""Makes the tables of the manual's performance page: Reprise and its peers, on one GPU.

The peers compile side by side, which takes minutes and a core each. Then each case is timed while
all else rests. --cases and --peers pick rows by their names.
"""

import argparse
import json
import os
import re
import select
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import whole_runs
from reprise_runs import WARM, WINDOWS, train


@dataclass
class Case:
    name: str
    family: str
    model: str
    batch: int
    size: int = 0
    classes: int = 3
    flags: tuple = ()  # Further options, each followed by its value.
    window: int = 20
    has_peer: bool = True
    in_window: bool = False


def llama(name, length=256, model="llama3-debug", **changes):
    return Case(name, "llama", model, 8, length, window=100 if length == 256 else 10, **changes)


def yolo9(name, letter="t", batch=8, size=640, **changes):
    return Case(f"YOLO9-{letter}{name}", "yolo9", f"yolo9-{letter}", batch, size, **changes)


CASES = [
    llama("Llama3-debug, 8×256"),
    llama("Llama3-debug, recording", flags=("record", "10:1000000"), has_peer=False),
    llama("Llama3-debug, network tier", flags=("cuda_graph", "network"), has_peer=False),
    llama("Llama3-debug, eager", flags=("cuda_graph", "off"), has_peer=False),
    llama("Llama3-debug, in the window", in_window=True, has_peer=False),
    llama("Llama3-debug, 8×2048", 2048),
    llama("SmolLM2-135M, 8×1024", 1024, "smollm2-135m"),
    yolo9(""),
    yolo9(", eager", flags=("cuda_graph", "off"), has_peer=False),
    yolo9(", in the window", in_window=True, has_peer=False),
    yolo9(", saving every 20 steps", flags=("save_every", 20), has_peer=False),
    yolo9(", fp16", flags=("precision", "fp16")),
    *(yolo9(f", batch {batch}", batch=batch) for batch in (1, 3, 32)),
    *(yolo9(f", {size} px", size=size) for size in (320, 1024)),
    yolo9(", one class", classes=1),
    yolo9(", 80 classes", classes=80),
    *(yolo9("", letter, window=10) for letter in "smc"),
    Case("RF-DETR-n", "rfdetr", "rfdetr-n", 4, 384),
    Case("RF-DETR-m", "rfdetr", "rfdetr-m", 4, 576, window=10),
    *(
        Case(f"{model}.pt2", "exported", model, 4)
        for model in ("resnet18", "mobilenetv4", "vit_tiny", "gpt2", "bert", "llama")
    ),
]


def relabelled(data, classes, folder):
    """The same images and boxes, with their classes dealt out in turn."""
    for labels in data.glob("labels/*/*.txt"):
        boxes = [line.split(maxsplit=1)[1] for line in labels.read_text().splitlines() if line]
        copy = folder / labels.relative_to(data)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text("".join(f"{at % classes} {box}\n" for at, box in enumerate(boxes)))
    (folder / "images").symlink_to(data / "images")
    names = [str(name) for name in range(classes)]
    splits = {"train": "images/train", "val": "images/val", "names": names}
    (folder / "data.yaml").write_text(json.dumps(splits))
    return folder


def options_of(case, data, folder):
    steps = WARM + WINDOWS * case.window
    options = {"model": case.model, "batch": case.batch, "steps": steps, "eval_every": steps}
    if case.family == "llama":
        options |= {"data": "builtin:stories", "seq_len": case.size, "sample_tokens": 0}
    elif case.family == "exported":
        options |= {"model": str(folder / "model.pt2"), "data": str(folder / "data.safetensors")}
        options |= {"validation_share": 0}
    else:
        images = data if case.classes == 3 else relabelled(data, case.classes, folder)
        options |= {"data": str(images), "image_size": case.size, "plain_epochs": 0}
        options |= {"accumulate": 1, "multi_scale": 0}
    return options | dict(zip(case.flags[::2], case.flags[1::2], strict=True))


def start_peer(case, folder):
    command = [
        sys.executable,
        Path(__file__).resolve().with_name("step_peer.py"),
        json.dumps(asdict(case)),
    ]
    caches = {
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "4",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=caches | os.environ, text=True, **pipes)


def those_that_compile(peers, seconds):
    deadline = time.monotonic() + seconds
    ready = {}
    for name, peer in peers.items():
        has_spoken = select.select([peer.stdout], [], [], max(deadline - time.monotonic(), 0))[0]
        if has_spoken and peer.stdout.readline():
            ready[name] = peer
        else:
            print(f"The peer of {name} has not compiled.", file=sys.stderr)
            peer.kill()
    return ready


def row_of(case, run, peer):
    ours = run.milliseconds()
    reserved = run.all("shapes")[-1]["memory_bytes"]
    has_replayed = any(step["mode"] == "replay" for step in run.all("step"))
    cells = [
        f"{ours:.3g}",
        "",
        "",
        "",
        f"{run.wait:.1f}" if has_replayed else "",
        f"{reserved / 1e9:.2f}",
    ]
    if peer:
        peer.stdin.write("\n")
        peer.stdin.flush()
        theirs = json.loads(peer.stdout.readline())
        peer.kill()
        best = min(theirs["eager"], theirs["compiled"])
        cells[1:4] = f"{theirs['eager']:.3g}", f"{theirs['compiled']:.3g}", f"{best / ours:.2f}"
        cells[4] += f" ({theirs['wait']:.0f})"
        cells[5] += f" ({theirs['eager_bytes'] / 1e9:.2f})"
    return f"| {case.name} | {' | '.join(cells)} |"


def print_steps(settings, work):
    cases = [case for case in CASES if re.search(settings.cases, case.name)]
    folders = {case.name: Path(tempfile.mkdtemp(dir=work)) for case in cases}
    peers = {
        case.name: start_peer(case, folders[case.name])
        for case in cases
        # The peer of an exported model also exports it.
        if case.family == "exported" or (case.has_peer and re.search(settings.peers, case.name))
    }
    peers = those_that_compile(peers, 60 * settings.compile_minutes)
    print("| | Reprise | eager | compiled | best peer ÷ Reprise | wait, s | memory, GB |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for case in cases:
        try:
            options = options_of(case, settings.data, folders[case.name])
            run = train(settings.build, options, case.in_window)
            print(row_of(case, run, peers.get(case.name)), flush=True)
        except (RuntimeError, ValueError) as error:
            print(f"| {case.name} | {error} |", flush=True)


def main():
    def whole_path(path):
        return Path(path).resolve()

    parts = ["steps", *whole_runs.PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=whole_path, help="the build folder")
    parser.add_argument("data", type=whole_path, help="the folder of BCCD")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--cases", default="", metavar="REGEX")
    parser.add_argument("--peers", default="", metavar="REGEX")
    parser.add_argument("--compile-minutes", type=float, default=30)
    parser.add_argument("--weights", default="hub:coco", help="that both RF-DETR runs start from")
    settings = parser.parse_args()
    for part in settings.parts:
        if part == "steps":
            with tempfile.TemporaryDirectory() as work:
                print_steps(settings, work)
        else:
            whole_runs.PARTS[part](settings.build, settings.data, settings.weights)


if __name__ == "__main__":
    main()
