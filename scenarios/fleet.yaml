# 64 H100s and 128 A100s on one network. `plan` says which nodes take which layers.
version: 1

cluster:
  nodes:
    - {name: h100, machine: dgx-h100, count: 8, price: 20}
    - {name: a100, machine: dgx-a100, count: 16, price: 11}

workload: {model: llama3-70b, sequence: 8192, global_batch: 1536, stack: megatron}
job: {tokens: 100B}
