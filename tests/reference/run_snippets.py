"""Runs the Python and shell snippets of a manual page in order, in one folder and one namespace.

Usage: run_snippets.py PAGE PROGRAM_FOLDER WORKING_FOLDER
"""

import os
import re
import subprocess
import sys
from pathlib import Path

page = (Path(__file__).resolve().parents[2] / "resources/manual" / sys.argv[1]).read_text()
os.environ["PATH"] = sys.argv[2] + os.pathsep + os.environ["PATH"]
os.chdir(sys.argv[3])
names = {"__name__": "__main__"}
for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
    if language == "python":
        exec(code, names)  # noqa: S102
    else:
        subprocess.run(["sh", "-ec", code], check=True, stdout=sys.stderr)
