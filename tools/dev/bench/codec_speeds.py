#!/usr/bin/env python3
"""Measures every compressor on one core, and prints the docs' tables."""

import argparse

from harness import Json, gradtwin

RANKS = 8
SUMMABLE = ("fp16", "bf16", "randomk", "powersgd")
PARTS = ("encode", "feedback_encode", "decode", "finish")

# Each spec, and the density of its tensor.
DENSE = (
    "fp16", "bf16", "fp8", "fp4", "topk:keep=1%", "topk:keep=10%", "randomk:keep=1%",
    "threshold:above=0.00584", "dgc:keep=0.1%", "qsgd:bits=4", "qsgd:bits=8", "terngrad", "sign",
    "powersgd:rank=4", "rangefloat:bits=10", "fft:keep=15%", "fft:block=whole", "dct:keep=0.78%",
    "topk:keep=3.125%,bits=2",
)  # fmt: skip
POINTS = dict.fromkeys(DENSE, 1.0) | {"bitmap": 0.1}


def measure(passes: int) -> tuple[str, float, list[Json]]:
    """The best of all passes for each figure, the copy's included."""
    rows: dict[str, Json] = {}
    device, copy = "", 0.0
    for _ in range(passes):
        for density in sorted(set(POINTS.values())):
            specs = [spec for spec in POINTS if POINTS[spec] == density]
            report = gradtwin("bench", None, "--repeats=2", f"--density={density}", *specs).result
            device, copy = report["device"], max(copy, report["copy_gb_per_s"])
            for spec, row in zip(specs, report["compressors"], strict=True):
                row["one"] = 1 / row["decode_gb_per_s"] + 1 / row["finish_gb_per_s"]
                row["five"] = 5 / row["decode_gb_per_s"] + 1 / row["finish_gb_per_s"]
                row.update({part: 1 / row[f"{part}_gb_per_s"] for part in PARTS[:2]})
                best = rows.setdefault(spec, row)
                best.update({key: min(best[key], row[key]) for key in (*PARTS[:2], "one", "five")})
    for row in rows.values():  # in seconds for each GB
        row["decode"] = min(max((row["five"] - row["one"]) / 4, row["one"] / 500), row["one"])
        row["finish"] = row["one"] - row["decode"]
    return device, copy, [rows[spec] for spec in POINTS]


def break_even(saved_share: float, seconds_per_gb: float) -> str:
    """The link speed at which the time to compress equals the time that it saves."""
    return f"{8 * saved_share / seconds_per_gb:.0f}" if saved_share > 0 else "never"


def print_tables(copy: float, shown: list[Json]) -> None:
    ring = 2 * (RANKS - 1) / RANKS
    print("| Compressor | Ratio | Error | Collective | Pays below, Gbit/s | With shard owners |")
    print("| --- | --: | --: | --- | --: | --: |")
    for row in shown:
        ratio, encode = row["compression_ratio"], row[PARTS[row["feedback_by_default"]]]
        saved = ring * (1 - 1 / ratio)
        owners_s = (encode + row["finish"]) * (1 + 1 / RANKS) + 2 * row["decode"]
        gather_s = encode + row["finish"] + RANKS * row["decode"]
        if row["name"] in SUMMABLE:
            cells = ["all-reduce", break_even(saved, encode + row["one"]), ""]
        elif row["name"] == "bitmap":
            cells = ["sparse ring", break_even(saved, encode + row["one"] + row["decode"]), ""]
        else:
            gathered = break_even(ring - (RANKS - 1) / ratio, gather_s)
            cells = ["all-gather", gathered, break_even(saved, owners_s)]
        print(
            f"| `{row['spec']}` | {ratio:.1f} | {row['relative_error']:.2g} |",
            " | ".join(cells),
            "|",
        )
    print(
        "\n| Compressor | Encode | Share of `memcpy` | With feedback | Decode one | Each further |"
    )
    print("| --- | --: | --: | --: | --: | --: |")
    for row in shown:
        times = [row[part] for part in ("encode", "feedback_encode", "one", "decode")]
        speeds = [f"{1 / time:.1f}" if time > 1 / 200 else "over 200" for time in times]
        speeds.insert(1, f"{1 / row['encode'] / copy:.2f}")
        print(f"| `{row['spec']}` |", " | ".join(speeds), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    device, copy, rows = measure(arguments.passes)
    print(f"{device}; memcpy {copy:.1f} GB/s\n")
    print_tables(copy, rows)


if __name__ == "__main__":
    main()
