/* Reads and writes software stacks. The built-in ones are traces/stacks/. */
#include "model/stack.h"

#include "base/suggest.h"
#include "formats/builtin.h"
#include "formats/reader.h"

#include <string.h>
#include <unistd.h>

#define AT(field) offsetof(gt_software_stack, field)
#define FLAG(field, text)                                                                          \
    { #field, GT_OPTION_BOOL, AT(field), .help = (text) }
#define PER_PARAMETER(field, least, text)                                                          \
    { #field, GT_OPTION_NUMBER, AT(field), .min = (least), .max = 64, .help = (text) }
#define EXTENT(name, trait, text)                                                                  \
    {"least_" name, GT_OPTION_NUMBER, AT(least[trait]),                                            \
     .min = 0,      .max = 1e15,      .help = "The least " text " among those runs."},             \
    {                                                                                              \
        "most_" name, GT_OPTION_NUMBER, AT(most[trait]), .min = 0, .max = 1e15,                    \
                                                         .help = "The most; 0 for no bound."       \
    }

/* A calibrated stack's name is this, and then that of the stack that it started from. */
#define CALIBRATED "calibrated "

static bool is_calibrated(const char *name) {
    return strncmp(name, CALIBRATED, strlen(CALIBRATED)) == 0;
}

#define FACTOR(name, field, text)                                                                  \
    { name, GT_OPTION_NUMBER, AT(field), .min = 1e-6, .max = 1e9, .help = (text) }

const gt_option gt_stack_options[] = {
    {"name", GT_OPTION_TEXT, AT(name), .help = "A label for the stack."},
    {"source", GT_OPTION_TEXT, AT(source), .help = "Where its figures come from."},
    {"framework", GT_OPTION_CHOICE, AT(framework), .choices = "none|" GT_FRAMEWORKS,
     .help =
         "Whose rules `plan` keeps to. With `none`, the code is your own, and any layout runs."},

    PER_PARAMETER(master_bytes, 0, "Bytes a parameter of master weights, beside 16-bit ones."),
    PER_PARAMETER(gradient_bytes, 1, "Bytes a parameter of the gradient that the optimiser reads."),
    PER_PARAMETER(reduce_bytes, 1, "Bytes a parameter of a sharded 16-bit job's gradient as sent."),
    PER_PARAMETER(optimizer_bytes, 0, "Bytes a parameter of the optimiser's state."),
    PER_PARAMETER(optimizer_scratch_bytes, 0, "Bytes a parameter that only an update needs."),
    PER_PARAMETER(
        fp8_weight_bytes, 0,
        "Bytes a parameter of cached fp8 weights; with 0, each product converts its own."),
    FLAG(fp8_parameters, "A divided model keeps no 16-bit copy of a weight that is cached in fp8."),
    {"workspace", GT_OPTION_BYTES, AT(workspace_bytes), .min = 0, .max = 1e12,
     .help = "Tensors that libraries hold for their own use."},
    {"runtime_memory", GT_OPTION_BYTES, AT(runtime_bytes), .min = 0, .max = 1e12,
     .help = "GPU memory outside the allocator: the driver's, CUDA's and NCCL's."},
    {"reserved_share", GT_OPTION_SHARE, AT(reserved_share), .min = 0, .max = 1,
     .help = "What the allocator holds beyond the tensors, as a share of their peak."},
    {"fragmentation", GT_OPTION_NUMBER, AT(fragmentation), .min = 0, .max = 8,
     .help = "The allocator also loses this many times the most that one operation needs for a "
             "moment, since smaller tensors break up those blocks. 0 with expandable segments."},
    FLAG(dummy_gradients, "One placeholder gradient is kept for each shape of a layer's matrices."),
    FLAG(bf16_gradient_copies,
         "A divided model in bf16 adds each micro-batch's 16-bit gradients into "
         "its buffer, and copies that buffer to reduce it."),
    FLAG(fp16_gradients, "A job in fp16 keeps and reduces its gradients in 16 bits."),
    FLAG(autocast, "A model that is not sharded keeps float32 weights, and casts as it computes."),
    FLAG(float32_adapters,
         "Without ZeRO, LoRA's adapters are in float32, and each keeps a copy of its input."),
    FLAG(wide_embedding_moments, "Moments in 8 bits leave those of embeddings in 32."),
    FLAG(dense_masks, "A sliding window is a mask, under which every score is computed."),
    FLAG(dropout, "Every model trains with dropout, whatever its architecture says."),
    {"vocab_multiple", GT_OPTION_INTEGER, AT(vocab_multiple), .min = 1, .max = 65536,
     .help = "Each rank's part of the vocabulary is padded to a multiple of this."},

    {"loss", GT_OPTION_CHOICE, AT(loss), .choices = GT_LOSS_KINDS,
     .help = "How the cross-entropy is computed, and so what it keeps."},
    FLAG(parallel_loss, "Under tp, each rank keeps its part of the logits. Otherwise all gather "
                        "them, for an eager loss."),
    FLAG(fused_projections, "One product makes queries, keys and values; one makes gate and up."),
    FLAG(fused_norm, "RMSNorm is one kernel, and keeps no float32 copy."),
    FLAG(fused_rotary, "Rotary positions are one kernel."),
    FLAG(fused_activation, "A gate's activation is one kernel, and so is dropout with its sum."),
    FLAG(fused_softmax, "Plain attention scales, masks and normalises in one 16-bit kernel."),
    FLAG(fused_accumulation, "Products add weight gradients into a buffer that is always there."),
    FLAG(grouped_experts, "One launch serves all of a rank's experts."),
    FLAG(fused_unpermute, "Experts' results are weighted as they return to the tokens' order. "
                          "Otherwise both orders are kept."),
    FLAG(recompute_stops_early, "Recomputation ends with the last tensor that backward needs."),
    FLAG(regather, "Sequence parallelism gathers an input again in backward, and keeps its shard."),
    FLAG(fp8_gather, "Sequence parallelism gathers in fp8 where products are in fp8."),

    FLAG(fsdp, "It shards as PyTorch's FSDP does. ZeRO 2 gathers in every micro-batch, and a "
               "pipeline keeps whole weights and gradients, as ZeRO 1 does."),
    FLAG(fsdp_root, "ZeRO 3 keeps the embedding and the head gathered through a micro-batch, even "
                    "where they share no weight."),
    FLAG(gathers_modules, "ZeRO 3 gathers each module's weights from a hook of its own, and each "
                          "expert in a loop is a module."),
    FLAG(scatter_gradients, "ZeRO 1 and 2 reduce-scatter gradients. Otherwise they all-reduce."),
    FLAG(ring_attention, "Under cp, keys and values go round a ring beside attention. Otherwise "
                         "they are gathered before it, and kept."),

    FLAG(overlap_gradients, "Gradients are reduced beside the backward pass."),
    FLAG(overlap_unsharded, "That holds without ZeRO, and in a pipeline, too."),
    FLAG(overlap_gathers, "Sharded weights are gathered beside the forward pass."),
    FLAG(overlap_update_gathers, "That holds for ZeRO 1 and 2 too, which gather after an update."),
    FLAG(overlap_offload,
         "Copies to the host and from it run beside the passes. FSDP's of weights always do."),
    FLAG(overlap_sends, "Pipeline stages compute while they send and receive."),
    FLAG(tp_overlap, "Tensor-parallel collectives are cut up to run beside their products."),
    FLAG(scatter_sends,
         "Each tensor-parallel rank sends a part to the next stage, which gathers them."),

    {"probed_on", GT_OPTION_TEXT, AT(probed_on),
     .help = "The device on which `probe` measured the factors below."},
    FACTOR("layer_forward", layer.forward, "Multiplies the time of a layer's forward pass."),
    FACTOR("layer_backward", layer.backward, "The same for its backward pass."),
    FACTOR("layer_activations", layer_activations, "Multiplies what it keeps besides its input."),
    FACTOR("embedding_forward", embedding.forward, "Multiplies the embedding's forward time."),
    FACTOR("embedding_backward", embedding.backward, "The same for its backward pass."),
    FACTOR("head_forward", head.forward, "Multiplies the forward time of the head and the loss."),
    FACTOR("head_backward", head.backward, "The same for their backward pass."),
    FACTOR("head_activations", head_activations, "Multiplies all the memory that they need."),
    FACTOR("update_factor", update_factor, "Multiplies the time of the optimiser's update."),

    {"error", GT_OPTION_SHARE, AT(error), .min = 0, .max = 1,
     .help = "How far four runs in five are from the simulation, among runs like those that it was "
             "fitted to."},
    {"known_generations", GT_OPTION_TEXT, AT(known_generations),
     .help = "The generations of GPU that those runs were on, such as ampere|hopper."},
    {"far_error", GT_OPTION_SHARE, AT(far_error), .min = 0, .max = 1,
     .help = "Added to `error` in quadrature, for a job far outside the bounds below."},
    EXTENT("parameters", GT_TRAIT_PARAMETERS, "size of a model"),
    EXTENT("sequence", GT_TRAIT_SEQUENCE, "sequence length"),
    EXTENT("batch", GT_TRAIT_BATCH, "micro-batch"),
    EXTENT("bits", GT_TRAIT_BITS, "precision"),
    EXTENT("gpus", GT_TRAIT_GPUS, "number of GPUs"),
    EXTENT("tp", GT_TRAIT_TP, "tp"),
    EXTENT("pp", GT_TRAIT_PP, "pp"),
    EXTENT("cp", GT_TRAIT_CP, "cp"),
    EXTENT("ep", GT_TRAIT_EP, "ep"),
    EXTENT("shard", GT_TRAIT_SHARD, "number of ranks that share weights under ZeRO 3"),
    {0}};

#define RATE(field, text)                                                                          \
    { #field, GT_OPTION_NUMBER, AT(field), .min = 0.05, .max = 3, .help = (text) }

const gt_option gt_stack_constants[] = {
    RATE(product_rate, "Speed of products in a long run, over that in a kernel benchmark."),
    RATE(attention_rate, "The same for flash attention."),
    RATE(memory_rate, "The same for operators that memory bounds."),
    RATE(newer_product_rate, "Multiplies `product_rate` from Hopper on, where power limits runs."),
    RATE(newer_attention_rate, "Multiplies `attention_rate` there, which old kernels use poorly."),
    RATE(blackwell_rate, "Multiplies both again on Blackwell."),
    RATE(blackwell_attention_rate,
         "Multiplies attention's once more there, where few kernels use the new tensor cores."),
    RATE(expert_rate, "Multiplies the speed of all kernels on the tokens of small experts."),
    RATE(fp8_gain, "What fp8 gains over 16 bits in a run, over what it gains in a benchmark."),
    RATE(expert_fp8_gain, "Multiplies that for small experts, whose kernels scale finer blocks."),
    RATE(dequantize_rate,
         "Speed of widening a weight that is frozen in 4 or 8 bits, over bitsandbytes'."),
    {"module_overhead", GT_OPTION_TIME, AT(module_s), .min = 1e-9, .max = 1,
     .help = "The host's time for each module in each pass, with `gathers_modules`."},
    {"launch_time", GT_OPTION_TIME, AT(launch_s), .min = 1e-9, .max = 1e-2,
     .help = "The host's time to launch a kernel from Python."},
    {"expert_launch_time", GT_OPTION_TIME, AT(expert_launch_s), .min = 1e-9, .max = 1e-2,
     .help = "The same for each further expert, without `grouped_experts`."},
    {"routing_overhead", GT_OPTION_TIME, AT(routing_s), .min = 1e-9, .max = 1,
     .help = "The host's further time for each pass of a layer of experts."},
    {"routing_spread", GT_OPTION_SHARE, AT(routing_spread), .min = 1e-9, .max = 8,
     .help = "Standard deviation of an expert's tokens in a micro-batch, under learned routing."},
    {"micro_batch_overhead", GT_OPTION_TIME, AT(micro_batch_s), .min = 1e-9, .max = 10,
     .help = "Time for which the GPU idles in each micro-batch."},
    {"step_overhead", GT_OPTION_TIME, AT(step_s), .min = 1e-9, .max = 100,
     .help = "Time for which it idles in each step: logging, checks and waiting for the host."},
    RATE(collective_rate, "Speed of collectives inside a node in a run, over that in nccl-tests."),
    RATE(socket_rate, "Speed of TCP's sockets, over the usual. A network calibration replaces it."),
    {"collective_overhead", GT_OPTION_TIME, AT(collective_s), .min = 1e-9, .max = 1,
     .help = "What each collective adds: its launch from Python, and the wait for the last rank."},
    {"send_overhead", GT_OPTION_TIME, AT(send_s), .min = 1e-9, .max = 1,
     .help = "The same for each transfer between stages."},
    {"rank_spread", GT_OPTION_SHARE, AT(rank_spread), .min = 1e-9, .max = 0.2,
     .help = "Standard deviation of healthy GPUs' speeds. A job keeps the pace of its slowest."},
    {0}};

static const char DEFAULT_BASE[] = "pytorch";

const char *gt_framework_name(gt_framework framework) {
    static const char *const NAMES[] = {[GT_NO_FRAMEWORK] = DEFAULT_BASE,
                                        [GT_TORCHTITAN] = "torchtitan",
                                        [GT_MEGATRON] = "megatron",
                                        [GT_DEEPSPEED] = "deepspeed",
                                        [GT_TRANSFORMERS] = "transformers"};
    return NAMES[framework];
}

bool gt_stack_builtin_at(size_t index, char name[64]) {
    for (const gt_builtin_file *file = gt_builtin_files; file->path; file++)
        if (sscanf(file->path, "stacks/%63[^.]", name) == 1 && index-- == 0)
            return true;
    return false;
}

static const char *builtin_text(const char *name) {
    char builtin[64];
    for (const gt_builtin_file *file = gt_builtin_files; file->path; file++)
        if (sscanf(file->path, "stacks/%63[^.]", builtin) == 1 && gt_same_name(builtin, name))
            return file->text;
    return NULL;
}

bool gt_stack_is_builtin(const char *name) {
    return builtin_text(name);
}

static gt_status refuse_name(const char *name, gt_yaml_place at, gt_error *error) {
    gt_suggest suggest = {.typed = name};
    char builtin[64];
    for (size_t i = 0; gt_stack_builtin_at(i, builtin); i++)
        gt_suggest_offer(&suggest, builtin);
    return GT_FAIL_IN(error, at, "unknown stack '%.60s'; %s", name, gt_suggest_hint(&suggest));
}

/* A stack that `calibrate` wrote has no `base`, but is named after it. Keys that are newer than the
 * file come from there. */
static const char *base_of(const gt_yaml_node *root) {
    const gt_yaml_node *base = gt_yaml_get(root, "base"), *name = gt_yaml_get(root, "name");
    if (base)
        return base->text;
    const char *origin = name && is_calibrated(name->text) ? name->text + strlen(CALIBRATED) : "";
    return gt_stack_is_builtin(origin) ? origin : DEFAULT_BASE;
}

/* A base is always built in, and only the default one has none. */
static gt_status read_stack(gt_yaml *yaml, const char *source, gt_software_stack *stack,
                            gt_error *error) {
    gt_yaml_node *root;
    const char *text = builtin_text(source);
    if (text) {
        GT_TRY(gt_yaml_parse(yaml, source, text, &root, error));
    } else {
        GT_TRY(gt_yaml_load(yaml, source, error));
        root = yaml->root;
    }
    GT_TRY(gt_read_version(root, GT_STACK_VERSION, error));
    const gt_yaml_node *base = gt_yaml_get(root, "base");
    if (base && !gt_stack_is_builtin(base->text))
        return refuse_name(base->text, base->at, error);
    if (!gt_same_name(source, DEFAULT_BASE))
        GT_TRY(read_stack(yaml, base_of(root), stack, error));
    gt_section section = {.title = "a stack",
                          .tables = {{gt_stack_options, stack}, {gt_stack_constants, stack}},
                          .children = "version|base",
                          .required = "version"};
    return gt_read_section(NULL, root, &section, error);
}

gt_status gt_stack_load(const char *source, gt_software_stack *stack, gt_error *error) {
    if (!gt_stack_is_builtin(source) && !strpbrk(source, "./") && access(source, F_OK) != 0)
        return refuse_name(source, (gt_yaml_place){.file = NULL}, error);
    gt_yaml yaml = {0};
    *stack = (gt_software_stack){0};
    gt_status status = read_stack(&yaml, source, stack, error);
    gt_yaml_free(&yaml);
    return status;
}

static void write_row(const gt_option *row, const gt_software_stack *stack, FILE *stream) {
    char text[GT_TEXT_MAX];
    gt_option_format(row, stack, text, sizeof text);
    if (row->type != GT_OPTION_TEXT) {
        fprintf(stream, "%s: %s\n", row->name, text);
        return;
    }
    for (char *at = text; *at; at++) /* leaves nothing that needs escaping */
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            *at = '?';
    if (text[0])
        fprintf(stream, "%s: \"%s\"\n", row->name, text);
}

void gt_stack_write(const gt_software_stack *stack, FILE *stream) {
    fprintf(stream, "# A software stack. Name it in workload.stack.\nversion: %d\n",
            GT_STACK_VERSION);
    for (const gt_option *row = gt_stack_options; row->name; row++)
        write_row(row, stack, stream);
    for (const gt_option *row = gt_stack_constants; row->name; row++)
        write_row(row, stack, stream);
}

bool gt_is_probed_factor(const gt_option *row) {
    return row->offset >= offsetof(gt_software_stack, embedding) &&
           row->offset <= offsetof(gt_software_stack, head_activations);
}

void gt_stack_name_calibrated(gt_software_stack *stack) {
    if (is_calibrated(stack->name))
        return;
    char before[GT_TEXT_MAX];
    memcpy(before, stack->name, sizeof before);
    snprintf(stack->name, sizeof stack->name, CALIBRATED "%.100s", before);
}
