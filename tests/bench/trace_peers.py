"""Times opening a trace in Reprise, in Python's json and, if asked, in Holistic Trace Analysis.

Each is a process of its own that reads the file from the page cache. Reprise's time includes its
summary, verdict and findings.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JSON = "import json, sys; json.load(open(sys.argv[1]))"
HTA = """import sys
from hta.trace_analysis import TraceAnalysis
TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir='/').get_temporal_breakdown(visualize=False)
"""


def measure(command, repeats):
    """The median of the seconds, and the peak of resident bytes."""
    seconds, peak = [], 0
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit(f"{command[0]} failed")
        seconds.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss * 1024)
    return statistics.median(seconds), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reprise")
    parser.add_argument("trace", type=Path, help="plain JSON")
    parser.add_argument("--hta", metavar="PYTHON", help="a Python that has HolisticTraceAnalysis")
    options = parser.parse_args()
    trace = options.trace.resolve()
    with tempfile.NamedTemporaryFile(suffix=".json.gz") as packed:
        subprocess.run(["gzip", "-c", trace], stdout=packed, check=True)
        summary = [options.reprise, "trace", "summary", "--json"]
        results = {
            "Reprise": measure([*summary, trace], 5),
            "Reprise, gzip": measure([*summary, packed.name], 5),
            "json.load": measure([sys.executable, "-c", JSON, trace], 1),
        }
    if options.hta:
        results["Holistic Trace Analysis"] = measure([options.hta, "-c", HTA, trace], 1)
    for name, (seconds, peak) in results.items():
        rate = trace.stat().st_size / seconds / 1e6
        times = seconds / results["Reprise"][0]
        print(f"{name:24} {seconds:7.2f} s {rate:6.0f} MB/s {peak / 1e6:7.0f} MB {times:6.1f}x")


if __name__ == "__main__":
    main()
