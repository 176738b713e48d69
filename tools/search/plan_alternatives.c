/* Plans the job again with a larger host, and with each saving that changes what is learnt. */
#include "search/plan_alternatives.h"

#include "formats/reader.h"
#include "record/fields.h"
#include "record/layout_text.h"
#include "search/plan_across.h"

#include <math.h>

typedef struct alternative {
    const char *sets[2];
    const char *unless; /* keys of the workload that rule it out */
    const char *only_with;
} alternative;

/* From the least change on. */
static const alternative ALTERNATIVES[] = {
    {.sets = {"workload.master_weights=false", "workload.moment_bits=8"},
     .unless = "lora|master_weights|moment_bits"},
    {.sets = {"workload.lora.rank=16"}, .unless = "lora"},
    {.sets = {"workload.lora.rank=16", "workload.frozen_bits=4"}, .unless = "lora"},
    {.sets = {"workload.frozen_bits=4"}, .unless = "", .only_with = "lora"}};

/* The best plan with these further changes, which are released; NULL if there is none. */
static json_t *plan_with(const gt_planning *planning, json_t *sets) {
    json_t *document = gt_plan_again(planning, sets);
    json_t *found = json_pack("{sO sO sO}", "sets", sets, "answer", gt_field_at(document, "answer"),
                              "plan", json_array_get(gt_field_at(document, "plans"), 0));
    json_decref(document);
    json_decref(sets);
    return found;
}

static void add_larger_host(const gt_planning *planning, json_t *alternatives) {
    const gt_plan_request *request = planning->request;
    const gt_yaml_node *nodes = gt_yaml_get(gt_yaml_get(request->yaml.root, "cluster"), "nodes");
    if (request->settings.offers || !nodes || nodes->count != 1)
        return;
    json_t *found = plan_with(planning, json_pack("[s]", "cluster.nodes.0.host_memory=8TB"));
    if (!found)
        return;
    double gigabytes = ceil(gt_field(found, "plan.result.memory.host_bytes") /
                            (1 - request->settings.headroom) / 1e9);
    json_object_set_new(gt_field_at(found, "plan.result.memory"), "host_capacity_bytes",
                        json_real(gigabytes * 1e9));
    json_object_update_new(
        found, json_pack("{so sb s[o]}", "label",
                         json_sprintf("With a host of %.0f GB, the same job would fit:", gigabytes),
                         "changes_learning", false, "sets",
                         json_sprintf("cluster.nodes.0.host_memory=%.0fGB", gigabytes)));
    json_array_append_new(alternatives, found);
}

static bool applies(const alternative *row, const gt_yaml_node *workload) {
    for (const gt_yaml_node *key = workload->first; key; key = key->next)
        if (gt_word_in(row->unless, key->key))
            return false;
    return !row->only_with || gt_yaml_get(workload, row->only_with);
}

static json_t *list_alternatives(const gt_planning *planning) {
    json_t *alternatives = json_array();
    add_larger_host(planning, alternatives);
    for (const alternative *row = ALTERNATIVES;
         row < ALTERNATIVES + sizeof ALTERNATIVES / sizeof *row; row++) {
        if (!applies(row, gt_yaml_get(planning->request->yaml.root, "workload")))
            continue;
        json_t *found = plan_with(planning, json_pack("[ss*]", row->sets[0], row->sets[1]));
        if (!found)
            continue;
        json_object_update_new(
            found, json_pack("{so sb}", "label",
                             json_sprintf("This changes what is learnt, and would fit: %s.",
                                          gt_training_text(gt_field_at(found, "plan.result")).text),
                             "changes_learning", true));
        json_array_append_new(alternatives, found);
    }
    return alternatives;
}

gt_status gt_answer_plan(const gt_planning *planning, json_t **document, gt_error *error) {
    GT_TRY(gt_find_plans(planning, document, error));
    gt_plan_across_sites(planning, document);
    if (json_is_true(gt_field_at(*document, "short_of_memory")))
        json_object_set_new(*document, "alternatives", list_alternatives(planning));
    return GT_OK;
}
