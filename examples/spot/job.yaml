# Three workers, which go on for as long as two are left.
cluster:
  nodes: [{count: 3, nic: 10Gbps}]
workload: {gradient: 16640B, step_time: 50ms, batch: 32}
compressor: {kind: topk, keep: 10%}
membership: {min_workers: 2}
