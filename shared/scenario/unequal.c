/* Reads each stage's layers and recomputation, and each replica's batch. */
#include "scenario/unequal.h"

#include "scenario/sections.h"
#include "scenario/timed_on.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static gt_status read_counts(const gt_yaml_node *list, int64_t length, const char *each,
                             int64_t **counts, gt_error *error) {
    static const gt_option LAYERS = {"layers", GT_OPTION_INTEGER, .min = 0, .max = GT_MAX_LAYERS};
    if (!list)
        return GT_OK;
    if (list->kind != GT_YAML_LIST || list->count != length)
        return GT_FAIL_IN(error, list->at,
                          "%s: expected a list of %" PRId64 " counts, one for each %s", list->key,
                          length, each);
    int64_t *count = *counts = calloc((size_t)length, sizeof(int64_t));
    if (!count)
        return GT_FAIL_MEMORY(error);
    for (const gt_yaml_node *item = list->first; item; item = item->next)
        if (item->kind != GT_YAML_SCALAR ||
            gt_option_parse(&LAYERS, item->text, count++, NULL) != GT_OK)
            return GT_FAIL_IN(error, item->at, "%s: expected a whole number from 0 to %d",
                              list->key, GT_MAX_LAYERS);
    return GT_OK;
}

/* Takes 3, or 8x3 for eight of those. */
static bool parse_batch(const gt_yaml_node *item, int64_t *times, int64_t *batch) {
    static const gt_option NUMBER = {"batches", GT_OPTION_INTEGER, .min = 1, .max = 1e8};
    if (item->kind != GT_YAML_SCALAR)
        return false;
    const char *cross = strpbrk(item->text, "xX*");
    char before[24] = "1";
    if (cross)
        snprintf(before, sizeof before, "%.*s", (int)(cross - item->text), item->text);
    return gt_option_parse(&NUMBER, before, times, NULL) == GT_OK &&
           gt_option_parse(&NUMBER, cross ? cross + 1 : item->text, batch, NULL) == GT_OK;
}

static gt_status read_batches(gt_layout *layout, const gt_yaml_node *list, gt_error *error) {
    int workers = gt_worker_count(layout);
    int64_t listed = 0, times, batch;
    if (!(layout->batches = calloc((size_t)workers, sizeof(int))))
        return GT_FAIL_MEMORY(error);
    for (const gt_yaml_node *item = list->first; item; item = item->next) {
        if (!parse_batch(item, &times, &batch))
            return GT_FAIL_IN(error, item->at,
                              "batches: expected a batch of 1 or more, or 8x3 for eight of 3");
        for (int64_t worker = listed; worker < listed + times && worker < workers; worker++)
            layout->batches[worker] = (int)batch;
        listed += times;
    }
    if (list->kind != GT_YAML_LIST || listed != workers)
        return GT_FAIL_IN(
            error, list->at,
            "batches: expected a list with one for each of the %d %s, and not %" PRId64, workers,
            layout->has_outer_steps ? "islands" : "replicas", listed);
    return GT_OK;
}

gt_status gt_read_unequal_parts(gt_layout *layout, const gt_yaml_node *map, gt_error *error) {
    GT_TRY(read_counts(gt_yaml_get(map, "layers"), layout->pp * layout->vpp,
                       layout->vpp > 1 ? "chunk" : "stage", &layout->chunk_layers, error));
    GT_TRY(read_counts(gt_yaml_get(map, "recompute_layers"), layout->pp, "stage",
                       &layout->recomputed, error));
    const gt_yaml_node *batches = gt_yaml_get(map, "batches");
    return batches ? read_batches(layout, batches, error) : GT_OK;
}

gt_status gt_fit_workload_to_parts(gt_scenario *scenario, gt_yaml_node *map, bool states_batch,
                                   gt_error *error) {
    const gt_layout *layout = &scenario->layout;
    const gt_yaml_node *parallel = gt_yaml_get(scenario->document.root, "parallel");
    gt_workload *workload = &scenario->workload;
    if (layout->recomputed && (workload->language.recipe.recompute != GT_RECOMPUTE_FULL ||
                               workload->language.recompute_layers > 0))
        return GT_FAIL_IN(error, gt_place_of(parallel, "recompute_layers"),
                          "recompute_layers: this needs a language model with recompute: full, "
                          "and takes the place of workload.recompute_layers");
    if (!layout->batches)
        return GT_OK;
    if (gt_gives_time(map) && !states_batch)
        return GT_FAIL_IN(error, gt_place_of(parallel, "batches"),
                          "batches: give workload.batch too, as the batch that your time is for");
    workload->batch = 0;
    for (int worker = 0; worker < gt_worker_count(layout); worker++)
        if (layout->batches[worker] > workload->batch)
            workload->batch = layout->batches[worker];
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, workload->batch);
    return gt_write_default(&scenario->document, map, "batch", text, error);
}

gt_status gt_check_batches(gt_scenario *scenario, gt_error *error) {
    if (!scenario->layout.batches)
        return GT_OK;
    gt_yaml_place at = gt_place_of(gt_yaml_get(scenario->document.root, "parallel"), "batches");
    gt_error cause;
    if (scenario->controls & (GT_CONTROLS_BATCH | GT_CONTROLS_MEMBERS))
        return GT_FAIL_IN(error, at,
                          "batches: a policy that moves batches or leaves ranks out starts from "
                          "equal ones; keep one of the two");
    if (gt_check_controls(scenario, "parallel.batches", GT_CONTROLS_BATCH, &cause) != GT_OK)
        return GT_FAIL_IN(error, at, "%s", cause.message);
    scenario->controls |= GT_CONTROLS_BATCH;
    return GT_OK;
}

static json_t *batches_json(const gt_layout *layout) {
    json_t *list = json_array();
    for (int first = 0, end = 0; first < gt_worker_count(layout); first = end) {
        while (end < gt_worker_count(layout) && layout->batches[end] == layout->batches[first])
            end++;
        json_array_append_new(list, end - first > 1
                                        ? json_sprintf("%dx%d", end - first, layout->batches[first])
                                        : json_integer(layout->batches[first]));
    }
    return list;
}

static json_t *counts_json(const int64_t *counts, int64_t length) {
    json_t *list = counts ? json_array() : NULL;
    for (int64_t i = 0; counts && i < length; i++)
        json_array_append_new(list, json_integer(counts[i]));
    return list;
}

json_t *gt_unequal_parts_json(const gt_layout *layout) {
    return json_pack("{so* so* so*}", "layers",
                     counts_json(layout->chunk_layers, layout->pp * layout->vpp),
                     "recompute_layers", counts_json(layout->recomputed, layout->pp), "batches",
                     layout->batches ? batches_json(layout) : NULL);
}
