"""dc2's control laws as a policy in Python, as the manual gives them. It keeps no account."""

import math
import statistics
from typing import Literal

import gradtwin
from gradtwin import Decision, Observation, Setup


class PythonDc2(gradtwin.Policy):
    law: Literal["deadline", "aimd", "proportional", "gradient"] = "deadline"
    min_keep = 0.001
    max_keep = 0.25
    budget = 0.0  # in seconds; 0 for what compute can hide, plus the slack
    slack = 0.1
    margin = 0.1
    increase = 0.01
    decrease = 0.5

    def check(self, setup: Setup) -> None:
        if setup.level == 0:
            raise ValueError("it needs a compressor with a level")

    def start(self, setup: Setup, decision: Decision) -> str:
        self.delay_s = self.payload_bytes = self.trend = self.full_fan_out = 0.0
        self.latencies_s: list[float] = []
        self._move_to(setup.level, setup, decision)
        return "the compressor's own level is out of bounds"

    def decide(self, setup: Setup, seen: Observation, decision: Decision) -> str | None:
        if not decision.compress or seen.payload_bytes == setup.dense_bytes:
            return None
        members = [rank for rank in seen.ranks if rank.member]
        fan_out = seen.traffic_bytes / seen.payload_bytes
        if len(members) == setup.ranks:
            self.full_fan_out = fan_out
        growth = self.full_fan_out / fan_out if fan_out and self.full_fan_out else 1
        self._learn(seen.communication_s * growth, seen.payload_bytes)

        below = [seconds for seconds in self.latencies_s if seconds < self.delay_s]
        latency_s = statistics.median_low(below) if below and self.law == "deadline" else 0
        compute_s = min(rank.compute_s * setup.batch / rank.batch for rank in members)
        budget_s = self.budget or max(seen.hideable_s, latency_s) + self.slack * compute_s
        budget_s = max(budget_s, 1.25 * latency_s)
        self._move_to(self._next_level(decision.level, budget_s, latency_s), setup, decision)
        return f"communication took {self.delay_s:.3g} s, against a budget of {budget_s:.3g} s"

    def _learn(self, delay_s: float, payload_bytes: float) -> None:
        if self.delay_s > 0:
            change = (delay_s / payload_bytes) / (self.delay_s / self.payload_bytes) - 1
            self.trend += (change - self.trend) / 2
            if abs(payload_bytes / self.payload_bytes - 1) > 0.2:
                slope = (delay_s - self.delay_s) / (payload_bytes - self.payload_bytes)
                if slope >= 0:
                    latest = max(0, delay_s - slope * payload_bytes)
                    self.latencies_s = [latest, *self.latencies_s[:7]]
        self.delay_s, self.payload_bytes = delay_s, payload_bytes

    def _next_level(self, in_force: float, budget_s: float, latency_s: float) -> float:
        delay_s, level = self.delay_s, self.level
        if self.law == "deadline":
            if abs(delay_s - budget_s) <= self.margin * (budget_s - latency_s):
                return in_force
            return in_force * min((budget_s - latency_s) / (delay_s - latency_s), 2)
        if self.law == "gradient":
            if delay_s > 1.5 * budget_s:
                return level * (1 - self.decrease * (1 - 1.5 * budget_s / delay_s))
            if delay_s < budget_s / 2 or self.trend <= 1e-9:
                return level + self.increase
            return level * (1 - self.decrease * min(self.trend, 1))
        if delay_s <= budget_s * (1 + self.margin):
            return level + self.increase
        if self.law == "aimd":
            return level * self.decrease
        return level * (1 - self.decrease * (delay_s - budget_s) / delay_s)

    def _move_to(self, level: float, setup: Setup, decision: Decision) -> None:
        self.level: float = min(max(level, self.min_keep), self.max_keep)
        whole_bits = max(math.floor(32 * self.level + 1e-9) / 32, self.min_keep)
        decision.level = whole_bits if setup.level_is_bits else self.level
