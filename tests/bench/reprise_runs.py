"""Trains with Reprise, and reads its figures from the run's events."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

WARM, WINDOWS = 20, 5


@dataclass
class Run:
    seconds: float
    wait: float  # From the program's start to its first replayed step.
    events: list

    def all(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def milliseconds(self):
        times = [step["ms"] for step in self.all("step")][WARM:]
        window = len(times) // WINDOWS
        return statistics.median(
            statistics.mean(times[at * window :][:window]) for at in range(WINDOWS)
        )


def train(build, options, in_window=False):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps(options))
        command = [build / "bin/reprise", "train", "config.yaml"]
        environment = dict(os.environ)
        if in_window:
            command = [build / "bin/reprise-ui", "config.yaml"]
            environment |= {
                "REPRISE_FLOW": "start",
                "LD_PRELOAD": str(build / "lib/libflow_driver.so"),
            }

        def log():
            return "".join(file.read_text() for file in Path(folder).glob("runs/*/events.jsonl"))

        began = time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None and '"mode":"replay"' not in log():
                time.sleep(0.02)
            wait = time.perf_counter() - began
        if run.returncode != 0:
            raise RuntimeError(f"reprise failed with {options}")
        seconds = time.perf_counter() - began
        return Run(seconds, wait, [json.loads(line) for line in log().splitlines()])
