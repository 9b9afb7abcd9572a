"""Whole programs on BCCD, from process start to exit, beside LibreYOLO with its graph option on."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reprise_runs import train


def seconds_for(*command):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(command, check=True, cwd=folder, stdout=sys.stderr)
        return time.perf_counter() - began


def libreyolo(statement):
    return seconds_for(
        sys.executable, "-c", f"from libreyolo import LibreYOLO, LibreYOLO9; {statement}"
    )


def report(work, ours, theirs, remark=""):
    print(
        f"| {work} | {ours:.1f} s | {theirs:.1f} s | {theirs / ours:.1f} | {remark} |", flush=True
    )


def first_weights(build, data, folder, *flags):
    """As Reprise makes them for the data, in a file that both sides read."""
    reprise = build / "bin/reprise"
    seconds_for(reprise, "train", "--data", data, "--out", folder, *flags)
    seconds_for(reprise, "export", folder)
    return str(Path(folder, "model.pt"))


def compare_training(work, build, data, options, model, arguments):
    run = train(build, options | {"data": str(data)})
    best = max(event["metrics"]["map50_95"] for event in run.all("eval"))
    shapes = [row for row in run.all("shapes")[-1]["shapes"] if row["function"] != "validation"]
    # The launch that follows a capture does not count.
    replays = sum(max(row["replays"] - 1, 0) for row in shapes)
    share = replays / sum(row["replays"] + row["eager_calls"] for row in shapes)
    print(f"{work}: {run.seconds:.1f} s, mAP50-95 {best:.3f}, {share:.1%} replays", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        arguments |= {"data": str(data / "data.yaml"), "project": folder, "name": "peer"}
        arguments |= {"epochs": options["epochs"], "batch": options["batch"]}
        theirs = libreyolo(f"{model}.train(workers=8, cuda_graph=True, **{arguments!r})")
        # Scored by Reprise too, which gains a little by clipping boxes to the image.
        weights = Path(folder, "peer/weights/best.pt")
        scores = subprocess.check_output(
            [build / "bin/reprise", "eval", weights, "--data", data, "--json"]
        )
    their_best = json.loads(scores)["metrics"]["map50_95"]
    report(work, run.seconds, theirs, f"mAP50-95 {best:.3f} against {their_best:.3f}")


def yolo9_run(build, data, _weights):
    options = {"model": "yolo9-t", "batch": 8, "epochs": 70}
    arguments = {"imgsz": 640, "pretrained": False, "eval_interval": 10}
    compare_training(
        "YOLO9-t, 70 epochs", build, data, options, "LibreYOLO9(None, size='t')", arguments
    )


def rfdetr_run(build, data, weights):
    with tempfile.TemporaryDirectory() as folder:
        unchanged = ["--model", "rfdetr-n", "--weights", weights, "--steps", "1", "--lr", "0"]
        start = first_weights(build, data, folder, *unchanged)
        options = {"model": "rfdetr-n", "batch": 4, "epochs": 20, "weights": start}
        arguments = {"amp_dtype": "bfloat16"}
        compare_training(
            "RF-DETR-n, 20 epochs", build, data, options, f"LibreYOLO({start!r})", arguments
        )


def inference(build, data, _weights):
    reprise = build / "bin/reprise"
    images = data / "images/train"
    with tempfile.TemporaryDirectory() as folder:
        weights = first_weights(build, data, folder, "--model", "yolo9-t", "--epochs", "10")
        model = f"LibreYOLO({weights!r})"
        report(
            "YOLO9-t, validation",
            seconds_for(reprise, "eval", weights, "--data", data),
            libreyolo(f"{model}.val(data={str(data / 'data.yaml')!r})"),
        )
        report(
            "YOLO9-t, prediction with drawn images",
            seconds_for(reprise, "predict", weights, images, "--out", "found"),
            libreyolo(f"{model}.predict({str(images)!r}, save=True)"),
        )


PARTS = {"yolo9-run": yolo9_run, "rfdetr-run": rfdetr_run, "inference": inference}
