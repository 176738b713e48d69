/* A checked, immutable scenario: everything that an engine needs to know about a job. */
#ifndef GT_SCENARIO_SCENARIO_H
#define GT_SCENARIO_SCENARIO_H

#include "cluster/cluster.h"
#include "cluster/conditions.h"
#include "model/workload.h"
#include "parallel/layout.h"
#include "parallel/strategy.h"
#include "policy/controller.h"
#include "program/program.h"
#include "reduce/compression.h"

#include <math.h>

enum {
    GT_SCENARIO_VERSION = 1,
    GT_MAX_RANKS = 1 << 20,
    GT_MAX_STEPS = 100000000,
    GT_MAX_SPARES = 1000000,
    GT_MAX_NODE_GROUPS = 16384,
    GT_MAX_EVENTS = 16384
};

typedef struct gt_target {
    double accuracy, loss; /* 0 when not set */
    bool stop;
    /* Optional, for a search: ends a job that `stop`s, if after an evaluation it is hopeless. */
    bool (*gives_up)(const void *context, int64_t steps, double time_s, double level);
    const void *context;
} gt_target;

/* What the target is about, as a number that falls as the model learns. */
static inline double gt_level_of(const gt_target *target, double loss, double accuracy) {
    return target->accuracy > 0 ? -accuracy : loss;
}

static inline double gt_target_level(const gt_target *target) {
    return gt_level_of(target, target->loss, target->accuracy);
}

/* The whole job, of which `steps` are a sample. A field is 0 when it is not given. */
typedef struct gt_budget {
    double samples, tokens, epochs, dataset_samples;
    double node_mtbf_s, checkpoint_every_s, checkpoint_s, checkpoint_rate, restart_s, repair_s;
    int64_t spares; /* -1 for the number that costs least */
} gt_budget;

/* A real run of the scenario. A field is 0 when it is not given. */
typedef struct gt_measured {
    double step_s, peak_bytes;
} gt_measured;

/* How the job goes on without some workers. A time is 0 when it is not given. */
typedef struct gt_membership {
    int64_t least_workers;
    double deadline_s, regroup_s;
    bool is_given; /* the scenario has the section */
} gt_membership;

typedef enum gt_detail { GT_DETAIL_AUTO, GT_DETAIL_MESSAGE } gt_detail;

typedef struct gt_scenario {
    char name[GT_TEXT_MAX], currency[GT_TEXT_MAX];
    int64_t version, seed, steps;
    int detail;
    gt_cluster cluster;
    gt_cluster listed; /* all the nodes, where `cluster.use` chooses among them; otherwise empty */
    gt_workload workload;
    gt_strategy strategy;
    gt_layout layout;
    gt_program
        program; /* of each step, if `workload.program` gives one; otherwise it has no roles */
    gt_pool program_pool;
    gt_measured measured;
    int *replica_nodes; /* [workers] where each one's first rank is */
    /* [ranks] with `parallel.batches`: each one's passes over those of the largest batch. */
    double *work_shares;
    gt_compression compression;
    gt_policy_spec policies[GT_MAX_POLICIES];
    int policy_count;
    unsigned controls; /* GT_CONTROLS_* of all the policies, and of `membership` */
    gt_membership membership;
    gt_conditions conditions;
    gt_target target;
    gt_budget budget; /* its `samples` is the length, however that was given */
    json_t *warnings; /* an array of sentences */
    struct {
        size_t first, end;
    } compute_warnings;                    /* those of them that are about modelled compute */
    gt_yaml document;                      /* as read, with the defaults filled in */
    const gt_policy *const *host_policies; /* its source's */
    void *libraries[GT_MAX_POLICIES + 1];
    int library_count;
} gt_scenario;

/* Of the seed, the number of ranks, the workload, the strategy, the compressor and the policies. */
uint64_t gt_scenario_fingerprint(const gt_scenario *scenario);

/* Whether the step's programs follow from an architecture's operators. */
static inline bool gt_has_operators(const gt_scenario *scenario) {
    return gt_has_language_defaults(&scenario->workload) && !scenario->program.roles;
}

/* Whether workers may leave and return. */
static inline bool gt_moves_members(const gt_scenario *scenario) {
    return scenario->controls & GT_CONTROLS_MEMBERS;
}

/* Whether the job counts on surviving the loss of workers, and so pays for a vote in each round. */
static inline bool gt_commits_rounds(const gt_scenario *scenario) {
    return scenario->membership.is_given ||
           (gt_moves_members(scenario) &&
            gt_conditions_have(&scenario->conditions, GT_EVENT_FAILURE));
}

/* The nodes as events number them. */
static inline const gt_cluster *gt_listed_cluster(const gt_scenario *scenario) {
    return scenario->listed.groups ? &scenario->listed : &scenario->cluster;
}

/* The micro-batch that the rank starts with. */
static inline int gt_first_batch(const gt_scenario *scenario, int rank) {
    const gt_layout *layout = &scenario->layout;
    return layout->batches ? layout->batches[gt_worker_of(layout, rank)]
                           : (int)scenario->workload.batch;
}

/* What a batch of its own multiplies the time of a rank's operation by. */
static inline double gt_batch_factor(const gt_scenario *scenario, const gt_op *op, int rank,
                                     int batch) {
    if (op->kind == GT_OP_COMPUTE && scenario->work_shares)
        return scenario->work_shares[rank];
    return op->kind == GT_OP_COMPUTE || op->kind == GT_OP_INPUT || op->task == GT_TASK_EXCHANGE
               ? batch / (double)scenario->workload.batch
               : 1;
}

/* The name of the first, or NULL. */
static inline const char *gt_policy_that_needs_loss(const gt_scenario *scenario) {
    for (int p = 0; p < scenario->policy_count; p++)
        if (scenario->policies[p].policy->controls & GT_NEEDS_LOSS)
            return scenario->policies[p].policy->name;
    return NULL;
}

static inline double gt_step_samples(const gt_scenario *scenario) {
    return (double)gt_turn_samples(&scenario->layout, scenario->workload.batch) *
           (double)scenario->strategy.accumulate;
}

/* What unequal sequences multiply the compute of a rank's micro-batch by. Listed factors go to
 * the first replica's micro-batches, then to the next replica's, and so on through the steps. */
static inline double gt_length_factor(const gt_scenario *scenario, int rank, int64_t step,
                                      int micro_batch) {
    const gt_conditions *conditions = &scenario->conditions;
    int replica = gt_replica_of(&scenario->layout, rank);
    if (conditions->length_factor_count == 0)
        return gt_conditions_length(conditions, replica, step, micro_batch);
    uint64_t turn = (uint64_t)(step * gt_replica_count(&scenario->layout) + replica);
    uint64_t index = turn * (uint64_t)scenario->strategy.accumulate + (uint64_t)micro_batch;
    return conditions->length_factors[index % (uint64_t)conditions->length_factor_count];
}

/* Of the whole job. */
static inline double gt_job_steps(const gt_scenario *scenario) {
    return ceil(scenario->budget.samples / gt_step_samples(scenario) * (1 - 1e-12));
}

/* What a policy sees as a rank is a worker: a whole replica, or an island. */
gt_policy_setup gt_scenario_policy_setup(const gt_scenario *scenario);
/* Settles `reduction: auto`, once the layout and the policies are known. */
void gt_choose_reduction(gt_scenario *scenario);
/* One way, between any two nodes. */
double gt_longest_latency_s(const gt_scenario *scenario);
/* How many ranks exchange a bucket's payloads. */
int gt_compressing_ranks(const gt_scenario *scenario);

#endif
