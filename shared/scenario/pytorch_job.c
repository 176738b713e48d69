/* What a PyTorch job cannot be, and how its model relates to the one that is timed. */
#include "scenario/pytorch_job.h"

#include "formats/reader.h"

#include <math.h>

/* A timed model whose size is within this share of the user's is taken to be that one. */
static const double SAME_SIZE = 0.1;

gt_status gt_check_pytorch_job(const gt_scenario *scenario, gt_error *error) {
    const gt_layout *layout = &scenario->layout;
    const gt_yaml_node *root = scenario->document.root, *strategy = gt_yaml_get(root, "strategy");
    const struct {
        const char *key;
        int64_t size;
    } axes[] = {{"tp", layout->tp}, {"pp", layout->pp}, {"cp", layout->cp}, {"ep", layout->ep}};
    for (size_t i = 0; i < sizeof axes / sizeof axes[0]; i++)
        if (axes[i].size > 1)
            return GT_FAIL_IN(error, gt_place_of(gt_yaml_get(root, "parallel"), axes[i].key),
                              "a PyTorch job can take data parallelism, sharded or not, but not %s "
                              "%d; `gradtwin export` gives a framework's settings for that",
                              axes[i].key, (int)axes[i].size);
    if (scenario->strategy.kind == GT_PARAMETER_SERVER)
        return GT_FAIL_IN(error, gt_place_of(strategy, "kind"),
                          "a PyTorch job can take allreduce, sharded or local-sgd, but not "
                          "parameter-server");
    if (layout->island_of)
        return GT_FAIL_IN(error, gt_place_of(strategy, "island"),
                          "a PyTorch job needs islands of one size");
    if (scenario->strategy.kind == GT_SHARDED && scenario->compression.min_bytes > 0)
        return GT_FAIL_IN(error, gt_place_of(gt_yaml_get(root, "compressor"), "min_size"),
                          "'min_size' needs whole tensors, and FSDP cuts them");
    return GT_OK;
}

static gt_status check_passes(const gt_scenario *scenario, gt_error *error) {
    const gt_strategy *strategy = &scenario->strategy;
    if (!gt_reduces_each_micro_batch(strategy) || strategy->accumulate == 1 ||
        scenario->layout.has_outer_steps ||
        scenario->compression.spec.compressor == gt_compressor_find("none"))
        return GT_OK;
    return GT_FAIL_IN(error,
                      gt_place_of(gt_yaml_get(scenario->document.root, "compressor"), "kind"),
                      "this would compress each micro-batch's gradient, and a Training's loss is "
                      "that of a whole step; set strategy.reduce to step");
}

gt_status gt_adopt_user_model(gt_scenario *scenario, gt_error *error) {
    gt_workload *workload = &scenario->workload;
    const gt_shape *shapes;
    size_t count;
    GT_TRY(gt_check_pytorch_job(scenario, error));
    GT_TRY(check_passes(scenario, error));
    GT_TRY(gt_user_model_status(workload->user_model->describe(scenario->seed, workload->batch,
                                                               scenario->layout.has_outer_steps,
                                                               &shapes, &count),
                                error));
    gt_profile timed = workload->profile;
    GT_TRY(gt_profile_with_tensors(&timed, shapes, count, &workload->trained, error));
    workload->trains = true;
    workload->stands_in =
        fabs((double)timed.parameters / (double)workload->trained.parameters - 1) > SAME_SIZE;
    if (workload->stands_in)
        return GT_OK;
    gt_status status = gt_profile_with_tensors(&timed, shapes, count, &workload->profile, error);
    gt_profile_free(&timed);
    return status;
}
