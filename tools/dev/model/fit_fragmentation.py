#!/usr/bin/env python3
"""Finds the `fragmentation` of the pytorch stack that best tells which runs ran out of memory.

It uses only runs that are never scored: Aleph Alpha's with flash attention and an unfused norm.
"""

import tempfile
from pathlib import Path

from published_runs import BUILD, load_scorer, read_rows

CANDIDATES = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)


def main() -> None:
    scorer = load_scorer()
    rows = [
        row
        for row in read_rows()
        if row["unscored"] == "older kernels" and row["attention"] == "flash"
    ]
    wrong = {}
    with tempfile.NamedTemporaryFile(suffix=".yaml") as file:
        stack = Path(file.name)
        for value in CANDIDATES:
            stack.write_text(f"version: 1\nfused_norm: false\nfragmentation: {value}\n")
            results = scorer.predict_all(BUILD / "gradtwin", rows, stack)
            verdicts = scorer.fit_verdicts(results, "ok") + scorer.fit_verdicts(results, "oom")
            wrong[value] = verdicts.count(False)
            print(f"{value}: wrong for {wrong[value]} of {len(verdicts)} runs", flush=True)
    print(f"fragmentation: {min(CANDIDATES, key=wrong.__getitem__)}")


if __name__ == "__main__":
    main()
