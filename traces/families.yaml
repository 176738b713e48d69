# The families of transformers that are modelled, by Hugging Face's model type.
#
#   also     other model types whose text model is this one
#   traits   keys of workload.architecture in which the family differs from Llama.
#   quirks   what its config means beyond its keys' values; shared/model/config_quirks.c has each.
#   config   the keys that its class reads in transformers 5.27, and the default of each. `unset`
#            is Python's None. tools/dev/model/references.py records what transformers builds from
#            these defaults, and the tests compare.
version: 1
families:
  - type: llama
    also: llava
    traits: {}
    config: &llama
      {vocab_size: 32000, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: unset, head_dim: unset,
       max_position_embeddings: 2048, tie_word_embeddings: false, attention_bias: false,
       mlp_bias: false, attention_dropout: 0}
  - type: granite
    traits: {}
    config: *llama
  - type: smollm3
    traits: {}
    config:
      {vocab_size: 128256, hidden_size: 2048, intermediate_size: 11008, num_hidden_layers: 36,
       num_attention_heads: 16, num_key_value_heads: 4, head_dim: unset,
       max_position_embeddings: 32768, tie_word_embeddings: true, attention_bias: false,
       mlp_bias: false, attention_dropout: 0}
  - type: llama4_text
    also: llama4
    quirks: llama4
    traits: {chunked: true, full_attention_every: 4, qk_norm: no-weight}
    config:
      {vocab_size: 202048, hidden_size: 5120, intermediate_size: 8192, intermediate_size_mlp: 16384,
       num_hidden_layers: 48, num_attention_heads: 40, num_key_value_heads: 8, head_dim: 128,
       max_position_embeddings: 131072, tie_word_embeddings: false, attention_bias: false,
       num_local_experts: 16, num_experts_per_tok: 1, interleave_moe_layer_step: 1,
       use_qk_norm: true, attention_chunk_size: 8192, no_rope_layer_interval: 4,
       attention_dropout: 0}

  - type: mistral
    also: ministral|mistral3
    traits: {full_attention_every: never}
    config:
      {vocab_size: 32000, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: 8, head_dim: unset,
       max_position_embeddings: 131072, tie_word_embeddings: false, sliding_window: 4096,
       attention_dropout: 0}
  - type: ministral3
    traits: {full_attention_every: never}
    config:
      {vocab_size: 131072, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 34,
       num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128,
       max_position_embeddings: 262144, tie_word_embeddings: false, sliding_window: unset,
       attention_dropout: 0}
  - type: mixtral
    traits: {full_attention_every: never}
    config:
      {vocab_size: 32000, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: 8, head_dim: unset,
       max_position_embeddings: 131072, tie_word_embeddings: false, sliding_window: unset,
       num_local_experts: 8, num_experts_per_tok: 2, attention_dropout: 0}

  - type: qwen2
    also: qwen2_vl|qwen2_vl_text|qwen2_5_vl|qwen2_5_vl_text
    traits: {qkv_bias: true, full_attention_every: never}
    config:
      {vocab_size: 151936, hidden_size: 4096, intermediate_size: 22016, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: 32, head_dim: unset,
       max_position_embeddings: 32768, tie_word_embeddings: false, use_sliding_window: false,
       sliding_window: 4096, max_window_layers: 28, attention_dropout: 0}
  - type: qwen2_moe
    traits: {qkv_bias: true, shared_gate: true}
    config:
      {vocab_size: 151936, hidden_size: 2048, intermediate_size: 5632, num_hidden_layers: 24,
       num_attention_heads: 16, num_key_value_heads: 16, head_dim: unset,
       max_position_embeddings: 32768, tie_word_embeddings: false, qkv_bias: true,
       use_sliding_window: false, sliding_window: 4096, num_experts: 60, num_experts_per_tok: 4,
       moe_intermediate_size: 1408, shared_expert_intermediate_size: 5632, decoder_sparse_step: 1,
       attention_dropout: 0}
  - type: qwen3
    also: qwen3_vl|qwen3_vl_text
    traits: {qk_norm: head, full_attention_every: never}
    config:
      {vocab_size: 151936, hidden_size: 4096, intermediate_size: 22016, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: 32, head_dim: 128,
       max_position_embeddings: 32768, tie_word_embeddings: false, attention_bias: false,
       use_sliding_window: false, sliding_window: 4096, max_window_layers: 28, attention_dropout: 0}
  - type: qwen3_moe
    also: qwen3_vl_moe|qwen3_vl_moe_text
    traits: {qk_norm: head, full_attention_every: never}
    config:
      {vocab_size: 151936, hidden_size: 2048, intermediate_size: 6144, num_hidden_layers: 24,
       num_attention_heads: 32, num_key_value_heads: 4, head_dim: unset,
       max_position_embeddings: 32768, tie_word_embeddings: false, attention_bias: false,
       use_sliding_window: false, sliding_window: 4096, num_experts: 128, num_experts_per_tok: 8,
       moe_intermediate_size: 768, decoder_sparse_step: 1, attention_dropout: 0}
  - type: qwen3_next
    traits: &qwen3_next
      {norm: rms-float32, qk_norm: head, attention_gate: true, shared_gate: true, recurrence: deltanet}
    config:
      {vocab_size: 151936, hidden_size: 2048, intermediate_size: 5632, num_hidden_layers: 48,
       num_attention_heads: 16, num_key_value_heads: 2, head_dim: 256,
       max_position_embeddings: 32768, tie_word_embeddings: false, attention_bias: false,
       num_experts: 512, num_experts_per_tok: 10, moe_intermediate_size: 512,
       shared_expert_intermediate_size: 512, decoder_sparse_step: 1, linear_conv_kernel_dim: 4,
       linear_key_head_dim: 128, linear_value_head_dim: 128, linear_num_key_heads: 16,
       linear_num_value_heads: 32, full_attention_interval: 4, attention_dropout: 0}
  - type: qwen3_5_text
    also: qwen3_5
    traits: *qwen3_next
    config:
      {vocab_size: 248320, hidden_size: 4096, intermediate_size: 12288, num_hidden_layers: 32,
       num_attention_heads: 16, num_key_value_heads: 4, head_dim: 256, attention_bias: false,
       max_position_embeddings: 32768, tie_word_embeddings: false, linear_conv_kernel_dim: 4,
       linear_key_head_dim: 128, linear_value_head_dim: 128, linear_num_key_heads: 16,
       linear_num_value_heads: 32, full_attention_interval: 4, attention_dropout: 0}
  - type: qwen3_5_moe_text
    also: qwen3_5_moe
    traits: *qwen3_next
    config:
      {vocab_size: 248320, hidden_size: 2048, num_hidden_layers: 40, num_attention_heads: 16,
       num_key_value_heads: 2, head_dim: 256, max_position_embeddings: 32768,
       tie_word_embeddings: false, attention_bias: false, num_experts: 256, num_experts_per_tok: 8,
       moe_intermediate_size: 512, shared_expert_intermediate_size: 512, linear_conv_kernel_dim: 4,
       linear_key_head_dim: 128, linear_value_head_dim: 128, linear_num_key_heads: 16,
       linear_num_value_heads: 32, full_attention_interval: 4, attention_dropout: 0}

  - type: gemma
    traits: {norm: rms-float32}
    config:
      {vocab_size: 256000, hidden_size: 3072, intermediate_size: 24576, num_hidden_layers: 28,
       num_attention_heads: 16, num_key_value_heads: 16, head_dim: 256,
       max_position_embeddings: 8192, tie_word_embeddings: true, attention_bias: false,
       use_bidirectional_attention: unset, attention_dropout: 0}
  - type: gemma2
    traits: {norm: rms-float32, norms: both, logit_cap: true}
    config:
      {vocab_size: 256000, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26,
       num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256, max_position_embeddings: 8192,
       tie_word_embeddings: true, attention_bias: false, sliding_window: 4096,
       final_logit_softcapping: 30, use_bidirectional_attention: unset, attention_dropout: 0}
  - type: gemma3_text
    also: gemma3
    traits: {norm: rms-float32, norms: both, qk_norm: head, full_attention_every: 6}
    config:
      {vocab_size: 262208, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26,
       num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256,
       max_position_embeddings: 131072, tie_word_embeddings: true, attention_bias: false,
       sliding_window: 4096, sliding_window_pattern: 6, final_logit_softcapping: unset,
       use_bidirectional_attention: false, attention_dropout: 0}
  - type: gemma4_text
    also: gemma4
    quirks: gemma4
    traits: {norm: rms-float32, norms: both, qk_norm: head, value_norm: true, mixers: WWWWWA}
    config:
      {vocab_size: 262144, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 30,
       num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256, global_head_dim: 512,
       num_global_key_value_heads: unset, attention_k_eq_v: false, num_kv_shared_layers: 0,
       max_position_embeddings: 131072, tie_word_embeddings: true, attention_bias: false,
       sliding_window: 512, final_logit_softcapping: unset, vocab_size_per_layer_input: 262144,
       hidden_size_per_layer_input: 256, use_double_wide_mlp: false, enable_moe_block: false,
       num_experts: unset, top_k_experts: unset, moe_intermediate_size: unset, attention_dropout: 0}

  - type: phi
    traits: {gated_mlp: false, norm: layer, parallel_block: true, norms: shared,
             qkv_bias: true, output_bias: true, mlp_bias: true, head_bias: true}
    config:
      {vocab_size: 51200, hidden_size: 2048, intermediate_size: 8192, num_hidden_layers: 24,
       num_attention_heads: 32, num_key_value_heads: unset, head_dim: unset,
       max_position_embeddings: 2048, tie_word_embeddings: false, qk_layernorm: false,
       resid_pdrop: 0, attention_dropout: 0}
  - type: phi3
    traits: {fused_qkv: true, full_attention_every: never}
    config:
      {vocab_size: 32064, hidden_size: 3072, intermediate_size: 8192, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: unset, head_dim: unset,
       max_position_embeddings: 4096, tie_word_embeddings: false, sliding_window: unset,
       resid_pdrop: 0, attention_dropout: 0}

  - type: olmo
    traits: {norm: layer-no-weight}
    config: &olmo
      {vocab_size: 50304, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: unset, head_dim: unset,
       max_position_embeddings: 2048, tie_word_embeddings: false, attention_bias: false,
       attention_dropout: 0}
  - type: olmo2
    traits: {norm: rms-float32, norms: after, qk_norm: all-heads}
    config: *olmo
  - type: olmo3
    traits: {norm: rms-float32, norms: after, qk_norm: all-heads, full_attention_every: 4}
    config:
      {vocab_size: 50304, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: unset, head_dim: unset,
       max_position_embeddings: 2048, tie_word_embeddings: false, attention_bias: false,
       sliding_window: 4096, attention_dropout: 0}
  - type: olmoe
    traits: {qk_norm: all-heads}
    config:
      {vocab_size: 50304, hidden_size: 2048, intermediate_size: 2048, num_hidden_layers: 16,
       num_attention_heads: 16, num_key_value_heads: unset, max_position_embeddings: 4096,
       tie_word_embeddings: false, attention_bias: false, num_experts: 64, num_experts_per_tok: 8,
       attention_dropout: 0}

  - type: cohere
    traits: {norm: layer-no-bias, parallel_block: true, norms: shared}
    config:
      {vocab_size: 256000, hidden_size: 8192, intermediate_size: 22528, num_hidden_layers: 40,
       num_attention_heads: 64, num_key_value_heads: unset, head_dim: unset,
       max_position_embeddings: 8192, tie_word_embeddings: true, attention_bias: false,
       use_qk_norm: false, attention_dropout: 0}
  - type: cohere2
    traits: {norm: layer-no-bias, parallel_block: true, norms: shared, full_attention_every: 4}
    config:
      {vocab_size: 256000, hidden_size: 8192, intermediate_size: 22528, num_hidden_layers: 40,
       num_attention_heads: 64, num_key_value_heads: unset, head_dim: unset,
       max_position_embeddings: 8192,
       tie_word_embeddings: true, attention_bias: false, sliding_window: 4096,
       sliding_window_pattern: 4, attention_dropout: 0}

  - type: deepseek_v2
    quirks: latent|counted-shared-experts
    traits: {mla: true}
    config:
      {vocab_size: 102400, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32,
       num_attention_heads: 32, max_position_embeddings: 2048, tie_word_embeddings: false,
       attention_bias: false, n_routed_experts: 64, n_shared_experts: 2, num_experts_per_tok: unset,
       moe_intermediate_size: 1407, first_k_dense_replace: 0, q_lora_rank: 1536, kv_lora_rank: 512,
       qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128, attention_dropout: 0}
  - type: deepseek_v3
    also: kimi_k2|kimi_k25
    quirks: latent|counted-shared-experts
    traits: {router_bias: true, mla: true, expert_groups: 8, groups_per_token: 4}
    config:
      {n_group: 8, topk_group: 4, vocab_size: 129280, hidden_size: 7168, intermediate_size: 18432, num_hidden_layers: 61,
       num_attention_heads: 128, max_position_embeddings: 4096, tie_word_embeddings: false,
       attention_bias: false, n_routed_experts: 256, n_shared_experts: 1, num_experts_per_tok: 8,
       moe_intermediate_size: 2048, first_k_dense_replace: 3, q_lora_rank: 1536, kv_lora_rank: 512,
       qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128, attention_dropout: 0}
  - type: deepseek_v32
    quirks: latent|counted-shared-experts
    traits: {router_bias: true, mla: true, expert_groups: 8, groups_per_token: 4, index_keys: 2048}
    config:
      {vocab_size: 129280, hidden_size: 7168, intermediate_size: 18432, num_hidden_layers: 61,
       num_attention_heads: 128, max_position_embeddings: 163840, tie_word_embeddings: false,
       attention_bias: false, n_routed_experts: 256, n_shared_experts: 1, num_experts_per_tok: 8,
       n_group: 8, topk_group: 4, moe_intermediate_size: 2048, first_k_dense_replace: 3,
       q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128, qk_rope_head_dim: 64,
       v_head_dim: 128, index_topk: 2048, index_head_dim: 128, index_n_heads: 64,
       attention_dropout: 0}
  - type: glm4_moe
    quirks: glm|counted-shared-experts
    traits: {router_bias: true}
    config:
      {vocab_size: 151552, hidden_size: 4096, intermediate_size: 10944, num_hidden_layers: 46,
       num_attention_heads: 96, num_key_value_heads: 8, head_dim: unset, use_qk_norm: false,
       max_position_embeddings: 131072, tie_word_embeddings: false, attention_bias: false,
       n_routed_experts: 128, n_shared_experts: 1, num_experts_per_tok: 8, n_group: 1, topk_group: 1,
       moe_intermediate_size: 1408, first_k_dense_replace: 1, attention_dropout: 0}
  - type: glm4_moe_lite
    quirks: latent|counted-shared-experts
    traits: {router_bias: true, mla: true, dense_layers: 1}
    config:
      {vocab_size: 154880, hidden_size: 2048, intermediate_size: 10240, num_hidden_layers: 47,
       num_attention_heads: 20, max_position_embeddings: 202752, tie_word_embeddings: false,
       attention_bias: false, n_routed_experts: 64, n_shared_experts: 1, num_experts_per_tok: 4,
       n_group: 1, topk_group: 1, moe_intermediate_size: 1536, q_lora_rank: 768, kv_lora_rank: 512,
       qk_nope_head_dim: 192, qk_rope_head_dim: 64, v_head_dim: 256, attention_dropout: 0}
  - type: glm_moe_dsa
    quirks: latent|counted-shared-experts
    traits: {router_bias: true, mla: true, index_keys: 2048}
    config:
      {vocab_size: 154880, hidden_size: 6144, intermediate_size: 12288, num_hidden_layers: 78,
       num_attention_heads: 64, max_position_embeddings: 202752, tie_word_embeddings: false,
       attention_bias: false, n_routed_experts: 256, n_shared_experts: 1, num_experts_per_tok: 8,
       n_group: 1, topk_group: 1, moe_intermediate_size: 2048, first_k_dense_replace: 3,
       q_lora_rank: 2048, kv_lora_rank: 512, qk_nope_head_dim: 192, qk_rope_head_dim: 64,
       v_head_dim: 256, index_topk: 2048, index_head_dim: 128, index_n_heads: 32,
       attention_dropout: 0}
  - type: minimax_m2
    traits: {router_bias: true, qk_norm: all-heads}
    config:
      {vocab_size: 200064, hidden_size: 3072, intermediate_size: 1536, num_hidden_layers: 62,
       num_attention_heads: 48, num_key_value_heads: 8, head_dim: 128,
       max_position_embeddings: 196608, tie_word_embeddings: false, num_local_experts: 256,
       num_experts_per_tok: 8, attention_dropout: 0}
  - type: nemotron_h
    quirks: nemotron
    traits: {router_bias: true, norm: rms-float32, gated_mlp: false, squared_relu: true, rotary: false,
             recurrence: mamba2, mixers: R-A-, mlps: -E-D}
    config:
      {vocab_size: 131072, hidden_size: 4096, intermediate_size: 21504, num_attention_heads: 32,
       num_key_value_heads: 8, head_dim: 128, max_position_embeddings: 4096,
       tie_word_embeddings: false, mlp_bias: false, ssm_state_size: 128, mamba_num_heads: 128,
       mamba_head_dim: 64, n_groups: 8, conv_kernel: 4, chunk_size: 128, n_routed_experts: 8,
       num_experts_per_tok: 2, n_group: 1, topk_group: 1, moe_intermediate_size: 7688,
       moe_shared_expert_intermediate_size: 7688, moe_latent_size: unset, attention_dropout: 0}
  - type: granitemoehybrid
    quirks: granite
    traits: {rotary: false, recurrence: mamba2, mixers: R}
    config:
      {vocab_size: 32000, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32,
       num_attention_heads: 32, num_key_value_heads: unset, max_position_embeddings: 2048,
       tie_word_embeddings: false, attention_bias: false, position_embedding_type: unset,
       num_local_experts: 8, num_experts_per_tok: 2, shared_intermediate_size: 1024,
       mamba_n_heads: 128, mamba_n_groups: 1, mamba_d_state: 256, mamba_d_conv: 4, mamba_expand: 2,
       mamba_chunk_size: 256, attention_dropout: 0}
  - type: gpt_oss
    traits: {norm: rms-float32, sinks: true, qkv_bias: true, output_bias: true, mlp_bias: true}
    config:
      {vocab_size: 201088, hidden_size: 2880, intermediate_size: 2880, num_hidden_layers: 36,
       num_attention_heads: 64, num_key_value_heads: 8, head_dim: 64,
       max_position_embeddings: 131072, tie_word_embeddings: false, attention_bias: true,
       sliding_window: 128, num_local_experts: 128, num_experts_per_tok: 4, attention_dropout: 0}

  - type: gpt2
    traits: &gpt2 {gated_mlp: false, rotary: false, norm: layer, fused_qkv: true, qkv_bias: true,
                   output_bias: true, mlp_bias: true}
    config:
      {vocab_size: 50257, n_embd: 768, n_inner: unset, n_layer: 12, n_head: 12, n_positions: 1024,
       tie_word_embeddings: true, resid_pdrop: 0.1, attn_pdrop: 0.1}
  - type: gpt_bigcode
    traits: *gpt2
    config:
      {vocab_size: 50257, n_embd: 768, n_inner: unset, n_layer: 12, n_head: 12, n_positions: 1024,
       tie_word_embeddings: true, multi_query: true, resid_pdrop: 0.1, attn_pdrop: 0.1}
  - type: gpt_neox
    traits: {gated_mlp: false, norm: layer, fused_qkv: true, parallel_block: true, qkv_bias: true,
             output_bias: true, mlp_bias: true}
    config:
      {vocab_size: 50432, hidden_size: 6144, intermediate_size: 24576, num_hidden_layers: 44,
       num_attention_heads: 64, max_position_embeddings: 2048, tie_word_embeddings: false,
       use_parallel_residual: true, attention_bias: true, hidden_dropout: 0, attention_dropout: 0}
  - type: falcon
    quirks: falcon
    traits: {gated_mlp: false, norm: layer, fused_qkv: true, parallel_block: true}
    config:
      {vocab_size: 65024, hidden_size: 4544, ffn_hidden_size: unset, num_hidden_layers: 32,
       num_attention_heads: 71, num_kv_heads: unset, max_position_embeddings: 2048,
       tie_word_embeddings: true, new_decoder_architecture: false, multi_query: true,
       parallel_attn: true, num_ln_in_parallel_attn: unset, bias: false, alibi: false,
       hidden_dropout: 0, attention_dropout: 0}
  - type: starcoder2
    traits: {gated_mlp: false, norm: layer, full_attention_every: never, qkv_bias: true,
             output_bias: true, mlp_bias: true}
    config:
      {vocab_size: 49152, hidden_size: 3072, intermediate_size: 12288, num_hidden_layers: 30,
       num_attention_heads: 24, num_key_value_heads: 2, head_dim: unset,
       max_position_embeddings: 4096, tie_word_embeddings: true, sliding_window: unset,
       use_bias: true, residual_dropout: 0, attention_dropout: 0}
  - type: opt
    quirks: opt
    traits: {gated_mlp: false, rotary: false, norm: layer, qkv_bias: true, output_bias: true,
             mlp_bias: true}
    config:
      {vocab_size: 50272, hidden_size: 768, ffn_dim: 3072, num_hidden_layers: 12,
       num_attention_heads: 12, max_position_embeddings: 2048, tie_word_embeddings: true,
       word_embed_proj_dim: unset, do_layer_norm_before: true, _remove_final_layer_norm: false,
       layer_norm_elementwise_affine: true, enable_bias: true, dropout: 0.1, attention_dropout: 0}
  - type: bloom
    traits: {gated_mlp: false, rotary: false, norm: layer, fused_qkv: true, embedding_norm: true,
             qkv_bias: true, output_bias: true, mlp_bias: true}
    config:
      {vocab_size: 250880, hidden_size: 64, n_layer: 2, n_head: 8, tie_word_embeddings: true,
       hidden_dropout: 0, attention_dropout: 0}

  # Encoders, with the head that predicts masked words.
  - type: bert
    also: xlm-roberta
    quirks: encoder
    traits: &bert {gated_mlp: false, rotary: false, bidirectional: true, norm: layer,
                   norms: after-sum, embedding_norm: true, head_transform: true, qkv_bias: true,
                   output_bias: true, mlp_bias: true, head_bias: true}
    config:
      {vocab_size: 30522, hidden_size: 768, intermediate_size: 3072, num_hidden_layers: 12,
       num_attention_heads: 12, max_position_embeddings: 512, type_vocab_size: 2,
       tie_word_embeddings: true, hidden_dropout_prob: 0.1, attention_probs_dropout_prob: 0.1}
  - type: roberta
    quirks: encoder
    traits: *bert
    config:
      {vocab_size: 50265, hidden_size: 768, intermediate_size: 3072, num_hidden_layers: 12,
       num_attention_heads: 12, max_position_embeddings: 512, type_vocab_size: 2,
       tie_word_embeddings: true, hidden_dropout_prob: 0.1, attention_probs_dropout_prob: 0.1}
  - type: distilbert
    quirks: encoder
    traits: *bert
    config:
      {vocab_size: 30522, dim: 768, hidden_dim: 3072, n_layers: 6, n_heads: 12,
       max_position_embeddings: 512, tie_word_embeddings: true, dropout: 0.1, attention_dropout: 0.1}
