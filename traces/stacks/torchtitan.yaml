# Compiled FSDP2, from pytorch/torchtitan at d2a4904 and b5bcd76.
version: 1
base: pytorch
name: torchtitan
source: pytorch/torchtitan at d2a4904 and b5bcd76

reduce_bytes: 4              # training.mixed_precision_reduce
fragmentation: 0             # run_train.sh expands segments
loss: fused                  # components/loss.py compiles it. At d2a4904 it was `eager`.
fused_projections: false
fused_activation: true       # each layer is compiled
fused_softmax: true
parallel_loss: true          # unless parallelism.disable_loss_parallel

# Fitted to published runs by tools/dev/model/fit_stacks.py.
product_rate: 0.9028
attention_rate: 1.036
memory_rate: 1.519
newer_product_rate: 0.9217
newer_attention_rate: 0.3994
blackwell_rate: 0.8052
expert_rate: 0.8212
fp8_gain: 1.394
launch_time: 16.37us
micro_batch_overhead: 499us
step_overhead: 1.658e+04us
collective_rate: 0.8232
collective_overhead: 36.58us
send_overhead: 126.1us
rank_spread: 0.01643
