/* Tells one job from another, in a way that later releases keep. Only values that differ from their
 * table's default count, so a new key changes nothing as long as its default is in its table. */
#include "scenario/sections.h"

#include "base/hash.h"
#include "scenario/parallel.h"

/* These change how fast a job goes, and nothing that it computes. */
static const char COMPRESSOR_SPEED_KEYS[] = "threads|speeds|encode_speed|decode_speed";

static uint64_t hash_text(uint64_t hash, const char *text) {
    return gt_hash_bytes(hash, text, strlen(text) + 1);
}

/* Of the value and not of its spelling. A choice goes by name, since its index may move. */
static uint64_t hash_value(const gt_option *row, const void *config) {
    const void *field = (const char *)config + row->offset;
    const gt_integers *list = field;
    uint64_t hash = hash_text(0, row->name);
    char word[GT_TEXT_MAX];
    switch (row->type) {
    case GT_OPTION_INTEGERS:
        return gt_hash_bytes(hash, list->item, (size_t)list->count * sizeof list->item[0]);
    case GT_OPTION_BOOL:
    case GT_OPTION_CHOICE:
    case GT_OPTION_CHOICES:
    case GT_OPTION_TEXT:
    case GT_OPTION_PATH:
        gt_option_format(row, config, word, sizeof word);
        return hash_text(hash, word);
    default:
        return gt_hash_bytes(hash, field, sizeof(uint64_t));
    }
}

/* A sum, so that the order of the rows is free to change. */
static uint64_t hash_table(const gt_yaml_node *map, const gt_option *table, const void *config,
                           const char *ignored) {
    uint64_t sum = 0;
    for (const gt_option *row = table; row && row->name; row++)
        if (gt_yaml_get(map, row->name) && !gt_is_default(row, config) &&
            !gt_word_in(ignored, row->name))
            sum += hash_value(row, config);
    return sum;
}

uint64_t gt_scenario_fingerprint(const gt_scenario *scenario) {
    const gt_yaml_node *root = scenario->document.root, *map = gt_yaml_get(root, "workload");
    const gt_workload *workload = &scenario->workload;
    const gt_compression *compression = &scenario->compression;
    const gt_codec_spec *spec = &compression->spec;
    uint64_t hash = gt_combine64((uint64_t)scenario->seed, (uint64_t)scenario->cluster.ranks);
    hash = gt_combine64(hash, hash_table(map, gt_workload_options, workload, NULL) +
                                  hash_table(map, gt_train_options(), &workload->train, NULL));
    map = gt_yaml_get(root, "strategy");
    hash = gt_combine64(hash, hash_table(map, gt_strategy_options, &scenario->strategy, NULL) +
                                  hash_table(gt_yaml_get(root, "parallel"), gt_parallel_options,
                                             &scenario->layout, NULL));
    if (scenario->layout.batches)
        hash = gt_hash_bytes(hash, scenario->layout.batches,
                             (size_t)gt_worker_count(&scenario->layout) * sizeof(int));
    map = gt_yaml_get(root, "compressor");
    hash = gt_combine64(
        hash, hash_table(map, gt_compression_options, compression, COMPRESSOR_SPEED_KEYS) +
                  hash_table(map, spec->compressor->options, spec->config, NULL));
    const gt_policy_spec *listed = scenario->policies;
    for (map = gt_yaml_get(root, "policies")->first; map; map = map->next, listed++)
        hash = gt_combine64(hash_text(hash, listed->policy->name),
                            hash_table(map, listed->policy->options, listed->config, NULL));
    return hash;
}
