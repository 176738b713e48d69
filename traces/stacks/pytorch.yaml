# Eager PyTorch under DDP or FSDP, with fused kernels for norms, rotary positions and the loss.
# It states every key, and is the base of any stack that names no other.
#
#   foundry   mosaicml/llm-foundry at aecadc9: modeling_mpt.py, and the benchmarks' submit_benchmarks.py
#   PyTorch   version 2.13
version: 1
name: pytorch
source: PyTorch's defaults, and llm-foundry at aecadc9
framework: none

master_bytes: 4              # PyTorch: FSDP's mixed precision keeps float32 shards
gradient_bytes: 4
reduce_bytes: 2              # PyTorch: FSDP reduces in the type that it computes in
optimizer_bytes: 8           # Adam's two float32 moments
optimizer_scratch_bytes: 0   # a fused Adam, or one that goes tensor by tensor as foundry's does
fp8_weight_bytes: 0
fp8_parameters: false
workspace: 64MiB             # assumed: cuBLAS takes 32 MiB for each of two threads
runtime_memory: 2GiB         # assumed
reserved_share: 5%           # see megatron.yaml
fragmentation: 1.25          # fitted by tools/dev/model/fit_fragmentation.py
dummy_gradients: false
bf16_gradient_copies: false
fp16_gradients: false
autocast: true
float32_adapters: false
wide_embedding_moments: false
dense_masks: false
dropout: false
vocab_multiple: 1

loss: fused                  # foundry: flash-attn's cross-entropy
parallel_loss: false         # PyTorch: only inside loss_parallel()
fused_projections: true      # foundry: Wqkv
fused_norm: true
fused_rotary: true
fused_activation: false
fused_softmax: false
fused_accumulation: false
grouped_experts: true
fused_unpermute: true
recompute_stops_early: true  # PyTorch: checkpoints without reentry
regather: false
fp8_gather: false

fsdp: true                   # PyTorch: pipelining/stage.py, and fsdp/_fully_shard
fsdp_root: true
gathers_modules: false
scatter_gradients: true
ring_attention: true

overlap_gradients: true
overlap_unsharded: true
overlap_gathers: true
overlap_update_gathers: true
overlap_offload: true        # as torchtune does it, on a stream of its own
overlap_sends: false
tp_overlap: false
scatter_sends: false

routing_spread: 50%          # assumed; `calibrate` fits it to your runs

layer_forward: 1             # `probe` measures these
layer_backward: 1
layer_activations: 1
embedding_forward: 1
embedding_backward: 1
head_forward: 1
head_backward: 1
head_activations: 1
update_factor: 1

socket_rate: 1               # no fitted run used TCP
error: 14%                   # docs/accuracy.md: runs of a series that was left out of the fit
known_generations: ampere|hopper
far_error: 0%                # `calibrate` sets it, with the least_ and most_ keys

# Fitted to published runs by tools/dev/model/fit_stacks.py.
product_rate: 0.8434
attention_rate: 0.7642
memory_rate: 1.719
newer_product_rate: 0.9474
newer_attention_rate: 0.4763
blackwell_rate: 0.8144
blackwell_attention_rate: 0.8441
expert_rate: 0.6297
fp8_gain: 1.051
expert_fp8_gain: 0.7766
dequantize_rate: 1.016
module_overhead: 373.2us
launch_time: 35.65us
expert_launch_time: 7.569us
routing_overhead: 1255us
micro_batch_overhead: 286.7us
step_overhead: 3.621e+04us
collective_rate: 1.065
collective_overhead: 71.3us
send_overhead: 103.9us
rank_spread: 0.01728
