/* Simulates each candidate in a process of its own, unless a user's model trains: neither OpenMP
 * nor CUDA outlives a fork. */
#include "search/trials.h"

#include "record/fields.h"
#include "scenario/load.h"

/* Multiples of it spread evenly over a period, however many are taken. */
static const double GOLDEN_SHARE = 0.6180339887498949;

typedef struct batch {
    const gt_trials *trials;
    json_t *candidates, *waiting; /* the second has the indexes of those without a result */
} batch;

static size_t index_of(const batch *b, size_t task) {
    return (size_t)json_integer_value(json_array_get(b->waiting, task));
}

static gt_status load(const gt_trials *trials, const json_t *candidate, gt_scenario **scenario,
                      gt_error *error) {
    json_t *sets = json_object_get(candidate, "sets");
    json_int_t replicate = json_integer_value(json_object_get(candidate, "replicate"));
    GT_TRY(gt_scenario_load(trials->source, sets, scenario, error));
    if (replicate == 0)
        return GT_OK;
    json_t *seeded = sets ? json_copy(sets) : json_array(); /* the seed shapes data sets too */
    gt_add_set(seeded, "seed=%lld", (long long)(*scenario)->seed + replicate);
    gt_scenario_destroy(*scenario);
    gt_status status = gt_scenario_load(trials->source, seeded, scenario, error);
    json_decref(seeded);
    GT_TRY(status);
    gt_conditions *conditions = &(*scenario)->conditions;
    for (gt_event *e = conditions->events; e < conditions->events + conditions->event_count; e++)
        if (trials->shifts_traces && e->loop)
            e->start_s += e->trace.period_s * fmod((double)replicate * GOLDEN_SHARE, 1);
    return GT_OK;
}

static gt_status simulate(void *context, size_t task, json_t **found, gt_error *error) {
    const batch *b = context;
    const gt_trials *trials = b->trials;
    json_t *candidate = json_array_get(b->candidates, index_of(b, task));
    gt_scenario *scenario;
    gt_result result = {0};
    GT_TRY(load(trials, candidate, &scenario, error));
    gt_status status =
        trials->prepare ? trials->prepare(trials->context, candidate, scenario, error) : GT_OK;
    if (status == GT_OK)
        status = gt_simulate(scenario, &trials->options, &result, error);
    if (status == GT_OK)
        *found = !result.notes ? json_null()
                 : trials->describe
                     ? trials->describe(trials->context, candidate, scenario, &result)
                     : gt_result_json(&result);
    gt_result_free(&result);
    gt_scenario_destroy(scenario);
    return status;
}

static gt_status keep(void *context, size_t task, json_t *outcome, gt_error *error) {
    const batch *b = context;
    json_t *candidate = json_array_get(b->candidates, index_of(b, task));
    json_object_update(candidate, outcome);
    return b->trials->heard
               ? b->trials->heard(b->trials->context, index_of(b, task), candidate, error)
               : GT_OK;
}

gt_status gt_trials_run(const gt_trials *trials, json_t *candidates, gt_error *error) {
    batch b = {.trials = trials, .candidates = candidates, .waiting = json_array()};
    for (size_t i = 0; i < json_array_size(candidates); i++)
        if (!gt_field_at(json_array_get(candidates, i), "result"))
            json_array_append_new(b.waiting, json_integer((json_int_t)i));
    gt_status status = gt_farm_run(&(gt_farm){.jobs = trials->jobs,
                                              .in_process = trials->source->user_model,
                                              .context = &b,
                                              .run = simulate,
                                              .done = keep},
                                   json_array_size(b.waiting), error);
    json_decref(b.waiting);
    return status;
}
