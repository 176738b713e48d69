"""One worker of a job that goes on when others die, and that any new one can join."""

import argparse
import os
import time
from pathlib import Path

import gradtwin
import torch
import torch.distributed as dist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("host", help="of the store")
parser.add_argument("port", type=int)
parser.add_argument("--steps", type=int, default=400)
parser.add_argument("--die-at", type=int, help="the step at which its first process is killed")
arguments = parser.parse_args()
is_first_process = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") == "0"

store = dist.TCPStore(arguments.host, arguments.port)
model = torch.nn.Linear(64, 64)
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
scenario = Path(__file__).with_name("job.yaml")
job = gradtwin.attach(model, scenario, optimizer=optimizer, store=store, output="results")
if Path("saved").exists():
    job.load("saved")

try:
    with job:
        while job.steps < arguments.steps:
            if job.steps == arguments.die_at and is_first_process:
                os.kill(os.getpid(), 9)
            samples = torch.Generator().manual_seed(job.shard << 24 | job.position)
            inputs = torch.randn(job.batch, 64, generator=samples)
            time.sleep(0.05)  # stands in for a large model
            optimizer.zero_grad()
            loss = (model(inputs) - inputs).square().mean()
            loss.backward()
            optimizer.step()
            if job.leads and job.steps % 50 == 0:
                print(f"step {job.steps}: {job.members} workers, loss {loss:.4f}", flush=True)
except gradtwin.Stopped:
    job.save("saved")
    raise
