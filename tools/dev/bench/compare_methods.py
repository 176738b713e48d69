"""Loss against simulated time for methods that communicate less, each with tuned learning rates.

The set-up is in docs/reference/sites.md. A run takes about 90 s of one core, and there are some 60.
Each is kept in a folder, so that this can be stopped, or share its methods between processes.
"""

import argparse
import functools
import hashlib
import json
import math
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import byte_model
import gradtwin
import torch
from harness import BUILD, ROOT, Json, print_table

PICTURE = ROOT / "docs/images/sites.svg"
TUNING_SEED, SEEDS = 1, (2, 3, 4)
STEPS, WARMUP_STEPS, EVALUATE_EVERY = 600, 30, 30
FIRST_RATE, WEIGHT_DECAY, CLIP = 0.001, 0.1, 1.0
LOCAL: Json = {"kind": "local-sgd", "local_steps": 30, "outer_learning_rate": 0.7}
METHODS: dict[str, Json] = {
    "data parallel": {},
    "topk": {"compressor": {"kind": "topk", "keep": "1%"}},
    "dc2": {
        "compressor": {"kind": "topk", "keep": "10%"},
        "policies": [{"kind": "dc2", "min_keep": "0.1%", "max_keep": "10%"}],
    },
    "fft": {"compressor": {"kind": "fft", "keep": "15%"}},
    "DeMo": {"compressor": {"kind": "dct", "feedback_decay": 0.999, "average": "senders"}},
    "DiLoCo": {"strategy": LOCAL | {"outer_momentum": 0.9}},
    "streaming": {
        "strategy": LOCAL | {"outer_momentum": 0.9, "fragments": 3, "delay": 5},
        "compressor": {"kind": "fp4"},
    },
    "SparseLoCo": {
        "strategy": LOCAL | {"local_steps": 15, "outer_learning_rate": 1, "outer_momentum": 0},
        "compressor": {"kind": "topk", "keep": "3.125%", "bits": 2, "feedback_decay": 0.95},
    },
}
COLOURS = ("#000000", "#999999", "#e69f00", "#cc79a7", "#d55e00", "#0072b2", "#56b4e9", "#009e73")
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 420, 60, 620, 20, 370
TIMES_S, LOSSES = (5, 1000), (2, 3.5)

Rungs = tuple[int, ...]  # doublings of the inner rate, and of the outer one if there is one
Curve = list[tuple[float, list[float]]]  # each evaluation's mean time, and the seeds' losses


class SignDescent(torch.optim.SGD):  # type: ignore[misc]
    """DeMo's update. Its momentum is the compressor's error feedback."""

    def step(self, closure: Any = None) -> None:
        group = self.param_groups[0]
        for p in group["params"]:
            p.data.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(p.grad.sign_(), alpha=group["lr"])


def share_of_peak(step: int) -> float:
    return min((step + 1) / WARMUP_STEPS, (STEPS - step) / (STEPS - WARMUP_STEPS))


def training(rate: float, is_demo: bool) -> gradtwin.Training:
    def build() -> tuple[Any, ...]:
        model = byte_model.ByteModel(width=256, depth=4)
        adam = functools.partial(torch.optim.AdamW, weight_decay=WEIGHT_DECAY, fused=True)
        optimizer = (SignDescent if is_demo else adam)(model.parameters(), rate)
        return model, optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_peak)

    def loss(model: torch.nn.Module, rank: int, step: int, batch: int) -> torch.Tensor:
        with torch.autocast("cpu"):
            value = byte_model.loss(model, batch)
        if is_demo:  # which compresses the gradient times the rate
            value.register_hook(lambda gradient: gradient * share_of_peak(step))
        return value

    evaluate = torch.autocast("cpu")(functools.partial(byte_model.held_out_loss, windows=128))
    return gradtwin.Training(build, loss, evaluate, clip=None if is_demo else CLIP)


def rates_of(name: str, rungs: Rungs) -> list[float]:
    first = FIRST_RATE, METHODS[name].get("strategy", {}).get("outer_learning_rate")
    return [rate * 2**rung for rate, rung in zip(first, rungs, strict=False)]


def run(folder: Path, name: str, rungs: Rungs, seed: int) -> Json:
    trace = ROOT / "traces/network/swing.csv"
    scenario = METHODS[name] | {
        "seed": seed,
        "steps": STEPS,
        "cluster": {
            "nodes": [{"site": site, "gpu": "h100", "nic": "100Gbps"} for site in "abcd"],
            "network": {"topology": "sites", "wan": "10Gbps", "wan_latency": "10ms"},
        },
        "workload": {"model": "gpt2", "forward": "70ms", "backward": "140ms", "batch": 4},
    }
    rate, *outer = rates_of(name, rungs)
    key = hashlib.sha256(json.dumps([scenario, rate, outer]).encode()).hexdigest()[:12]
    kept = folder / f"{name} {rungs} {seed} {key}.json"
    if not kept.exists():
        scenario["events"] = [{"kind": "bandwidth", "site": s, "trace": trace} for s in "abcd"]
        changes: Json = {"workload.evaluate_every": EVALUATE_EVERY, "strategy.bucket": "1GB"}
        changes |= {"strategy.outer_learning_rate": outer[0]} if outer else {}
        result = gradtwin.simulate(scenario, changes, train=training(rate, name == "DeMo"))
        kept.write_text(json.dumps(result))
    return dict(json.loads(kept.read_text()))


def tune_rates(folder: Path, name: str) -> Rungs:
    """Doubles or halves each rate in turn, for as long as the final loss falls."""

    def final_loss(rungs: Rungs) -> float:
        final = run(folder, name, rungs, TUNING_SEED)["final"]
        return math.inf if "diverged" in final else float(final["loss"])

    best: Rungs = (0, 0) if "strategy" in METHODS[name] else (0,)
    for axis in reversed(range(len(best))):
        for direction in 1, -1:
            while True:
                other = tuple(rung + direction * (i == axis) for i, rung in enumerate(best))
                if final_loss(other) >= final_loss(best):
                    break
                best = other
    return best


def curve_of(runs: Iterable[Json]) -> Curve:
    return [
        (statistics.mean(p["time_s"] for p in points), [p["loss"] for p in points])
        for points in zip(*(one["evaluations"] for one in runs), strict=True)
    ]


def x_of(time_s: float) -> float:
    return LEFT + (RIGHT - LEFT) * math.log(time_s / TIMES_S[0], TIMES_S[1] / TIMES_S[0])


def y_of(loss: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * (min(loss, LOSSES[1]) - LOSSES[0]) / (LOSSES[1] - LOSSES[0])


def label(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def path(points: list[tuple[float, float]], style: str) -> str:
    places = " ".join(f"{x_of(time_s):.1f},{y_of(loss):.1f}" for time_s, loss in points)
    return f'<polyline points="{places}" {style}/>'


def draw(curves: dict[str, Curve]) -> str:
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for time_s in (10, 30, 100, 300, 1000):
        parts.append(path([(time_s, loss) for loss in LOSSES], 'stroke="#ddd"'))
        parts.append(label(x_of(time_s), BOTTOM + 18, f"{time_s:,}"))
    for loss in (2, 2.5, 3, 3.5):
        parts.append(path([(time_s, loss) for time_s in TIMES_S], 'stroke="#ddd"'))
        parts.append(label(LEFT - 8, y_of(loss) + 4, f"{loss:.1f}", "end"))
    parts.append(label((LEFT + RIGHT) / 2, HEIGHT - 10, "simulated time, s"))
    parts.append(
        f'<g transform="rotate(-90)">{label(-(TOP + BOTTOM) / 2, 18, "held-out loss")}</g>'
    )
    for row, ((name, curve), colour) in enumerate(zip(curves.items(), COLOURS, strict=True)):
        band = [(t, max(each)) for t, each in curve] + [(t, min(each)) for t, each in curve[::-1]]
        means = [(t, statistics.mean(each)) for t, each in curve]
        parts.append(path(band, f'fill="{colour}" opacity="0.2"'))
        parts.append(path(means, f'fill="none" stroke="{colour}" stroke-width="2"'))
        parts.append(label(RIGHT + 16, TOP + 20 + 22 * row, name, "start", colour))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
    return opening + 'font-family="sans-serif" font-size="14">\n' + "\n".join(parts) + "\n</svg>\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help="train only these, and show nothing")
    parser.add_argument("--runs", type=Path, default=BUILD / "compare_methods")
    arguments = parser.parse_args()
    arguments.runs.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    rungs, curves = {}, {}
    for name in arguments.methods or METHODS:
        rungs[name] = tune_rates(arguments.runs, name)
        curves[name] = curve_of(run(arguments.runs, name, rungs[name], seed) for seed in SEEDS)
    if arguments.methods:
        return
    PICTURE.write_text(draw(curves))
    target = statistics.mean(curves["data parallel"][STEPS // EVALUATE_EVERY // 2 - 1][1])
    rows = []
    for name, curve in curves.items():
        end_s, last = curve[-1]
        reached = [f"{t:,.0f} s" for t, each in curve if statistics.mean(each) <= target]
        spread = f"{statistics.mean(last):.3f} ({min(last):.3f} to {max(last):.3f})"
        rates = ", ".join(f"{rate:g}" for rate in rates_of(name, rungs[name]))
        rows.append([name, rates, f"{end_s / STEPS:.3f} s", spread, (reached or ["never"])[0]])
    print_table(["Method", "Rates", "Step", "Final loss", f"Time to a loss of {target:.3f}"], rows)


if __name__ == "__main__":
    main()
