cluster:
  nodes: [{count: 4, gpus: 4, gpu: l40s, pcie: p2p, nic: 100Gbps, nvlink_domain: 8, price: 3}]
workload:
  architecture: {family: mixtral, layers: 8, hidden: 256, ffn: 512, heads: 8, vocab: 999, experts: 4, experts_per_token: 2}
  sequence: 512
  global_batch: 16
  recompute: full
  stack: megatron
  lora: {rank: 4}
  length_factors: [1, 2.5]
parallel: {tp: 2, cp: 2, pp: 2, ep: 2, zero: 1, shard: 2, vpp: 2, layers: [1, 3, 2, 2], sequence_parallel: true}
job: {tokens: 1B, node_mtbf: 100d, restart: 10min, checkpoint_speed: 1GB/s, repair: 1d}
measured: {step_time: 1s, peak_memory: 1GB}
plan:
  deadline: 3d
  offers: [{machine: dgx-h100, price: 20, min_count: 1, max_count: 4, interrupted_every: 3d}]
