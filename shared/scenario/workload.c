/* The `workload` section: a profile, a workload by hand, or real training. */
#include "scenario/sections.h"

#include "base/suggest.h"
#include "base/warn.h"
#include "scenario/compute.h"
#include "scenario/language_model.h"
#include "scenario/layers.h"
#include "scenario/model_source.h"
#include "scenario/parallel.h"
#include "scenario/plan.h"
#include "scenario/unequal.h"

#include <math.h>
#include <string.h>

#define WORKLOAD(field) offsetof(gt_workload, field)
const gt_option gt_workload_options[] = {
    {"model", GT_OPTION_TEXT, WORKLOAD(source), 0, 0, NULL, NULL,
     "A name from `gradtwin list models`, or the path of a profile or of a Hugging Face "
     "config.json."},
    {"batch", GT_OPTION_INTEGER, WORKLOAD(batch), 1, 1e8, "32", NULL,
     "The micro-batch: samples per replica and pass. A captured profile brings its own default, "
     "and a language model has 1."},
    {"global_batch", GT_OPTION_INTEGER, WORKLOAD(global_batch), 1, 1e12, NULL, NULL,
     "Samples in a step. It sets the number of micro-batches, in place of `strategy.accumulate`."},
    {"sequence", GT_OPTION_INTEGER, WORKLOAD(sequence), 1, 1e8, NULL, NULL,
     "Tokens per sample of a language model; the profile's by default."},
    {"precision", GT_OPTION_CHOICE, WORKLOAD(precision), 0, 0, "fp32", GT_PRECISIONS,
     "The arithmetic of the passes; bf16 for a language model. fp8 is for matrix products "
     "alone, and so is mxfp8, which needs Blackwell or CDNA 4."},
    {"step_time", GT_OPTION_TIME, WORKLOAD(step_time_s), 1e-9, 1e6, NULL, NULL,
     "Your time for one batch on one GPU of the first group: both passes and the optimiser."},
    {"forward", GT_OPTION_TIME, WORKLOAD(forward_s), 0, 1e6, NULL, NULL,
     "Your time for the forward pass; goes with `backward`."},
    {"backward", GT_OPTION_TIME, WORKLOAD(backward_s), 0, 1e6, NULL, NULL,
     "Your time for the backward pass."},
    {"optimizer_time", GT_OPTION_TIME, WORKLOAD(optimizer_s), 0, 1e6, NULL, NULL,
     "Your time for the optimiser."},
    {"input_time", GT_OPTION_TIME, WORKLOAD(input_s), 0, 1e6, NULL, NULL,
     "Your time to load one batch, beside the step before. No GPU makes it faster."},
    {"input_overlap", GT_OPTION_BOOL, WORKLOAD(input_overlaps), 0, 0, NULL, NULL,
     "False for a loader that does not prefetch, so that a step waits for all of `input_time`."},
    {"gradient", GT_OPTION_BYTES, WORKLOAD(gradient_bytes), 4, 4 * GT_MAX_PARAMETERS, NULL, NULL,
     "Size of the float32 gradient of a workload by hand."},
    {"layers", GT_OPTION_INTEGER, WORKLOAD(layers), 1, GT_MAX_TENSORS, "50", NULL,
     "Equal layers of a workload by hand."},
    {"activation", GT_OPTION_BYTES, WORKLOAD(activation_bytes), 0, 1e15, NULL, NULL,
     "For `parallel` without an architecture: what a micro-batch passes between two layers."},
    {"density", GT_OPTION_SHARE, WORKLOAD(density), 0, 1, "100%", NULL,
     "The share of gradient values that are not zero."},
    {"coincidence", GT_OPTION_SHARE, WORKLOAD(coincidence), 0, 1, "0%", NULL,
     "The share of positions where all ranks are zero or non-zero together."},
    {"jitter", GT_OPTION_SHARE, WORKLOAD(jitter), 0, 1, "0%", NULL,
     "Standard deviation of a rank's compute time from step to step, over its mean."},
    {"length_jitter", GT_OPTION_SHARE, WORKLOAD(length_jitter), 0, 1, NULL, NULL,
     "The same from one micro-batch to the next, on all of a replica's ranks alike, as unequal "
     "sequences cause."},
    {"program", GT_OPTION_PATH, WORKLOAD(program_path), 0, 0, NULL, NULL,
     "A file as `sim --program --json` prints it, to simulate in place of the step that is built."},
    {"timed_as", GT_OPTION_TEXT, WORKLOAD(timed_as), 0, 0, NULL, NULL,
     "With `train`: a profile whose time and bytes the small model stands in for."},
    {"evaluate_every", GT_OPTION_INTEGER, WORKLOAD(evaluate_every), 1, GT_MAX_STEPS, NULL, NULL,
     "In real training: steps between evaluations on held-out data; a tenth of the run by "
     "default."},
    {0}};

static const char *language_unused(const void *config, const gt_yaml_node *map, const char *key) {
    (void)map;
    const gt_workload *workload =
        (const gt_workload *)((const char *)config - offsetof(gt_workload, language));
    if (!workload->has_architecture)
        return "it needs a language model's architecture";
    bool recomputes = workload->language.recipe.recompute == GT_RECOMPUTE_FULL;
    return !recomputes && strcmp(key, "recompute_layers") == 0 ? "it needs recompute: full" : NULL;
}

static const char *workload_unused(const void *config, const gt_yaml_node *map, const char *key) {
    if (((const gt_workload *)config)->has_architecture && strcmp(key, "activation") == 0)
        return "the architecture gives that size";
    bool trains = gt_yaml_get(map, "train"), by_hand = gt_yaml_get(map, "gradient");
    bool given = gt_yaml_get(map, "forward") || gt_yaml_get(map, "step_time");
    if (!by_hand && strcmp(key, "layers") == 0)
        return "only a workload given by 'gradient' has equal layers";
    bool evaluates = trains || ((const gt_workload *)config)->user_model;
    if ((!trains && strcmp(key, "timed_as") == 0) ||
        (!evaluates && strcmp(key, "evaluate_every") == 0))
        return "it needs real training; set 'train'";
    if (trains && gt_word_in("density|coincidence", key))
        return "real training makes its own gradients";
    if ((by_hand || (trains && !gt_yaml_get(map, "timed_as") && given)) &&
        strcmp(key, "precision") == 0)
        return "the times are given";
    return NULL;
}

static const char *train_unused(const void *config, const gt_yaml_node *map, const char *key) {
    const gt_workload *workload =
        (const gt_workload *)((const char *)config - offsetof(gt_workload, train));
    bool is_timed = workload->has_architecture && strcmp(key, "optimizer") == 0 &&
                    gt_yaml_get(map, key) &&
                    (workload->train.optimizer == GT_OPTIMIZER_ADAM ||
                     workload->train.optimizer == GT_OPTIMIZER_MUON);
    if (!gt_yaml_get(map, "train"))
        return is_timed ? NULL : "it needs real training; set 'train'";
    return gt_train_option_unused(config, key);
}

gt_status gt_make_equal_layers(gt_workload *workload, bool square, gt_error *error) {
    gt_profile *profile = &workload->profile;
    size_t values = (size_t)ceil(workload->gradient_bytes / sizeof(float)), tensors = 0;
    size_t layers = (size_t)workload->layers < values ? (size_t)workload->layers : values;
    gt_profile_free(profile);
    GT_TRY(gt_profile_allocate(profile, 2 * layers, error));
    for (size_t layer = 0; layer < layers; layer++) {
        size_t count = values * (layer + 1) / layers - values * layer / layers;
        size_t side = (size_t)sqrt((double)count), columns = side;
        while (count % columns != 0)
            columns--;
        if (square && 2 * columns < side) { /* a bias takes what a square leaves over */
            columns = side;
            profile->shapes[tensors++] = (gt_shape){count % side, 1};
        }
        profile->work[tensors] = (gt_tensor_work){1, 1};
        profile->shapes[tensors++] = (gt_shape){count / columns, columns};
    }
    profile->tensor_count = tensors;
    snprintf(profile->name, sizeof profile->name, "a workload by hand");
    gt_profile_finish(profile);
    return GT_OK;
}

static gt_status describe_model(const gt_workload *workload, const char *name, gt_profile *profile,
                                gt_error *error) {
    gt_model *model;
    const gt_model_tensor *tensors;
    GT_TRY(gt_model_create(&workload->train, workload->dataset, 1, NULL, &model, error));
    gt_status status = gt_profile_allocate(profile, gt_model_tensors(model, &tensors), error);
    for (size_t t = 0; status == GT_OK && t < profile->tensor_count; t++) {
        profile->shapes[t] = (gt_shape){tensors[t].rows, tensors[t].columns};
        profile->work[t] = (gt_tensor_work){tensors[t].forward_flops, tensors[t].backward_flops};
        profile->forward_flops += tensors[t].forward_flops;
        profile->backward_flops += tensors[t].backward_flops;
    }
    gt_model_destroy(model);
    GT_TRY(status);
    snprintf(profile->name, sizeof profile->name, "%s", name);
    profile->family = workload->train.train == GT_MODEL_LSTM          ? GT_FAMILY_RNN
                      : workload->train.train == GT_MODEL_TRANSFORMER ? GT_FAMILY_TRANSFORMER
                                                                      : GT_FAMILY_CNN;
    gt_profile_finish(profile);
    return GT_OK;
}

static gt_status load_training(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const char *name = gt_yaml_get(map, "train")->text;
    workload->trains = true;
    workload->stands_in = workload->timed_as[0];
    gt_status status =
        gt_dataset_load(&workload->train, (uint64_t)scenario->seed, &workload->dataset, error);
    GT_TRY(gt_blame_key(status, map, "data", error));
    status = describe_model(workload, name, &workload->trained, error);
    GT_TRY(gt_blame_key(status, map, "train", error));
    if (workload->stands_in)
        return gt_load_model(workload, &scenario->document, scenario->warnings, map, "timed_as",
                             error);
    return describe_model(workload, name, &workload->profile, error);
}

/* Which keys apply depends on what kind of file `data` is, so it is found before they are read. */
static gt_status locate_data(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    const gt_yaml_node *data = gt_yaml_get(map, "data");
    if (!data || !data->text[0] || gt_dataset_is_builtin(data->text))
        return GT_OK;
    char path[GT_TEXT_MAX];
    return gt_make_absolute(&scenario->document, map, "data", path, error);
}

static gt_status check_keys(const gt_yaml_node *map, gt_error *error) {
    bool forward = gt_yaml_get(map, "forward"), backward = gt_yaml_get(map, "backward");
    bool step_time = gt_yaml_get(map, "step_time"), by_hand = gt_yaml_get(map, "gradient");
    if (by_hand + !!gt_yaml_get(map, "model") + !!gt_yaml_get(map, "train") +
            !!gt_yaml_get(map, "architecture") !=
        1)
        return GT_FAIL_IN(
            error, map->key_at,
            "a workload needs exactly one of 'model', 'architecture', 'gradient' and 'train'");
    if (forward != backward || (by_hand && !forward && !step_time))
        return GT_FAIL_IN(error, map->key_at, "this workload needs both 'forward' and 'backward'");
    if (forward && step_time)
        return GT_FAIL_IN(error, gt_place_of(map, "step_time"),
                          "give either 'step_time' or 'forward' and 'backward'");
    return GT_OK;
}

static gt_status write_chosen(gt_scenario *scenario, gt_yaml_node *map, const char *key,
                              gt_error *error) {
    char text[24];
    gt_option_format(gt_option_find(gt_workload_options, key), &scenario->workload, text,
                     sizeof text);
    return gt_write_default(&scenario->document, map, key, text, error);
}

/* Of the keys whose default depends on the model or the layout, those that the user gave. */
typedef struct given_keys {
    bool batch, precision, layers;
} given_keys;

static gt_status choose_defaults(gt_scenario *scenario, gt_yaml_node *map, given_keys given,
                                 gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_profile *profile = &workload->profile;
    if (!given.batch && !workload->trains) {
        workload->batch = profile->batch > 0 ? profile->batch : gt_default_batch(workload);
        GT_TRY(write_chosen(scenario, map, "batch", error));
    }
    if (!given.precision && !workload->trains &&
        (profile->states_precision || gt_has_language_defaults(workload))) {
        workload->precision = profile->states_precision ? profile->precision : GT_BF16;
        GT_TRY(write_chosen(scenario, map, "precision", error));
    }
    return GT_OK;
}

/* A scenario that plans for a framework is simulated on its stack, unless it names another. */
static gt_status choose_stack(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    gt_plan_settings plan;
    GT_TRY(gt_read_plan(gt_yaml_get(scenario->document.root, "plan"), &plan, error));
    if (!scenario->workload.has_architecture || gt_yaml_get(map, "stack"))
        return GT_OK;
    return gt_write_default(&scenario->document, map, "stack", gt_framework_name(plan.framework),
                            error);
}

static gt_status check_layout(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error) {
    const gt_workload *workload = &scenario->workload;
    const gt_architecture *architecture = &workload->language.architecture;
    const gt_yaml_node *parallel = gt_yaml_get(scenario->document.root, "parallel");
    if (!workload->has_architecture && gt_yaml_get(map, "lora"))
        return GT_FAIL_IN(error, gt_place_of(map, "lora"),
                          "'lora' needs a language model's architecture");
    if (!workload->has_architecture)
        return gt_divide_workload(scenario, (int)workload->layers, false, error);
    scenario->layout.mtp_layers = architecture->mtp_layers;
    scenario->layout.offload = workload->language.offload;
    if (!gt_yaml_get(parallel, "tp_overlap"))
        scenario->layout.tp_overlap = workload->language.stack.tp_overlap;
    if (scenario->layout.zero > gt_highest_zero(workload, &scenario->layout)) {
        gt_warn(scenario->warnings,
                "PyTorch's pipelines keep whole weights and gradients between micro-batches, so "
                "ZeRO %d runs as ZeRO 1.",
                (int)scenario->layout.zero);
        gt_set_zero(scenario, 1);
    }
    gt_training_setup setup = gt_training_setup_of(&scenario->workload, &scenario->layout);
    const char *key;
    gt_error cause;
    if (gt_setup_check(architecture, &setup, &key, &cause) != GT_OK)
        return GT_FAIL_IN(error, gt_place_of(parallel, key), "%s", cause.message);
    GT_TRY(gt_divide_workload(scenario, (int)architecture->layers, true, error));
    const char *fault =
        gt_savings_fault(workload, &scenario->layout, scenario->strategy.accumulate, &key);
    return fault ? GT_FAIL_IN(error, gt_place_of(map, key), "%s: %s", key, fault) : GT_OK;
}

gt_status gt_load_workload(gt_scenario *scenario, const gt_catalog *catalog, gt_yaml_node *map,
                           gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_profile *profile = &workload->profile;
    given_keys given = {.batch = gt_yaml_get(map, "batch"),
                        .precision = gt_yaml_get(map, "precision"),
                        .layers = gt_yaml_get(map, "layers")};
    gt_section section = {"workload",
                          {{gt_workload_options, workload, workload_unused},
                           {gt_language_options, &workload->language, language_unused},
                           {gt_train_options(), &workload->train, train_unused}},
                          "timed_on|architecture|lora|length_factors"};
    workload->has_architecture = gt_yaml_get(map, "architecture");
    GT_TRY(locate_data(scenario, map, error));
    GT_TRY(gt_locate_model(workload, &scenario->document, map, "model", false, error));
    GT_TRY(gt_locate_model(workload, &scenario->document, map, "timed_as", true, error));
    const gt_yaml_node *train = gt_yaml_get(map, "train");
    if (train && workload->user_model)
        return GT_FAIL_IN(error, train->key_at,
                          "this names a built-in network, and train= gives another; in its place "
                          "give the 'model' to time, such as a profile from gradtwin.capture");
    if (train && gt_same_name(train->text, "transformer") && !gt_yaml_get(map, "optimizer"))
        GT_TRY(gt_write_default(&scenario->document, map, "optimizer", "adam", error));
    GT_TRY(choose_stack(scenario, map, error));
    GT_TRY(gt_read_section(&scenario->document, map, &section, error));
    GT_TRY(check_keys(map, error));
    if (workload->step_time_s > 0 && workload->optimizer_s > workload->step_time_s)
        return GT_FAIL_IN(error, gt_place_of(map, "optimizer_time"),
                          "'step_time' includes the optimiser, so it cannot be the shorter");
    workload->language.recipe.muon = workload->train.optimizer == GT_OPTIMIZER_MUON;
    if (train && workload->language.recipe.muon)
        return GT_FAIL_IN(error, gt_place_of(map, "optimizer"),
                          "real training has no muon; use sgd, adam or demo");
    int64_t chunks = scenario->layout.pp * scenario->layout.vpp;
    if (!given.layers && chunks > 1) { /* equal layers should make equal stages */
        workload->layers = (workload->layers + chunks - 1) / chunks * chunks;
        gt_yaml_remove(map, gt_yaml_get(map, "layers"));
    }
    if ((train || workload->user_model) && workload->evaluate_every == 0)
        workload->evaluate_every = (scenario->steps + 9) / 10;
    if (train)
        GT_TRY(load_training(scenario, map, error));
    else if (workload->gradient_bytes > 0)
        GT_TRY(gt_make_equal_layers(workload, false, error));
    else
        GT_TRY(gt_load_model(workload, &scenario->document, scenario->warnings, map,
                             workload->source[0] ? "model" : "architecture", error));
    GT_TRY(choose_defaults(scenario, map, given, error));
    GT_TRY(gt_fit_workload_to_parts(scenario, map, given.batch, error));
    GT_TRY(check_layout(scenario, map, error));
    if (workload->sequence > 0 && profile->sequence == 0 && profile->builtin) {
        gt_ignore_key(&scenario->document, map, "sequence", "this is not a language model");
        workload->sequence = 0;
    }
    if (workload->sequence == 0)
        workload->sequence = profile->sequence;
    scenario->compute_warnings.first = json_array_size(scenario->warnings);
    GT_TRY(gt_resolve_compute(scenario, catalog, map, error));
    scenario->compute_warnings.end = json_array_size(scenario->warnings);
    return GT_OK;
}
