"""Holds a job's store at the given port, on a host that will not be taken away."""

import signal
import sys

import torch.distributed as dist

store = dist.TCPStore("localhost", int(sys.argv[1]), is_master=True, wait_for_workers=False)
signal.pause()
