"""One case of speed_table.py in PyTorch, eager and compiled, on a batch that is already on the GPU.

It prints a line when it has compiled, and its times once it has read a line.
"""

import gc
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

WINDOWS, WINDOW_SECONDS = 5, 0.25


@dataclass
class Training:
    model: torch.nn.Module
    loss: Callable
    optimizer: torch.optim.Optimizer
    clip: float = 0
    has_average: bool = False
    can_be_captured: bool = False

    def step_with(self, network, precision):
        weights = [weight.detach() for weight in self.model.parameters()]
        average = [weight.clone() for weight in weights if self.has_average]
        scaler = torch.amp.GradScaler(enabled=precision == torch.float16)

        def step():
            self.optimizer.zero_grad()
            with torch.autocast("cuda", precision, cache_enabled=False):
                loss = self.loss(network)
            scaler.scale(loss).backward()
            if self.clip:
                scaler.unscale_(self.optimizer)
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
            scaler.step(self.optimizer)
            scaler.update()
            if average:
                torch._foreach_lerp_(average, weights, 0.001)

        return step


def channels_last(thing):
    return thing.cuda().to(memory_format=torch.channels_last)


def yolo9(model, batch, size, classes, **_):
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    module = channels_last(LibreYOLO9Model(model[-1], nb_classes=classes))
    criterion = module.head._get_loss_fn("cuda")
    criterion.update_anchors([size, size])
    images = channels_last(torch.rand(batch, 3, size, size))
    corners = torch.rand(batch, 100, 2) * 0.8
    targets = torch.cat(
        [torch.randint(classes, (batch, 100, 1)), corners, corners + 0.15], 2
    ).cuda()
    targets[:, 20:] = torch.tensor([-1.0, 0, 0, 0, 0])
    optimizer = torch.optim.SGD(module.parameters(), 1e-3, 0.937, nesterov=True, fused=True)
    return Training(
        module,
        lambda net: criterion(net(images), targets)["total_loss"],
        optimizer,
        has_average=True,
    )


def rfdetr(model, batch, size, classes, **_):
    from libreyolo.models.rfdetr.nn import LibreRFDETRModel

    module = channels_last(LibreRFDETRModel(model[-1], nb_classes=classes))
    criterion, _ = module.build_criterion_and_postprocess()
    images = channels_last(torch.randn(batch, 3, size, size))
    # As many boxes as BCCD's images have.
    boxes = torch.cat([torch.rand(batch, 13, 2) * 0.8 + 0.1, torch.full((batch, 13, 2), 0.15)], 2)
    targets = [
        {"labels": torch.randint(classes, (13,)).cuda(), "boxes": own.cuda()} for own in boxes
    ]

    def loss(network):
        terms = criterion(network(images), targets)
        return sum(terms[name] * weight for name, weight in criterion.weight_dict.items())

    optimizer = torch.optim.AdamW(module.parameters(), 1e-4, weight_decay=1e-4, fused=True)
    return Training(module, loss, optimizer, clip=0.1, has_average=True)


def llama(model, batch, size, **_):
    from llama_model import SIZES, Llama

    module = Llama(SIZES[model], size).cuda()
    windows = torch.randint(256, (batch, size + 1)).cuda()
    optimizer = torch.optim.AdamW(
        module.parameters(), 8e-4, (0.9, 0.95), weight_decay=0.1, fused=True, capturable=True
    )
    return Training(module, lambda net: net(windows), optimizer, clip=1, can_be_captured=True)


def exported(model, batch, **_):
    from exported_models import loss_of, make, save_export

    module, tensors = make(model, batch)
    save_export(model, module, tensors, ".")
    module.cuda()
    tensors = {key: tensor.cuda() for key, tensor in tensors.items()}
    optimizer = torch.optim.AdamW(module.parameters(), 3e-4, fused=True, capturable=True)
    return Training(
        module, lambda net: loss_of(model, net, tensors), optimizer, clip=1, can_be_captured=True
    )


def seconds_for(step, count):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return time.perf_counter() - began


def milliseconds(step):
    count = max(round(WINDOW_SECONDS * 2 / seconds_for(step, 2)), 2)
    return statistics.median(seconds_for(step, count) * 1000 / count for _ in range(WINDOWS))


def compiled_step(training, precision):
    mode = "default" if training.can_be_captured else "reduce-overhead"
    step = training.step_with(torch.compile(training.model, mode=mode), precision)
    seconds_for(step, 4)
    if not training.can_be_captured:
        return step
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step()
    # The graph reads tensors that only the step holds.
    return lambda kept=step: graph.replay()


def main():
    case = json.loads(sys.argv[1])
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())
    precision = torch.float16 if "fp16" in case["flags"] else torch.bfloat16
    families = {family.__name__: family for family in (yolo9, rfdetr, llama, exported)}
    training = families[case["family"]](**case)
    eager = training.step_with(training.model, precision)
    seconds_for(eager, 2)
    torch.cuda.empty_cache()
    seconds_for(eager, 2)
    results = {"eager_bytes": torch.cuda.memory_reserved()}
    # Otherwise a tenth of the compiler's time goes into looking for garbage.
    gc.set_threshold(100_000)
    began = time.perf_counter()
    compiled = compiled_step(training, precision)
    results["wait"] = time.perf_counter() - began
    print("compiled", file=answers, flush=True)
    sys.stdin.readline()
    results |= {"compiled": milliseconds(compiled), "eager": milliseconds(eager)}
    print(json.dumps(results), file=answers, flush=True)


if __name__ == "__main__":
    main()
