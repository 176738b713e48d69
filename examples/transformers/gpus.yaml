# The model's architecture on two small GPUs, for `plan`. The Trainer replicates the model, so the
# layout is fixed, and what is left to choose is the micro-batch.
version: 1

cluster:
  use: all   # the job runs on both hosts, so `plan` may leave none out
  nodes:
    - {count: 2, gpu: t4, nic: 200Mbps}
  network: {transport: tcp}

workload:
  model: config.json
  stack: transformers
  precision: fp16
  recompute: none
  sequence: 64
  global_batch: 8

parallel: {tp: 1, pp: 1, cp: 1, zero: 0}
