/* The `compressor` section. */
#include "scenario/sections.h"

#include "base/suggest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COMPRESSION(field) offsetof(gt_compression, field)
const gt_option gt_compression_options[] = {
    {"kind", GT_OPTION_TEXT, COMPRESSION(kind), 0, 0, "none", NULL,
     "A compressor from `gradtwin list compressors`, whose own keys go beside these."},
    {"library", GT_OPTION_PATH, COMPRESSION(library), 0, 0, NULL, NULL,
     "A shared library that defines this kind. Loading it runs its code."},
    {"error_feedback", GT_OPTION_BOOL, COMPRESSION(error_feedback), 0, 0, NULL, NULL,
     "Add what was not sent to the next gradient; on by default where the compressor needs it."},
    {"reduction", GT_OPTION_CHOICE, COMPRESSION(reduction), 0, 0, "auto", "auto|all-gather|shards",
     "For payloads that cannot be summed. `auto` is a sparse ring for bitmap; `shards` for "
     "quantisers of 8 bits or more, where that is faster; and otherwise all-gather. "
     "Under `sharded`, `shards` also has 16-bit payloads summed in float32."},
    {"min_size", GT_OPTION_BYTES, COMPRESSION(min_bytes), 0, 1e15, "0B", NULL,
     "Tensors smaller than this travel uncompressed, together after the last bucket."},
    {"threads", GT_OPTION_INTEGER, COMPRESSION(threads), 1, GT_CODEC_MAX_THREADS, "1", NULL,
     "For `run` on CPUs: threads that share a large bucket. The bytes are the same."},
    {"speeds", GT_OPTION_PATH, COMPRESSION(speeds_path), 0, 0, NULL, NULL,
     "Compressor speeds that `gradtwin bench -o` measured, for the simulator."},
    {"encode_speed", GT_OPTION_RATE, COMPRESSION(encode_rate), 1, 1e30, NULL, NULL,
     "For the simulator: gradient bytes encoded a second."},
    {"decode_speed", GT_OPTION_RATE, COMPRESSION(decode_rate), 1, 1e30, NULL, NULL,
     "For the simulator: gradient bytes decoded a second, for each payload."},
    {0}};

static const char *compression_unused(const void *config, const gt_yaml_node *map,
                                      const char *key) {
    (void)map;
    const gt_compressor *compressor = ((const gt_compression *)config)->spec.compressor;
    if (compressor->summable && strcmp(key, "reduction") == 0 &&
        ((const gt_compression *)config)->reduction != GT_REDUCTION_SHARDS)
        return "this compressor's payloads are summed on the way";
    if (compressor->lossless && strcmp(key, "min_size") == 0)
        return "this compressor loses nothing";
    if (compressor == gt_compressor_find("none") &&
        gt_word_in("encode_speed|decode_speed|threads", key))
        return "nothing is compressed";
    return NULL;
}

static const char *own_key_unused(const void *config, const gt_yaml_node *map, const char *key) {
    (void)config;
    const gt_yaml_node *feedback = gt_yaml_get(map, "error_feedback");
    /* The section's own table has been settled, so the value is spelt in this way. */
    if (strcmp(key, "feedback_decay") == 0 && feedback && strcmp(feedback->text, "false") == 0)
        return "error feedback is off";
    return NULL;
}

static gt_status find_compressor(gt_scenario *scenario, gt_yaml_node *map,
                                 const gt_compressor **compressor, gt_error *error) {
    const gt_yaml_node *kind = gt_yaml_get(map, "kind");
    const char *name = kind ? kind->text : "none";
    gt_plugin plugin = {0};
    GT_TRY(gt_load_plugin(scenario, map, &plugin, error));
    bool plugged = plugin.compressor && strcmp(plugin.compressor->name, name) == 0;
    *compressor = plugged ? plugin.compressor : gt_compressor_find(name);
    if (plugin.version && !plugged && !map->kind_changed)
        return GT_FAIL_IN(error, gt_place_of(map, "kind"),
                          "the library defines no compressor '%.60s'", name);
    if (*compressor)
        return GT_OK;
    gt_suggest suggest = {.typed = name};
    for (size_t i = 0; (*compressor = gt_compressor_at(i)); i++) {
        if (gt_same_name((*compressor)->name, name))
            return gt_write_default(&scenario->document, map, "kind", (*compressor)->name, error);
        gt_suggest_offer(&suggest, (*compressor)->name);
    }
    return GT_FAIL_IN(error, gt_place_of(map, "kind"), "unknown compressor '%.60s'; %s", name,
                      gt_suggest_hint(&suggest));
}

static bool sets_key(const gt_codec_spec *spec, const char *key) {
    const gt_option *option = gt_option_find(spec->compressor->options, key);
    return option && !gt_is_default(option, spec->config);
}

/* `optimizer: demo` is the last line of DeMo, and dct with these defaults is the rest. */
static gt_status prepare_demo(gt_scenario *scenario, const gt_compressor *compressor,
                              gt_yaml_node *map, gt_error *error) {
    if (!scenario->workload.trains || scenario->workload.train.optimizer != GT_OPTIMIZER_DEMO)
        return GT_OK;
    gt_yaml_place place =
        gt_place_of(gt_yaml_get(scenario->document.root, "workload"), "optimizer");
    int kind = scenario->strategy.kind;
    if (compressor != gt_compressor_find("dct"))
        return GT_FAIL_IN(
            error, place,
            "demo keeps its momentum in the compressor dct; add 'compressor: {kind: dct}'");
    if (kind == GT_SHARDED || kind == GT_PARAMETER_SERVER || kind == GT_LOCAL_SGD)
        return GT_FAIL_IN(
            error, place,
            "demo all-gathers whole tensors at every step, which this strategy does not do");
    gt_compression given = {.error_feedback = true};
    gt_options_set(gt_compression_options, "error_feedback",
                   gt_yaml_get(map, "error_feedback")->text, &given, NULL);
    if (!given.error_feedback)
        return GT_FAIL_IN(error, gt_place_of(map, "error_feedback"),
                          "demo keeps its momentum in the error feedback, so that cannot be off");
    if (!gt_yaml_get(map, "feedback_decay"))
        GT_TRY(gt_write_default(&scenario->document, map, "feedback_decay", "0.999", error));
    if (!gt_yaml_get(map, "average"))
        GT_TRY(gt_write_default(&scenario->document, map, "average", "senders", error));
    return GT_OK;
}

static void drop_idle_keys(gt_scenario *scenario, gt_yaml_node *map) {
    gt_compression *compression = &scenario->compression;
    const gt_compressor *compressor = compression->spec.compressor;
    int kind = scenario->strategy.kind;
    bool has_shards = kind == GT_SHARDED || kind == GT_PARAMETER_SERVER,
         by_owners = compression->reduction == GT_REDUCTION_SHARDS;
    bool is_summed = compressor->summable && by_owners &&
                     (kind != GT_SHARDED || compressor == gt_compressor_find("none"));
    if (is_summed || (has_shards && compression->reduction == GT_REDUCTION_ALL_GATHER) ||
        (kind == GT_PARAMETER_SERVER && by_owners)) {
        gt_ignore_key(&scenario->document, map, "reduction",
                      is_summed ? "this compressor's payloads are summed on the way"
                                : "the strategy has its own");
        compression->reduction = GT_REDUCTION_AUTO;
    }
    if (has_shards && compression->min_bytes > 0) {
        gt_ignore_key(&scenario->document, map, "min_size",
                      "the strategy splits tensors into shards");
        compression->min_bytes = 0;
    }
}

static gt_status check_strategy(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    const gt_compression *compression = &scenario->compression;
    int kind = scenario->strategy.kind;
    const char *strategy = kind == GT_SHARDED ? "sharded" : "parameter-server";
    drop_idle_keys(scenario, map);
    if (sets_key(&compression->spec, "average") &&
        (kind == GT_PARAMETER_SERVER ||
         (kind != GT_SHARDED && compression->reduction == GT_REDUCTION_SHARDS)))
        return GT_FAIL_IN(
            error, gt_place_of(map, "average"),
            "'average: senders' needs each rank's own payload, and here sums are compressed again");
    if (sets_key(&compression->spec, "feedback_decay") && kind != GT_SHARDED &&
        compression->reduction == GT_REDUCTION_SHARDS)
        return GT_FAIL_IN(
            error, gt_place_of(map, "feedback_decay"),
            "'feedback_decay' would apply twice, since 'reduction: shards' compresses twice");
    if (kind != GT_SHARDED && kind != GT_PARAMETER_SERVER)
        return GT_OK;
    if (gt_codec_rounds(&compression->spec) > 1)
        return GT_FAIL_IN(error, gt_place_of(map, "kind"),
                          "%.60s needs all-reduces of whole tensors, which %s does not do",
                          compression->kind, strategy);
    return GT_OK;
}

static void warn_of_traps(gt_scenario *scenario, const gt_compressor *compressor,
                          const gt_yaml_node *map) {
    const gt_workload *workload = &scenario->workload;
    if (compressor == gt_compressor_find("dgc") && workload->trains &&
        workload->train.momentum > 0 && strtod(gt_yaml_get(map, "momentum")->text, NULL) > 0)
        gt_warn(scenario->warnings, "dgc and the optimiser both apply momentum, which often "
                                    "diverges. Set workload.momentum: 0.");
    if (compressor == gt_compressor_find("threshold") &&
        strcmp(gt_yaml_get(map, "passing")->text, "100%") == 0)
        gt_warn(scenario->warnings,
                "Without real gradients, a simulation takes every non-zero value "
                "to pass the threshold. Set compressor.passing.");
}

gt_status gt_load_compressor(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    gt_compression *compression = &scenario->compression;
    const gt_compressor *compressor;
    GT_TRY(find_compressor(scenario, map, &compressor, error));
    gt_codec_spec_init(&compression->spec, compressor);
    if (!compressor->lossless && !gt_yaml_get(map, "error_feedback"))
        GT_TRY(gt_write_default(&scenario->document, map, "error_feedback",
                                compressor->feedback_by_default ? "true" : "false", error));
    GT_TRY(prepare_demo(scenario, compressor, map, error));
    char title[100];
    snprintf(title, sizeof title, "compressor %.60s", compressor->name);
    gt_section section = {title,
                          {{gt_compression_options, compression, compression_unused},
                           {compressor->options, compression->spec.config, own_key_unused}}};
    GT_TRY(gt_read_section(&scenario->document, map, &section, error));
    compression->error_feedback &= !compressor->lossless; /* there is no error to feed back */
    compression->spec.threads = (int)compression->threads;
    GT_TRY(check_strategy(scenario, map, error));
    warn_of_traps(scenario, compressor, map);
    /* What a compressor of matrices saves must not hang on whether a layer's size is prime. */
    if (scenario->workload.gradient_bytes > 0 && gt_codec_uses_shapes(&compression->spec))
        GT_TRY(gt_make_equal_layers(&scenario->workload, true, error));
    if (!compression->speeds_path[0])
        return GT_OK;
    return gt_blame_key(gt_load_speeds(compression, error), map, "speeds", error);
}

/* Whether it sends every value in 8 bits or more. */
static bool is_fine_quantiser(const gt_codec_spec *spec) {
    const gt_compressor *compressor = spec->compressor;
    bool has_bits =
        compressor == gt_compressor_find("qsgd") || compressor == gt_compressor_find("rangefloat");
    return compressor == gt_compressor_find("fp8") || (has_bits && 32 * gt_codec_level(spec) >= 8);
}

/* Shard owners compress a second time, which keeps only a fine quantiser's error within 5%. Of N -
 * 1 payloads that an all-gather brings they save all but 2 (N - 1) / N, for one more exchange. */
void gt_choose_reduction(gt_scenario *scenario) {
    gt_compression *compression = &scenario->compression;
    compression->has_owners = compression->reduction == GT_REDUCTION_SHARDS;
    if (compression->reduction != GT_REDUCTION_AUTO || !is_fine_quantiser(&compression->spec) ||
        (scenario->controls & GT_CONTROLS_LEVEL) || scenario->strategy.kind == GT_PARAMETER_SERVER)
        return;
    gt_policy_setup setup = gt_scenario_policy_setup(scenario);
    double members = gt_compressing_ranks(scenario), latency_s = gt_longest_latency_s(scenario);
    double payload_bytes = fmin(scenario->strategy.bucket_bytes, setup.dense_bytes) / sizeof(float);
    compression->has_owners =
        (members - 1) * (1 - 2 / members) * payload_bytes / setup.link_rate > latency_s;
}

double gt_longest_latency_s(const gt_scenario *scenario) {
    const gt_fabric *fabric = &scenario->cluster.network.fabric;
    double latency_s = scenario->cluster.network.latency_s;
    for (int pair = 0; fabric->wide && pair < fabric->zones * fabric->zones; pair++)
        latency_s = fmax(latency_s, fabric->wide[pair].latency_s);
    return latency_s;
}

int gt_compressing_ranks(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    int64_t replicas = layout->dp * layout->cp;
    bool has_copies = layout->zero > 0 && layout->shard < replicas;
    return (int)(layout->has_outer_steps ? layout->islands
                 : has_copies            ? replicas / layout->shard
                                         : replicas);
}
