"""What libreyolo, transformers and SciPy compute for RF-DETR, for the tests to compare with."""

import contextlib
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from safetensors.torch import load_file, save_file

NAMES = ["circle", "square", "triangle"]


def save(tensors, path):
    save_file({name: value.detach().contiguous().clone() for name, value in tensors.items()}, path)


def shaken(model):
    """So that no weight is 0 or equal to another group's."""
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * (0.01 if weight.dim() > 1 else 0.1)
    return model


def save_checkpoint(model, names, path):
    from libreyolo.utils.serialization import wrap_libreyolo_checkpoint

    wrapped = wrap_libreyolo_checkpoint(
        model.state_dict(),
        model_family="rfdetr",
        size=model.config_name,
        task="detect",
        nc=len(names),
        names=names,
        imgsz=model.resolution,
    )
    torch.save(wrapped, path)


def recipe_of(model):
    """Each parameter's share of the learning rate and of the weight decay, and how it starts."""
    from libreyolo.models.rfdetr.trainer import RFDETRTrainer

    trainer = SimpleNamespace(
        model=model, effective_lr=1e-4, config=SimpleNamespace(weight_decay=1)
    )
    names = {weight: name for name, weight in model.model.named_parameters()}
    return {
        names[group["params"]]: [
            group["lr_mult"],
            group.get("weight_decay", 1),
            group["params"].mean().item(),
            group["params"].std().item(),
        ]
        for group in RFDETRTrainer._setup_upstream_optimizer_groups(trainer)
    }


def run_network(model, images):
    """The outputs, and the cells that each group chose."""
    from libreyolo.models.rfdetr.utils import IMAGENET_MEAN, IMAGENET_STD

    mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
    chosen, topk = [], torch.topk

    def noting(*arguments, **options):
        best = topk(*arguments, **options)
        chosen.append(best[1])
        return best

    with patch("torch.topk", noting):
        return model((images - mean) / deviation), torch.stack(chosen, 1)


def prediction(model, images):
    from libreyolo.models.rfdetr.box_ops import box_cxcywh_to_xyxy

    with torch.no_grad():
        outputs, chosen = run_network(model.eval(), images)
    return {
        "chosen": chosen,
        "scores": outputs["pred_logits"][..., :-1].sigmoid(),
        "boxes": box_cxcywh_to_xyxy(outputs["pred_boxes"]) * images.shape[2],
    }


def training_step(model, images):
    from libreyolo.models.rfdetr.box_ops import box_xyxy_to_cxcywh

    batch, side = len(images), images.shape[2]
    corners = torch.rand(batch, 6, 2) * 0.6
    boxes = torch.cat([corners, corners + torch.rand(batch, 6, 2) * 0.35 + 0.03], 2)
    rows = torch.cat([torch.randint(3, (batch, 6, 1)), boxes * side], 2)
    rows[0, 4:] = torch.tensor([-1.0, 0, 0, 0, 0])
    targets = [
        {"labels": own[real, 0].long(), "boxes": box_xyxy_to_cxcywh(own[real, 1:] / side)}
        for own, real in zip(rows, rows[..., 0] >= 0, strict=True)
    ]
    outputs, chosen = run_network(model.train(), images)
    criterion, _ = model.build_criterion_and_postprocess()
    terms = criterion(outputs, targets)
    weighted = {name: terms[name] * weight for name, weight in criterion.weight_dict.items()}
    model.zero_grad()
    sum(weighted.values()).backward()

    def matched_cost(level):
        costs = criterion.matcher.compute_cost_matrix(level, targets)
        by_image = costs.split([len(target["labels"]) for target in targets], 2)
        pairs = criterion.matcher.solve(costs, targets, 13)
        return sum(by_image[image][image][pair].sum() for image, pair in enumerate(pairs))

    levels = [*outputs["aux_outputs"], outputs, outputs["enc_outputs"]]
    suffixes = [*(f"_{layer}" for layer in range(len(levels) - 2)), "", "_enc"]
    results = {"targets": rows, "chosen": chosen}
    for index, (level, suffix) in enumerate(zip(levels, suffixes, strict=True)):
        results[f"logits.{index}"] = level["pred_logits"]
        results[f"boxes.{index}"] = level["pred_boxes"]
        results[f"cost.{index}"] = matched_cost(level)
        for term in ["ce", "bbox", "giou"]:
            results[f"{term}.{index}"] = weighted[f"loss_{term}{suffix}"]
    named = model.model.named_parameters()
    return results | {name: weight.grad for name, weight in named if weight.grad is not None}


def compute(folder, size, *cases):
    """Saves a random model as LibreYOLO does, and what it gives in each "WORK-BATCH-SIDE"."""
    from libreyolo.models.rfdetr.nn import LibreRFDETRModel

    torch.manual_seed(0)
    model = LibreRFDETRModel(size, nb_classes=3)
    recipe = recipe_of(model)
    save_checkpoint(shaken(model), NAMES, Path(folder, "model.pt"))
    for case in cases:
        work, batch, side = case.split("-")
        images = torch.rand(int(batch), 3, int(side), int(side))
        results = {"train": training_step, "predict": prediction}[work](model, images)
        save(results | {"images": images}, Path(folder, case))
    return recipe


def exchange(folder):
    """The surest boxes of export.pt and of a model numbered as the published ones are. Also saves
    a random DINOv2 as transformers does, and its positions as LibreYOLO resizes them."""
    from libreyolo import LibreYOLO
    from libreyolo.models.rfdetr.nn import LibreRFDETRModel, interpolate_position_embeddings
    from libreyolo.utils.coco import COCO91_CATEGORY_IDS
    from libreyolo.utils.general import COCO_CLASSES
    from PIL import Image
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    backbone = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518))
    backbone.save_pretrained(Path(folder, "dinov2"))
    positions = {"embeddings.position_embeddings": backbone.embeddings.position_embeddings}
    interpolate_position_embeddings(positions, 24)
    save(positions, Path(folder, "positions"))

    published = shaken(LibreRFDETRModel("n", nb_classes=90))
    # Training leaves the ids that COCO does not use with low scores.
    unused = [number for number in range(91) if number not in COCO91_CATEGORY_IDS]
    for head in [published.model.class_embed, *published.model.transformer.enc_out_class_embed]:
        head.bias.data[unused] = -12
    save_checkpoint(published, list(COCO_CLASSES), Path(folder, "published.pt"))
    # Every column twice, so that halving the width rounds nothing.
    pixels = torch.randint(256, (384, 384, 3), dtype=torch.uint8).repeat_interleave(2, 1)
    image = Path(folder, "image.png")
    Image.fromarray(pixels.numpy()).save(image)

    def surest(name):
        result = LibreYOLO(str(Path(folder, name)), device="cpu")(image, conf=0.001, imgsz=384)
        boxes = (result[0] if isinstance(result, list) else result).boxes
        rows = torch.cat([boxes.xyxy, boxes.conf[:, None], boxes.cls[:, None]], 1)
        return rows[rows[:, 5] < len(result.names)][:10].tolist()

    return {name: surest(name) for name in ["export.pt", "published.pt"]}


def least_costs(problems):
    from scipy.optimize import linear_sum_assignment

    matrices = {name: costs.double().numpy() for name, costs in load_file(problems).items()}
    return {name: costs[linear_sum_assignment(costs)].sum() for name, costs in matrices.items()}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        answer = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(answer))
