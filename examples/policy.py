"""The built-in `dc2`, written in Python from the manual: compression that follows the delay."""

import math
from statistics import median_low
from typing import Literal

import gradtwin
from gradtwin import Decision, Observation, Setup


def divide(top: float, bottom: float) -> float:
    """IEEE division. Python's min and max pass over its NaN unless that comes first."""
    return top / bottom if bottom else top * math.inf


def fastest_compute(setup: Setup, seen: Observation) -> float:
    members = [rank for rank in seen.ranks if rank.member]
    return float(min(rank.compute_s * setup.batch / rank.batch for rank in members))


class PythonDc2(gradtwin.Policy):
    """Sets the compression level from the communication delay."""

    law: Literal["deadline", "aimd", "proportional", "gradient"] = "deadline"
    min_keep = 0.001
    max_keep = 0.25
    budget = 0.0
    slack = 0.1
    margin = 0.1
    max_loss = 0.015
    increase = 0.01
    decrease = 0.5

    def check(self, setup: Setup) -> None:
        if not setup.level:
            raise ValueError("it needs a compressor with a level, such as topk, fft or qsgd")
        if self.min_keep > self.max_keep:
            raise ValueError("min_keep is above max_keep")

    def start(self, setup: Setup, decision: Decision) -> None:
        self.level: float = self.bounded(setup.level)
        decision.level = self.first_level = self.rounded_level(setup)
        self.full_traffic = self.last_delay = self.last_payload = self.trend = 0.0
        self.latencies: list[float] = []
        self.saved = self.last_done = self.last_time = 0.0
        self.least_latency = self.least_overhead = math.inf
        self.hidden_share = self.codec_base = self.codec_slope = 0.0
        self.quiet_steps = 0

    def decide(self, setup: Setup, seen: Observation, decision: Decision) -> str | None:
        if not decision.compress or seen.payload_bytes == setup.dense_bytes:
            return None
        delay = self.full_group_delay(seen)
        self.learn(delay, seen.payload_bytes)
        latency, budget = 0.0, self.budget
        if self.law == "deadline":
            latency = median_low([each for each in self.latencies if each < delay] or [0.0])
        if not budget:
            budget = max(latency, seen.hideable_s) + self.slack * fastest_compute(setup, seen)
        budget = max(budget, 1.25 * latency)
        wanted = self.follow_law(decision.level, delay, latency, budget)
        if self.law == "deadline" and not self.budget:
            self.keep_account(setup, seen, decision, wanted, latency)
        else:
            self.level = self.bounded(wanted)
        decision.level = self.rounded_level(setup)
        return f"a delay of {delay:.3g} s against a budget of {budget:.3g} s"

    def bounded(self, level: float) -> float:
        return min(self.max_keep, max(self.min_keep, level))

    def rounded_level(self, setup: Setup) -> float:
        if not setup.level_is_bits:
            return self.level
        return max(self.min_keep, math.floor(self.level * 32) / 32)

    def full_group_delay(self, seen: Observation) -> float:
        delay: float = seen.communication_s
        traffic = divide(seen.traffic_bytes, seen.payload_bytes)
        if all(rank.member for rank in seen.ranks):
            self.full_traffic = traffic
        elif self.full_traffic and traffic:
            delay *= self.full_traffic / traffic
        return delay

    def learn(self, delay: float, payload: float) -> None:
        """Updates the trend and the estimates of the latency."""
        if self.last_payload and self.last_delay:
            change = divide(delay, payload) / (self.last_delay / self.last_payload) - 1
            self.trend += (change - self.trend) / 2
            if abs(payload - self.last_payload) > 0.2 * self.last_payload:
                slope = (delay - self.last_delay) / (payload - self.last_payload)
                if slope >= 0:
                    self.latencies = [*self.latencies[-7:], max(0.0, delay - slope * payload)]
        self.last_delay, self.last_payload = delay, payload

    def follow_law(self, in_force: float, delay: float, latency: float, budget: float) -> float:
        if self.law == "deadline":
            if abs(delay - budget) <= self.margin * (budget - latency):
                return in_force
            return in_force * min(2.0, divide(budget - latency, delay - latency))
        if self.law == "gradient":
            if delay > 1.5 * budget:
                return self.level * (1 - self.decrease * (1 - 1.5 * budget / delay))
            if delay >= budget / 2 and self.trend > 1e-9:
                return self.level * (1 - self.decrease * min(self.trend, 1))
        elif delay > budget * (1 + self.margin):
            if self.law == "aimd":
                return self.level * self.decrease
            return self.level * (1 - self.decrease * (delay - budget) / delay)
        return self.level + self.increase

    def keep_account(
        self, setup: Setup, seen: Observation, decision: Decision, wanted: float, latency: float
    ) -> None:
        """Moves to the wanted level as far as the savings and `max_loss` pay for."""
        fastest = fastest_compute(setup, seen)
        slowest = max(rank.compute_s for rank in seen.ranks if rank.member)
        round_steps = max(1, setup.local_steps)
        done = (seen.step + 1) / round_steps
        left = setup.steps / round_steps - done
        left = done if left < 0 else left
        steps = max(1.0, done - self.last_done)
        delay = seen.communication_s

        unexplained = max(0.0, delay - divide(seen.traffic_bytes, setup.link_rate))
        self.least_latency = min(self.least_latency, unexplained)
        queued = unexplained - self.least_latency - min(4 * self.least_latency, fastest / 10)
        byte_time = divide(1, setup.link_rate) + max(0.0, queued) / max(16384, seen.traffic_bytes)
        agreeing = setup.agreement_s + setup.agreement_bytes * byte_time
        step_time = max(fastest, (seen.time_s - self.last_time - agreeing) / steps)
        most_quiet = math.floor(agreeing / (0.003 * step_time))
        if steps == 1 or not self.last_done:
            self.least_overhead = min(self.least_overhead, max(0.0, step_time - slowest))
        self.last_done, self.last_time = done, seen.time_s
        best_step = fastest + self.least_overhead
        length = max(done + left, 200)
        allowance = self.max_loss * length * best_step
        self.saved -= agreeing
        income = (
            0.8 * min(allowance / (2 * (done + left)), self.max_loss * best_step)
            - agreeing / (most_quiet + 1)
            + max(0.0, self.saved) / min(left + 1, 200)
        )

        level = decision.level
        excess = level - self.first_level
        transfer = divide(max(0.0, delay - latency), level)
        hideable = seen.hideable_s * slowest / fastest
        hidden = 1 - divide(step_time - slowest - seen.compression_s, delay)
        if steps == 1 and hidden > -0.5:
            self.hidden_share += (min(1.0, max(0.0, hidden)) - self.hidden_share) / 2
        if not excess or not self.codec_base:
            self.codec_base = seen.compression_s
        elif excess > 0:
            self.codec_slope = max(0.0, seen.compression_s - self.codec_base) / excess
        exposed = divide(max((1 - self.hidden_share) * delay, delay - hideable), level)
        overflow = max(0.0, delay - hideable) / excess if excess > 0 else 0.0
        price = self.codec_slope + min(transfer, exposed + overflow)

        if excess > 0:
            self.saved -= steps * excess * price
        elif self.latencies:
            spared = max(0.0, -excess * transfer - max(0.0, hideable - delay))
            self.saved += steps * best_step * spared / (step_time + spared)
        room = self.saved + allowance * (1 + done / length) / 4
        affordable = self.first_level
        if room > 0:
            bearable = divide(room / (2 * (most_quiet + 1)) + seen.hideable_s, 20 * transfer)
            rise = min(bearable, divide(max(0.0, income), price))
            near = excess / 1.3 <= rise <= max(1.3 * excess, excess + self.margin * level)
            affordable = level if excess >= 0 and near else self.first_level + rise

        self.level = self.bounded(min(wanted, affordable))
        quiet = 2 * self.quiet_steps + 1 if self.rounded_level(setup) == level else 0
        self.quiet_steps = most_quiet if room < agreeing else min(quiet, most_quiet)
        decision.quiet_steps = self.quiet_steps
