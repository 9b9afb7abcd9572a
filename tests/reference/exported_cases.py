"""Writes small exported models, sound and unsound, and data for them into a new folder."""

import json
import sys
import zipfile
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file, save_model
from torch import nn
from torch.export import Dim


class DropPath(nn.Module):
    def forward(self, x):
        if not self.training:
            return x
        return x * x.new_empty(x.shape[0], 1).bernoulli_(0.75).div_(0.75)


class Medley(nn.Module):
    """Each kind of state and region that a module can have."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.2), DropPath())
        self.tied, self.head, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(1, 1)
        self.tied.weight = self.body[0].weight
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.ema = nn.Parameter(torch.tensor(1.5))
        self.turned = nn.Parameter(torch.randn(2, 2).t())
        self.constant = torch.arange(4.0)
        self.register_buffer("mask", torch.tensor([0, 0, 0, -torch.inf]))
        self.register_buffer("wanted", torch.tensor([True, False, True, True]))
        self.register_buffer("average", torch.zeros(4))
        self.register_buffer("calls", torch.tensor(5, dtype=torch.int32))
        self.register_buffer("drift", torch.ones(4), persistent=False)

    @staticmethod
    def draw(rows):
        x = torch.randn(rows, 4)
        return {"x": x, "labels": x[:, :3].argmax(1)}

    def forward(self, x, labels):
        h = self.frozen(self.body(x)) * self.ema + self.constant * self.wanted + self.tied(x)
        with torch.no_grad():
            self.average.lerp_(h.mean(0).float(), 0.1)
            self.drift.mul_(0.99)
            self.calls.add_(1)
        h = h - self.average * self.drift + torch.tensor([0.5, 0, 0, 0])
        h[h > 3] = 3.0
        with torch.autocast("cpu", enabled=False):
            pairs = h.float().reshape(x.shape[0] * 2, 2).max(1).values
        scores = self.head(h)
        shares = scores.masked_fill(~self.wanted, torch.finfo(scores.dtype).min).float().softmax(1)
        spread = torch.zeros(scores.shape, dtype=scores.dtype)
        spread = spread.index_add(1, torch.arange(4).flip(0), scores.detach())
        logits = scores + self.mask + spread + shares.masked_fill(h > 2, torch.tensor(0.5))
        logits = logits + self.turned.t().view(4)
        loss = F.cross_entropy(logits, labels) + pairs.square().sum() / (x.shape[0] * 100)
        return {"logits": logits, "loss": loss, "hits": (logits.argmax(1) == labels).float().mean()}


class Calling(nn.Module):
    """A layer, and after it a module that does what `function` does."""

    class Odd(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x):
            return self.function(self, x)

    def __init__(self, function):
        super().__init__()
        self.layer = nn.Linear(4, 3)
        self.blocks = nn.Sequential(self.Odd(function))

    def forward(self, x):
        return self.blocks(self.layer(x))


class Bigram(nn.Module):
    def __init__(self, shifts, vocabulary=128):
        super().__init__()
        self.table = nn.Embedding(vocabulary, vocabulary)
        self.shifts = shifts

    def forward(self, input_ids, attention_mask, labels):
        logits = self.table(input_ids) * attention_mask[..., None]
        if self.shifts:
            logits, labels = logits[:, :-1], labels[:, 1:]
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


class Masking(Bigram):
    def forward(self, input_ids, attention_mask, labels):
        return super().forward(input_ids, attention_mask, labels.masked_fill(labels == 0, -100))


class Penalized(nn.Linear):
    def forward(self, x):
        return super().forward(x), self.weight.square().mean()


class Averaging(nn.Module):
    """Has names that a checkpoint uses too, and a tied pair."""

    def __init__(self):
        super().__init__()
        self.head, self.twin = nn.Linear(4, 3), nn.Linear(4, 3)
        self.twin.weight = self.head.weight
        self.ema = nn.ModuleDict({"head": nn.Linear(4, 3).requires_grad_(False)})
        self.ema.register_buffer("calls", torch.zeros(()), persistent=False)
        self.optimizer = nn.Linear(4, 3)

    def forward(self, x):
        self.ema.calls.add_(1)
        return self.head(x) + self.twin(x.tanh()) - self.ema["head"](x) + self.optimizer(x.sin())


class Mixing(nn.Linear):
    def forward(self, x, table):
        return super().forward(x @ table.T)


def write_ambiguous_cases():
    """Each with the loss that PyTorch gives."""
    x, labels = Medley.draw(8).values()
    save("averaging", Averaging(), x)
    other = Averaging()
    save_model(other, str(folder / "averaging_weights.safetensors"))
    state = {name: tensor.clone() for name, tensor in other.state_dict().items()}
    del state["head.weight"]
    save_file(state, folder / "averaging_twin.safetensors")
    mixing, table = Mixing(8, 3), torch.randn(8, 4)
    save("mixing", mixing, x, table)
    save_file({"x": x, "labels": labels}, folder / "averaging.safetensors")
    save_file({"x": x, "table": table, "labels": labels}, folder / "mixing.safetensors")
    for name, logits in [("averaging", other(x)), ("mixing", mixing(x, table))]:
        (folder / f"{name}_loss.txt").write_text(str(F.cross_entropy(logits, labels).item()))


def write_padded_labels():
    """Validation batches with no label, one label and many."""
    model = nn.Conv1d(4, 5, 1)
    x, labels = torch.randn(12, 4, 5), torch.randint(5, (12, 5))
    labels[:8] = -100
    labels[4, 0] = 1
    save("tagger", model, x[:4])
    tensors = {"input": x, "labels": labels, "val.input": x.clone(), "val.labels": labels.clone()}
    save_file(tensors, folder / "padded.safetensors")
    (folder / "padded_loss.txt").write_text(str(F.cross_entropy(model(x), labels).item()))


def save(name, model, *inputs, dynamic=None):
    shapes = dynamic and [dynamic] * len(inputs)
    exported = torch.export.export(model, inputs, dynamic_shapes=shapes)
    torch.export.save(exported, folder / f"{name}.pt2")
    return exported


def altered(name, entry, change):
    """classifier.pt2, with `change` applied to one entry's bytes."""
    with (
        zipfile.ZipFile(folder / "classifier.pt2") as old,
        zipfile.ZipFile(folder / f"{name}.pt2", "w") as new,
    ):
        for path in old.namelist():
            new.writestr(path, change(old.read(path)) if path.endswith(entry) else old.read(path))


def replacing(old, new):
    return lambda content: content.replace(old.encode(), new.encode())


def with_node(target, **arguments):
    def change(content):
        program = json.loads(content)
        inputs = [{"name": name, "arg": value} for name, value in arguments.items()]
        node = {"target": target, "inputs": inputs, "outputs": [], "metadata": {}}
        program["graph_module"]["graph"]["nodes"].append(node)
        return json.dumps(program)

    return change


def write_models():
    x, labels = Medley.draw(8).values()
    medley = save("medley", Medley(), x, labels, dynamic={0: Dim.DYNAMIC})
    medley.example_inputs = None
    torch.export.save(medley, folder / "medley_bare.pt2")
    save("classifier", Calling(lambda _, h: h.tanh()), x)
    save("host_read", Calling(lambda _, h: h * h.abs().max().item()), x)
    save(
        "placed", Calling(lambda _, h: (h + torch.arange(3)).to("cpu") * torch.tensor([2, 3, 4])), x
    )
    for name in ["half_frozen", "half_frozen_too"]:
        save(name, nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 3)), x)
    save("detached", Calling(lambda _, h: h.detach()), x)
    branches = Calling(lambda _, h: torch.cond(h.sum() > 0, lambda t: t * 2, lambda t: t - 1, (h,)))
    save("branches", branches, x)
    noisy = Calling(lambda odd, h: h + torch.randn_like(h) if odd.training else h)
    save("noisy", noisy, x)
    save("noisy_eval", noisy.eval(), x)

    model = Medley()
    save("medley_known", model, x, labels)
    with torch.no_grad():
        expected = {"medley": model.eval()(x, labels)["loss"].item()}
        expected["noisy"] = F.cross_entropy(noisy(x), labels).item()
        signs = torch.cat([x.abs(), -x.abs()]) * branches.layer.weight.sum(0).sign() * 9
        expected["branches"] = [F.cross_entropy(branches(h), labels).item() for h in signs.split(8)]
    save("medley_eval", model, x, labels)
    (folder / "expected.json").write_text(json.dumps(expected))
    save_file({"x": x, "labels": labels}, folder / "eight.safetensors")
    save_file({"x": signs, "labels": labels.repeat(2)}, folder / "signs.safetensors")

    tokens = [torch.ones(4, 16, dtype=torch.long) for _ in range(3)]
    save("shifting", Bigram(True), *tokens, dynamic={0: Dim.DYNAMIC, 1: Dim.DYNAMIC})
    save("stealthy", Masking(True), *tokens)
    save("penalized", Penalized(4, 3), torch.randn(8, 4))
    save("unshifting", Bigram(False), *tokens)
    save("merged", Bigram(True), tokens[0], tokens[1], tokens[0])
    save("narrow", Bigram(False, 50), *tokens)
    eyes = nn.Sequential(nn.Conv2d(3, 3, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    save("eyes", eyes, torch.randn(4, 3, 12, 16))


def write_unsound_models():
    graph, weights = "models/model.json", "weights_config.json"
    altered("unknown", graph, replacing("aten.tanh.default", "aten.wobble.default"))
    altered("custom", graph, replacing("aten.tanh.default", "mine.fast.default"))
    altered("schema", graph, replacing('"major": 8', '"major": 9'))
    altered("half_json", graph, lambda content: content[: len(content) // 2])
    altered("short_weight", "weight_0", lambda content: content[:8])
    altered("pickled", weights, replacing('"use_pickle": false', '"use_pickle": true'))
    altered("junk_sample", "sample_inputs/model.pt", lambda _: b"no pickle")
    name = {"as_string": "written"}
    altered("file", graph, with_node("torch.ops.aten.from_file.default", filename=name))
    altered("save", graph, with_node("torch.ops.aten.save.default", filename=name))
    altered("python", graph, with_node("builtins.print", a=name))
    own = {"as_tensor": {"name": "x"}}
    altered("resize", graph, with_node("torch.ops.aten.resize_.default", self=own))
    altered("wrong_type", graph, with_node("torch.ops.aten.relu.default", self=name))
    torch.save({"weight": torch.ones(1)}, folder / "state_dict.pt2")


def write_data():
    save_file(Medley.draw(200), folder / "table.safetensors")
    for label, name in enumerate(["red", "green", "blue"]):
        (folder / "colors" / name).mkdir(parents=True)
        for index in range(10):
            pixels = torch.randint(60, (24 + index, 40, 3), dtype=torch.uint8)
            pixels[..., label] += 150
            Image.fromarray(pixels.numpy()).save(folder / "colors" / name / f"{index}.png")
    middle = Image.open(folder / "colors/blue/0.png").crop((4, 0, 36, 24))
    small = torch.tensor(bytearray(middle.resize((16, 12), Image.BILINEAR).tobytes()))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    first = ((small.view(12, 16, 3) / 255 - mean) / deviation).permute(2, 0, 1)
    save_file({"x": first.contiguous()}, folder / "first_image.safetensors")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    torch.manual_seed(0)
    write_models()
    write_unsound_models()
    write_data()
    write_padded_labels()
    write_ambiguous_cases()
