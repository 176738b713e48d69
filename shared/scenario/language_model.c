/* The keys of a workload that say which transformer it is, and how that is trained. */
#include "scenario/language_model.h"

#include "base/warn.h"
#include "formats/reader.h"
#include "model/families.h"
#include "model/hugging_face.h"
#include "model/parameters.h"

#include <string.h>
#include <strings.h>

/* A config.json states the longest sequence that a model can take, which few jobs train on. */
enum { LONGEST_DEFAULT_SEQUENCE = 8192 };

#define LANGUAGE(field) offsetof(gt_language_model, field)
const gt_option gt_language_options[] = {
    {"stack", GT_OPTION_TEXT, LANGUAGE(stack_source), 0, 0, "pytorch", NULL,
     "The training software: a name from `gradtwin list stacks`, or a file from `calibrate`."},
    {"attention", GT_OPTION_CHOICE, LANGUAGE(recipe.attention), 0, 0, "flash", GT_ATTENTION_KINDS,
     "With `plain`, the scores are stored."},
    {"recompute", GT_OPTION_CHOICE, LANGUAGE(recipe.recompute), 0, 0, "none", GT_RECOMPUTE_KINDS,
     "What the backward pass computes again to save memory: the attention core; all but attention, "
     "collectives and every other product, as torchtitan does; or each whole layer."},
    {"recompute_layers", GT_OPTION_INTEGER, LANGUAGE(recompute_layers), 1, GT_MAX_LAYERS, NULL,
     NULL, "With `recompute: full`: only this many layers, at the start of each stage or chunk."},
    {"recompute_modules", GT_OPTION_CHOICES, LANGUAGE(recipe.recompute_modules), 0, 0, NULL,
     GT_MODULES,
     "Parts that are computed again, as in Megatron: dense MLPs, the norms before each half of a "
     "layer, the experts' activation, and latent attention's wide projections."},
    {"loss", GT_OPTION_CHOICE, LANGUAGE(recipe.loss), 0, 0, "auto", GT_LOSS_CHOICES,
     "The stack's own cross-entropy; one fused kernel; or the stack's on an eighth of the logits "
     "at a time."},
    {"routing", GT_OPTION_CHOICE, LANGUAGE(recipe.routing), 0, 0, "learned", GT_ROUTINGS,
     "A real router loads its experts unevenly. Benchmarks force an even load."},
    {"cuda_graphs", GT_OPTION_BOOL, LANGUAGE(recipe.cuda_graphs), 0, 0, "false", NULL,
     "All but the routed experts is launched from CUDA graphs, and so takes no time on the host."},
    {"master_weights", GT_OPTION_BOOL, LANGUAGE(master_weights), 0, 0, "true", NULL,
     "False keeps weights and gradients in 16 bits, with no float32 copy."},
    {"moment_bits", GT_OPTION_INTEGER, LANGUAGE(recipe.moment_bits), 8, 32, NULL, NULL,
     "32, 16 or 8, for the optimiser's moments; the stack's by default."},
    {"frozen_bits", GT_OPTION_INTEGER, LANGUAGE(recipe.frozen_bits), 4, 16, NULL, NULL,
     "With `lora`: 4 (QLoRA), 8 or 16, for the layers' frozen matrices. A config.json's "
     "`quantization_config` gives the default."},
    {"optimizer_in_backward", GT_OPTION_BOOL, LANGUAGE(recipe.optimizer_in_backward), 0, 0, "false",
     NULL,
     "Each weight is updated as soon as it has its gradient, which is then freed. There is no "
     "clipping and no accumulation."},
    {"offload", GT_OPTION_CHOICES, LANGUAGE(offload), 0, 0, NULL, GT_OFFLOADS,
     "What the host holds: the optimiser, which then runs there; the weights; or the saved "
     "activations."},
    {"document_length", GT_OPTION_INTEGER, LANGUAGE(recipe.document_length), 1, 1e8, NULL, NULL,
     "Mean tokens of the documents that are packed into a sequence, and do not attend to each "
     "other."},
    {"grouped_experts", GT_OPTION_BOOL, LANGUAGE(recipe.grouped_experts), 0, 0, "false", NULL,
     "One launch serves all of a rank's experts, as in transformers 5, where the stack would loop "
     "over them."},
    {0}};

json_t *gt_choices_json(const char *choices, int bits) {
    json_t *list = json_array();
    for (int index = 0; bits >> index; index++) {
        char word[32];
        gt_option_format(&(gt_option){.type = GT_OPTION_CHOICE, .choices = choices}, &index, word,
                         sizeof word);
        if (bits >> index & 1)
            json_array_append_new(list, json_string(word));
    }
    return list;
}

bool gt_names_architecture(const char *source) {
    if (!gt_is_config_path(source))
        return gt_architecture_is_builtin(source);
    json_t *config = json_load_file(source, 0, NULL); /* a profile may be saved as JSON too */
    bool is_profile = json_object_get(config, "tensors");
    json_decref(config);
    return !is_profile;
}

static gt_status load_stack(gt_language_model *language, gt_yaml *yaml, gt_yaml_node *map,
                            gt_error *error) {
    gt_yaml_node *node = gt_yaml_get(map, "stack");
    char *source = language->stack_source;
    if (node && !gt_stack_is_builtin(source) && strpbrk(source, "./")) {
        GT_TRY(gt_blame_key(gt_read_path(node, source, error), map, "stack", error));
        GT_TRY(gt_write_default(yaml, map, "stack", source, error));
    }
    return gt_blame_key(gt_stack_load(source, &language->stack, error), map, "stack", error);
}

static gt_status make_profile(gt_workload *workload, const gt_parameter_list *list,
                              gt_error *error) {
    gt_profile *profile = &workload->profile;
    size_t trained = 0;
    gt_profile_free(profile);
    GT_TRY(gt_profile_allocate(profile, list->count, error));
    gt_tensor_work work = {0}; /* a frozen weight's goes to the next that trains */
    for (const gt_parameter *item = list->items; item < list->items + list->count; item++) {
        work.forward += item->forward_flops;
        work.backward += item->backward_flops;
        if (!item->trainable)
            continue;
        profile->shapes[trained] =
            (gt_shape){.rows = (size_t)item->rows, .columns = (size_t)item->columns};
        profile->work[trained++] = work;
        work = (gt_tensor_work){0};
    }
    profile->tensor_count = trained;
    profile->family = GT_FAMILY_TRANSFORMER;
    profile->sequence = workload->sequence;
    profile->forward_flops = list->forward_flops;
    profile->backward_flops = list->backward_flops;
    profile->attention_share = list->attention_flops / list->forward_flops;
    snprintf(profile->name, sizeof profile->name, "%s", workload->language.architecture.name);
    gt_profile_finish(profile);
    return GT_OK;
}

static gt_status choose_sequence(gt_workload *workload, gt_yaml *yaml, json_t *warnings,
                                 gt_yaml_node *map, gt_error *error) {
    int64_t context = workload->language.architecture.context;
    if (workload->sequence > 0)
        return GT_OK;
    workload->sequence = context < LONGEST_DEFAULT_SEQUENCE ? context : LONGEST_DEFAULT_SEQUENCE;
    if (workload->profile.builtin)
        return GT_OK;
    gt_warn(warnings, "The scenario states no workload.sequence, so %lld tokens are assumed.",
            (long long)workload->sequence);
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)workload->sequence);
    return gt_write_default(yaml, map, "sequence", text, error);
}

static gt_status read_architecture(gt_architecture *architecture, gt_yaml_node *node,
                                   json_t *warnings, gt_error *error) {
    const char *source = node->text;
    if (strcmp(node->key, "architecture") == 0)
        return gt_architecture_read(node, architecture, error);
    return gt_is_config_path(source)
               ? gt_architecture_from_config(source, architecture, warnings, error)
               : gt_architecture_builtin(source, architecture, error);
}

gt_status gt_load_language_model(gt_workload *workload, gt_yaml *yaml, json_t *warnings,
                                 gt_yaml_node *map, const char *key, gt_error *error) {
    gt_language_model *language = &workload->language;
    GT_TRY(gt_blame_key(
        read_architecture(&language->architecture, gt_yaml_get(map, key), warnings, error), map,
        key, error));
    GT_TRY(gt_read_savings(language, yaml, warnings, map, gt_yaml_get(map, key)->text, error));
    GT_TRY(load_stack(language, yaml, map, error));
    if (strncmp(language->stack.probed_on, GT_PROBED_CPU, strlen(GT_PROBED_CPU)) == 0)
        gt_warn(warnings, "The stack was probed on a CPU, so these times are not a GPU's.");
    GT_TRY(choose_sequence(workload, yaml, warnings, map, error));
    gt_parameter_list list;
    gt_status status = gt_list_parameters(&language->architecture, workload->sequence,
                                          &language->recipe, &list, error);
    if (status == GT_OK && list.trainable == 0)
        status = GT_FAIL_IN(error, gt_place_of(gt_yaml_get(map, "lora"), "targets"),
                            "targets: the model has none of those matrices");
    if (status == GT_OK && (!workload->profile.builtin || language->recipe.lora_rank > 0))
        status = make_profile(workload, &list, error);
    language->parameters = list.parameters;
    language->sample_flops = list.forward_flops + list.backward_flops - list.masked_flops;
    gt_parameter_list_free(&list);
    return gt_blame_key(status, map, key, error);
}
