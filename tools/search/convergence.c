/* Looks a scenario up in the published losses of DiLoCo, and never goes outside them. */
#include "search/convergence.h"

#include "record/fields.h"
#include "reduce/setup.h"

#include <math.h>
#include <string.h>

/* Loss on C4 (Charles et al., "Scaling Laws for DiLoCo", arXiv 2503.09799), at 20 tokens a
 * parameter and 30 local steps, with each entry tuned. 0 where there is none. */
enum { ISLAND_COUNTS = 4 };
static const struct {
    double parameters, data_parallel, islands[ISLAND_COUNTS]; /* 1, 2, 4 and 8 of them */
} LOSSES[] = {
    {35e6, 3.485, {3.482, 3.508, 3.554, 3.621}},  {90e6, 3.167, {3.162, 3.182, 3.213, 3.265}},
    {180e6, 2.950, {2.943, 2.957, 2.981, 3.019}}, {335e6, 2.784, {2.777, 2.788, 2.808, 2.841}},
    {550e6, 2.653, {2.645, 2.657, 2.673, 2.698}}, {1.3e9, 2.460, {2.451, 2.464, 2.472, 2.493}},
    {2.4e9, 2.326, {2.317, 2.323, 2.332, 2.351}}, {4e9, 2.224, {2.219, 2.220, 2.230}},
    {10e9, 2.090, {2.086, 2.086, 2.096}}};
enum { SIZES = sizeof LOSSES / sizeof LOSSES[0] };
static const double TOKENS_A_PARAMETER = 20, OUTER_MOMENTUM = 0.9;
/* A job within this factor of the paper's length counts as like it. */
static const double LIKE_LENGTH = 2;

static bool compresses_with_loss(const gt_scenario *scenario) {
    return !scenario->compression.spec.compressor->lossless &&
           (scenario->layout.has_outer_steps ||
            !gt_sends_as_computed(&scenario->compression, &scenario->workload));
}

static bool is_exact(const gt_scenario *scenario) {
    const gt_strategy *strategy = &scenario->strategy;
    return !compresses_with_loss(scenario) && strategy->kind != GT_LOCAL_SGD &&
           (strategy->kind != GT_PARAMETER_SERVER || strategy->mode == GT_SERVER_SYNC) &&
           !(scenario->controls & GT_CONTROLS_MEMBERS);
}

/* The column of LOSSES, or -1. */
static int column_of(const gt_layout *layout) {
    for (int column = 0; column < ISLAND_COUNTS && !layout->island_of; column++)
        if (layout->islands == 1 << column)
            return column;
    return -1;
}

/* The first of the two rows that the size lies between. */
static int row_of(double parameters) {
    int row = 0;
    while (row + 2 < SIZES && LOSSES[row + 1].parameters < parameters)
        row++;
    return row;
}

/* NULL if the table covers the scenario. */
static const char *why_outside(const gt_scenario *scenario) {
    const gt_workload *workload = &scenario->workload;
    const gt_strategy *strategy = &scenario->strategy;
    double parameters = workload->language.parameters, length = scenario->budget.samples *
                                                                (double)workload->sequence /
                                                                parameters / TOKENS_A_PARAMETER;
    int column = column_of(&scenario->layout);
    if (compresses_with_loss(scenario))
        return "a lossy compressor";
    if (strategy->kind != GT_LOCAL_SGD || scenario->controls & GT_CONTROLS_MEMBERS)
        return "stale or missing updates";
    if (gt_streams(strategy))
        return "streaming";
    if (strategy->local_steps != GT_PUBLISHED_LOCAL_STEPS)
        return "other than 30 local steps";
    if (strategy->outer_momentum != OUTER_MOMENTUM)
        return "an outer momentum other than 0.9";
    if (!workload->has_architecture || workload->language.architecture.experts > 0 ||
        workload->language.recipe.lora_rank > 0)
        return "other than a dense language model, trained whole";
    if (column < 0)
        return "other than 1, 2, 4 or 8 equal islands";
    if (parameters < LOSSES[0].parameters || parameters > LOSSES[SIZES - 1].parameters ||
        LOSSES[row_of(parameters) + 1].islands[column] == 0)
        return "a model of this size on this many islands";
    if (length > 0 && fabs(log(length)) > log(LIKE_LENGTH))
        return "a job that is far from 20 tokens a parameter";
    return NULL;
}

/* Logarithms of loss are taken to be linear in those of size between two rows. At fixed tokens a
 * parameter, compute grows as the square of the size, so that slope turns a loss into compute. */
static json_t *look_up(const gt_scenario *scenario) {
    double parameters = scenario->workload.language.parameters, gaps[2];
    int row = row_of(parameters), column = column_of(&scenario->layout);
    for (int i = 0; i < 2; i++)
        gaps[i] = log(LOSSES[row + i].islands[column] / LOSSES[row + i].data_parallel);
    double span = log(LOSSES[row + 1].parameters / LOSSES[row].parameters),
           gap = gaps[0] + (gaps[1] - gaps[0]) * log(parameters / LOSSES[row].parameters) / span,
           slope = log(LOSSES[row].data_parallel / LOSSES[row + 1].data_parallel) / span,
           factor = exp(2 * gap / slope);
    return json_pack(
        "{ss sf sf so}", "basis", "published", "loss_increase", expm1(gap), "compute_factor",
        factor, "note",
        json_sprintf("a published figure: a loss of %+.2f%% against data parallelism, "
                     "worth %.2f times the compute, with tuned learning rates (Scaling "
                     "Laws for DiLoCo, arXiv 2503.09799)",
                     100 * expm1(gap), factor));
}

json_t *gt_convergence_of(const gt_scenario *scenario, bool trained) {
    if (trained)
        return json_pack("{ss ss}", "basis", "trained", "note",
                         scenario->workload.stands_in
                             ? "trained here, on a small stand-in for the model that was timed"
                             : "trained here, and part of the time to the target");
    if (is_exact(scenario))
        return json_pack("{ss sf ss}", "basis", "exact", "compute_factor", 1.0, "note",
                         "none, since the updates are those of data parallelism");
    const char *reason = why_outside(scenario);
    if (!reason)
        return look_up(scenario);
    return json_pack(
        "{ss so}", "basis", "unknown", "note",
        json_sprintf("unknown: nothing was trained, and no figure here covers %s", reason));
}

void gt_drop_unknown_cost_warning(json_t *result, const json_t *convergence) {
    json_t *warnings = gt_field_at(result, "warnings");
    bool published = strcmp(gt_field_text(convergence, "basis"), "published") == 0;
    for (size_t i = published ? json_array_size(warnings) : 0; i-- > 0;)
        if (strstr(json_string_value(json_array_get(warnings, i)), "cost in convergence"))
            json_array_remove(warnings, i);
}
