"""What libreyolo and pycocotools compute, for the tests to compare with."""

import contextlib
import copy
import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file


def step(folder, size):
    """Saves a random model as LibreYOLO does, and its outputs, losses and gradients on a batch."""
    from libreyolo.models.yolo9.nn import LibreYOLO9Model
    from libreyolo.utils.serialization import wrap_libreyolo_checkpoint

    torch.manual_seed(0)
    model = LibreYOLO9Model(size, nb_classes=3)
    for tower in [*model.head.cv2, *model.head.cv3]:
        tower[-1].bias.data.normal_()
    saved = wrap_libreyolo_checkpoint(
        model.enable_aux().state_dict(),
        model_family="yolo9",
        size=size,
        task="detect",
        nc=3,
        names=["circle", "square", "triangle"],
        imgsz=160,
        optimizer=torch.optim.SGD(model.parameters(), 0.1).state_dict(),
        config={"data": Path("data.yaml"), "scale": (0.5, 1.5), "seed": 2**40},
    )
    torch.save(saved, Path(folder, "model.pt"))

    images = torch.rand(3, 3, 160, 160)
    corners = torch.rand(3, 12, 2) * 0.6
    sides = torch.rand(3, 12, 2) ** 2 * 0.39 + 0.01
    targets = torch.cat([torch.randint(3, (3, 12, 1)), corners, corners + sides], 2)
    targets[1, 5:] = targets[2] = torch.tensor([-1.0, 0, 0, 0, 0])
    for precision, dtype in {"Float": torch.float32, "Double": torch.float64}.items():
        copied = copy.deepcopy(model.disable_aux()).to(dtype)
        results = results_of(copied, images.to(dtype), targets.to(dtype))
        plain = {name: tensor.detach().contiguous().clone() for name, tensor in results.items()}
        save_file(plain, Path(folder, precision))


def results_of(model, images, targets):
    maps = model(images)
    criterion = model.head._get_loss_fn("cpu")
    criterion.update_anchors([160, 160])
    terms = criterion(maps, targets)
    terms["total_loss"].backward()
    statistics = [buffer for name, buffer in sorted(model.named_buffers()) if ".bn." in name]
    return {
        "images": images,
        "targets": targets * torch.tensor([1, 160, 160, 160, 160]),
        "outputs": torch.cat([level.flatten(2) for level in maps], 2).mT,
        "gradients": torch.cat([p.grad.flatten() for _, p in sorted(model.named_parameters())]),
        "buffers": torch.cat([buffer.flatten() for buffer in statistics]),
        **{name: terms[name] for name in ["box", "cls", "dfl"]},
    }


def predict(weights, image):
    from libreyolo import LibreYOLO

    result = LibreYOLO(weights, device="cpu")(image, imgsz=96)
    boxes = (result[0] if isinstance(result, list) else result).boxes
    return torch.cat([boxes.xyxy, boxes.conf[:, None], boxes.cls[:, None]], 1).tolist()


def precision(truth, found):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    labels = COCO(truth)
    scoring = COCOeval(labels, labels.loadRes(found), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return {"map50_95": scoring.stats[0], "map50": scoring.stats[1]}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        answer = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(answer))
