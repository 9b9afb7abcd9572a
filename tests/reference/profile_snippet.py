"""Runs the window's profiler snippet around a small model, in the snippet's folder."""

import os
import runpy
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)


def train_step(batch):
    optimizer.zero_grad()
    model(batch[0]).square().mean().backward()
    optimizer.step()


snippet = Path(sys.argv[1])
os.chdir(snippet.parent)
loader = DataLoader(TensorDataset(torch.randn(512, 8)), batch_size=64)
runpy.run_path(str(snippet), {"loader": loader, "train_step": train_step})
