"""Makes every comparison of docs/accuracy.md again, and prints its tables or writes them there."""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

import collectives
import lab_meshes
import lab_runs
import lab_unlike
import mixed_gpus
import stragglers
import throughput
from common import ROOT, Bench, UnavailableError

import traces

PARTS = {
    "collectives": collectives.compare,
    "stragglers": stragglers.compare,
    "mixed-gpus": mixed_gpus.compare,
    "throughput": throughput.compare,
    "gpu-traces": traces.compare_public,
    "ddp": traces.compare_ddp,
    "lab": lab_runs.compare,
    "lab-meshes": lab_meshes.compare,
    "lab-unlike": lab_unlike.compare,
}
BUILD = Path(os.environ.get("GT_BUILD", ROOT / "build")).absolute()
PAGE = ROOT / "docs" / "accuracy.md"


def absolute(text: str) -> Path:
    return Path(text).absolute()


def replace_table(name: str, text: str) -> None:
    marks = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(marks.sub(lambda found: found[1] + text + found[2], PAGE.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--write", action="store_true", help="update docs/accuracy.md")
    parser.add_argument("--program", type=absolute, default=BUILD / "gradtwin")
    parser.add_argument("--data", type=absolute, default=os.environ.get("GT_PUBLIC_DATA"))
    parser.add_argument("--traces", type=absolute, help="tests/data of HolisticTraceAnalysis")
    parser.add_argument("--torch-python", type=absolute, help="a Python with torchvision")
    parser.add_argument("--lock", type=absolute, help="a file to flock while a run is timed")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    places = arguments.data, arguments.traces, arguments.torch_python, arguments.lock
    for part in arguments.parts or PARTS:
        try:
            with tempfile.TemporaryDirectory() as folder:
                tables = PARTS[part](Bench(arguments.program, Path(folder), *places))
        except UnavailableError as cause:
            print(f"skipped {part}: {cause}", file=sys.stderr)
            continue
        for name, text in tables.items():
            print(f"{name}\n\n{text}")
            if arguments.write:
                replace_table(name, text)


if __name__ == "__main__":
    main()
