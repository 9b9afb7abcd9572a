"""Times RF-DETR-n at batch 4 and 384 pixels in Reprise and in LibreYOLO, on one GPU.

step: ms per step, at one size and without accumulation, beside LibreYOLO's model under
torch.compile, which takes minutes to compile. run: seconds and the best mAP50-95 of 20 epochs with
all sizes, from the same weights, beside LibreYOLO's own trainer. Those weights are hub:coco, or what
a further --weights names.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from yolo9_peers import main, time_beside, time_python, timed_steps, train_reprise

RFDETR = ["--model", "rfdetr-n", "--batch", "4"]


def compiled_peer():
    import torch
    from libreyolo.models.rfdetr.nn import LibreRFDETRModel

    torch.backends.cudnn.benchmark = True
    model = LibreRFDETRModel("n", nb_classes=3).cuda().to(memory_format=torch.channels_last)
    network = torch.compile(model, mode="reduce-overhead")
    criterion, _ = model.build_criterion_and_postprocess()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=1e-4, fused=True)
    images = torch.randn(4, 3, 384, 384, device="cuda").to(memory_format=torch.channels_last)
    # As many boxes as BCCD's images have.
    boxes = torch.cat([torch.rand(4, 13, 2) * 0.8 + 0.1, torch.full((4, 13, 2), 0.15)], 2).cuda()
    targets = [{"labels": torch.randint(3, (13,), device="cuda"), "boxes": own} for own in boxes]

    def loss_of_batch():
        terms = criterion(network(images), targets)
        return sum(terms[name] * weight for name, weight in criterion.weight_dict.items())

    return timed_steps(loss_of_batch, model, optimizer, clip=0.1)


def compare_steps(program, data, *flags):
    one_size = ["--accumulate", "1", "--multi-scale", "0", "--eval-every", "1000"]
    time_beside(compiled_peer(), program, data, *RFDETR, *one_size, *flags)


def export_first_weights(program, data, folder, *flags):
    """As Reprise converts them for the data, so that both sides start alike."""
    unchanged = ["--weights", "hub:coco", *flags, "--steps", "1", "--lr", "0", "--out", folder]
    subprocess.run([program, "train", "--data", data, *RFDETR, *unchanged], check=True)
    subprocess.run([program, "export", folder], check=True)
    return str(Path(folder, "model.pt"))


def compare_runs(program, data, *flags):
    with tempfile.TemporaryDirectory() as folder:
        weights = export_first_weights(program, data, folder, *flags)
        ours, events = train_reprise(program, data, *RFDETR, "--epochs", "20", "--weights", weights)
        best = max(event["metrics"]["map50_95"] for event in events if event["event"] == "eval")
        print(f"Reprise {ours:.1f} s, best mAP50-95 {best:.3f}")
        table = [event for event in events if event["event"] == "shapes"][-1]["shapes"]
        shapes = [shape for shape in table if shape["function"] != "validation"]
        calls = sum(shape["replays"] + shape["eager_calls"] for shape in shapes)
        # The launch that follows a capture does not count.
        replays = sum(max(shape["replays"] - 1, 0) for shape in shapes)
        print(f"{replays} of {calls} micro-batches were replays", flush=True)
        theirs = time_python(f"""
from libreyolo import LibreYOLO
LibreYOLO({weights!r}).train(data={str(Path(data, "data.yaml").resolve())!r}, epochs=20, batch=4,
    workers=8, amp_dtype="bfloat16", cuda_graph=True, project={folder!r}, name="peer")""")
        # Scored by Reprise too, which gains a little by clipping boxes to the image.
        scoring = [program, "eval", Path(folder, "peer/weights/best.pt"), "--data", data, "--json"]
        best = json.loads(subprocess.check_output(scoring))["metrics"]["map50_95"]
    print(f"LibreYOLO, graph on, {theirs:.1f} s, best mAP50-95 {best:.3f}: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main(__doc__, {"step": compare_steps, "run": compare_runs})
