/* Policies: pure state machines that turn agreed observations into a decision for the next step. */
#ifndef GRADTWIN_POLICY_H
#define GRADTWIN_POLICY_H

#include "gradtwin/codec.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What does not change during a job. */
typedef struct gt_policy_setup {
    int ranks;
    const int *node_of; /* [ranks] */
    int batch;          /* samples per rank in the scenario */
    int64_t steps;
    bool trains;         /* observations have a loss and a learning rate */
    double level;        /* the compressor's own level; 0 if it has none */
    bool level_is_bits;  /* the level is bits / 32, and not a share kept */
    double dense_bytes;  /* of the gradient */
    double rejoin_bytes; /* of the weights and optimiser state that a returning rank needs */
    double link_rate;    /* bytes a second of the slowest link, as the scenario states it */
    int64_t local_steps; /* the steps that one observation covers under local SGD; otherwise 0 */
    /* What it takes the ranks to agree on an observation: latencies, and bytes one after another.
     */
    double agreement_s, agreement_bytes;
    const int *most_batch;  /* [ranks] the samples that fit in each one's memory; may be NULL */
    const int *first_batch; /* [ranks] where the scenario's are unequal; `batch` is the largest */
} gt_policy_setup;

typedef struct gt_rank_observation {
    double compute_s; /* the passes and the update; NAN if it did not report */
    double link_rate; /* bytes a second at a probe in this step; NAN without one */
    int batch;        /* the samples that compute_s is for */
    bool member;      /* it took part in the step */
    bool down;        /* its node has failed */
} gt_rank_observation;

/* One step, as all ranks agreed on it. */
typedef struct gt_observation {
    int64_t step;
    double time_s;                   /* when the step ended */
    double communication_s;          /* in collectives, without the wait for late ranks */
    double compression_s;            /* encoding and decoding, the mean over ranks */
    double hideable_s;               /* compute that ran after the first collective could start */
    double payload_bytes;            /* the encoded gradient, the mean over ranks */
    double traffic_bytes;            /* sent by a rank, the mean over ranks */
    double loss, learning_rate;      /* NAN where the job has none */
    const gt_rank_observation *rank; /* [ranks] */
} gt_observation;

/* One entry of the record of decisions. */
typedef struct gt_action {
    const char *action; /* "exclude", "rejoin", "set-keep", ... */
    int rank;           /* -1 if it is about no single rank */
    const char *key;    /* the name of `value` in results, such as "keep"; NULL for none */
    double value;
    const char *reason; /* a sentence for a person */
} gt_action;

/* What the next step does. A policy gets the decision in force and edits it. */
typedef struct gt_decision {
    double level;      /* in (0, 1]; 0 means the compressor's own settings */
    bool compress;     /* false sends plain float32 */
    bool probe_links;  /* time every rank's link in the next step */
    bool redistribute; /* members take turns on the shards of those left out */
    bool *member;      /* [ranks] who takes part; never nobody */
    int *batch;        /* [ranks] samples, from 1 to GT_BATCH_GROWTH times the scenario's */
    /* Call this for every change, to put it on record. */
    void (*explain)(struct gt_decision *decision, const gt_action *action);
    /* Agreeing takes time, so a policy may go without an observation for this many steps. It is 0
     * when `decide` is called, and the least that any policy leaves here counts. */
    int64_t quiet_steps;
    const char *fault; /* a policy that cannot go on says why here, which ends the job */
} gt_decision;

enum { GT_BATCH_GROWTH = 4 };

/* What a policy may change and what it needs, so that a job where it cannot work is refused. */
enum { GT_CONTROLS_LEVEL = 1, GT_CONTROLS_MEMBERS = 2, GT_CONTROLS_BATCH = 4, GT_NEEDS_LOSS = 8 };

/* `config` is the struct that `options` fills. The state is zero at first and holds no pointers:
 * it is copied to returning ranks and into checkpoints. */
typedef struct gt_policy {
    const char *name, *help;
    const gt_option *options;
    unsigned controls;
    /* Optional: refuses settings that contradict each other or the job. */
    gt_status (*check)(const void *config, const gt_policy_setup *setup, gt_error *error);
    size_t (*state_bytes)(const void *config, const gt_policy_setup *setup);
    /* Optional: the decision for the first step. */
    void (*start)(const void *config, const gt_policy_setup *setup, void *state,
                  gt_decision *decision);
    void (*decide)(const void *config, const gt_policy_setup *setup, void *state,
                   const gt_observation *seen, gt_decision *decision);
} gt_policy;

/* Built-in policies by position or name; NULL past the last or for an unknown name. */
const gt_policy *gt_policy_at(size_t index);
const gt_policy *gt_policy_find(const char *name);

/* A shared library named by a scenario's `library` key exports `gt_plugin_exports`. */
enum { GT_PLUGIN_VERSION = 1 };

typedef struct gt_plugin {
    int version; /* GT_PLUGIN_VERSION */
    const gt_policy *policy;
    const gt_compressor *compressor;
} gt_plugin;

#ifdef __cplusplus
}
#endif
#endif
