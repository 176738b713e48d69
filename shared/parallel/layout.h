/* How a model and its batch are divided among the ranks. */
#ifndef GT_PARALLEL_LAYOUT_H
#define GT_PARALLEL_LAYOUT_H

#include "program/mesh.h"

enum { GT_MAX_CHUNKS = 1024 };

#define GT_SCHEDULES "gpipe|1f1b|interleaved|zb-1p|zb-2p|zb-v|dualpipev|dualpipe"
typedef enum gt_schedule_kind {
    GT_GPIPE,
    GT_1F1B,
    GT_INTERLEAVED,
    GT_ZB_1P,
    GT_ZB_2P,
    GT_ZB_V,
    GT_DUALPIPE_V,
    GT_DUALPIPE,
    GT_SCHEDULE_COUNT
} gt_schedule_kind;

/* What sets a schedule apart. schedule.c makes its order of passes from this. */
typedef struct gt_schedule {
    int chunks;           /* of the model on each stage; 0 for as many as `vpp` says */
    bool all_forward;     /* every forward pass comes before any backward pass */
    int warm_up;          /* otherwise: forward passes ahead, for each later stage */
    bool splits_backward; /* into the gradients of the input and of the weights */
    int lag;              /* micro-batches that the second is put off by, for each earlier stage */
    bool overlaps_steps;  /* a later stage may still be finishing a step while the first goes on */
    bool turns_back;      /* the chunks go down the stages and back up */
    bool pairs;           /* most forward passes run together with a backward pass */
    /* DualPipe feeds a pipeline from both ends, so each half of it runs DualPipeV's order, and the
     * halves swap activations at the turn. Its layout has half the stages and twice the replicas.
     */
    bool mirrored;
} gt_schedule;

extern const gt_schedule gt_schedules[GT_SCHEDULE_COUNT];

/* What the host holds in place of the GPU, as bits. */
#define GT_OFFLOADS "optimizer|weights|activations"
enum {
    GT_OFFLOAD_OPTIMIZER = 1,
    GT_OFFLOAD_WEIGHTS = 2,
    GT_OFFLOAD_ACTIVATIONS = 4,
    GT_OFFLOAD_STATE = GT_OFFLOAD_OPTIMIZER | GT_OFFLOAD_WEIGHTS,
    GT_OFFLOAD_LAYERS = GT_OFFLOAD_WEIGHTS | GT_OFFLOAD_ACTIVATIONS, /* copied around each pass */
    GT_OFFLOAD_ALL = GT_OFFLOAD_STATE | GT_OFFLOAD_LAYERS
};

/* The groups of a layout's mesh, by their place in its table. */
typedef enum gt_axis_name {
    GT_AXIS_DATA,           /* ranks with the same weights, or with shards of one copy of them */
    GT_AXIS_COPIES,         /* the same shard in each copy, under hybrid sharding */
    GT_AXIS_EXPERT_DATA,    /* as GT_AXIS_DATA, for the weights of routed experts */
    GT_AXIS_EXPERT_COPIES,  /* as GT_AXIS_COPIES, likewise */
    GT_AXIS_TENSOR,         /* parts of the same layers */
    GT_AXIS_CONTEXT,        /* parts of the same sequences */
    GT_AXIS_EXPERT_TENSOR,  /* parts of the same experts, where that is not GT_AXIS_TENSOR */
    GT_AXIS_EXPERT,         /* different experts of the same layers */
    GT_AXIS_EXPERT_DOMAINS, /* of those, the ranks with one place in their NVLink domains */
    GT_AXIS_EXPERT_INSIDE,  /* and the ranks of one domain */
    GT_AXIS_MIRROR,         /* the two halves of a mirrored pipeline */
    GT_AXIS_ISLANDS,        /* the same place in each island, for the outer step */
    GT_AXIS_NEXT_STAGE,     /* pairs along the pipeline */
    GT_AXIS_PREVIOUS_STAGE, /* and back */
    GT_AXES
} gt_axis_name;

typedef struct gt_axes {
    gt_axis of[GT_AXES], stages;
} gt_axes;

/* Ranks are numbered with tp fastest, then cp, dp, pp and the islands. An axis not in use is 1. For
 * routed experts, a stage's ranks are numbered afresh: expert_tp fastest, then ep and their copies.
 */
typedef struct gt_layout {
    int64_t tp, cp, dp, pp, islands;
    bool has_outer_steps; /* local SGD, even on one island */
    /* Islands that differ in size are cut into equal blocks, each a mesh of the axes above. Both
     * arrays are [blocks], and NULL for equal islands, which are one block each. The second is 0
     * for an island's first block, which alone talks to other islands, and differs for all others.
     */
    int blocks, *island_of, *exchange_of;
    int64_t ep;
    int64_t expert_tp; /* 0 where it is `tp` */
    int dispatcher, cp_kind;
    int64_t shard; /* of dp · cp, the ranks that share one copy */
    int64_t zero;
    int64_t vpp; /* chunks of the model on each stage */
    int schedule;
    bool sequence_parallel, tp_overlap, ep_overlap;
    int offload;        /* GT_OFFLOAD_ bits */
    int64_t mtp_layers; /* of the model; they go with its head */
    bool even_stages;   /* a what-if: each stage computes for as long as the mean of them */
    double expert_imbalance;
    int64_t *chunk_layers; /* [pp · vpp] as the user splits them, or NULL */
    int64_t *recomputed;   /* [pp] the layers that each of a stage's chunks recomputes, or NULL */
    int *batches;          /* [workers] each one's micro-batch, or NULL if they are equal */

    /* gt_place_layout fills these from the cluster. */
    int64_t domain;           /* ranks that NVLink joins */
    double nic_rate;          /* of each rank */
    double host_link_rate;    /* of each rank's copies, in each direction */
    bool host_link_is_shared; /* with collectives, as GPUs without NVLink have it */
    double host_memory_rate;  /* each rank's share of what an update on the host reaches */
    double dispatcher_share;  /* of a GPU, that the dispatcher's kernels take; 0 for NCCL's own */
} gt_layout;

/* Fills dp, and shard if it is 0, and checks that the axes divide a block of this many ranks. An
 * error has no position, and gives the nearest values that work; `*key` names the axis at fault. */
gt_status gt_layout_finish(gt_layout *layout, int block_ranks, const char **key, gt_error *error);
gt_axes gt_axes_of(const gt_layout *layout);
/* Each stage is a role, and each axis that has several ranks gets a stream. With offloading, the
 * last two streams copy to the host and from it. */
gt_mesh gt_mesh_of(const gt_layout *layout);

/* Whether forward and backward passes alternate, so that `ep_overlap` can run them together. */
static inline bool gt_can_pair(const gt_schedule *schedule) {
    return schedule->pairs || !(schedule->all_forward || schedule->splits_backward);
}

static inline const gt_schedule *gt_schedule_of(const gt_layout *layout) {
    return &gt_schedules[layout->schedule];
}

static inline int64_t gt_expert_tp(const gt_layout *layout) {
    return layout->expert_tp > 0 ? layout->expert_tp : layout->tp;
}

/* The ranks that hold one copy of a layer's experts. */
static inline int64_t gt_expert_ranks(const gt_layout *layout) {
    return layout->ep * gt_expert_tp(layout);
}

/* Whether the ranks that share a copy of the model have whole copies of the experts, or the
 * reverse. */
static inline bool gt_shards_nest(const gt_layout *layout) {
    int64_t sharing = layout->shard * layout->tp;
    return sharing % gt_expert_ranks(layout) == 0 || gt_expert_ranks(layout) % sharing == 0;
}

/* The NVLink domains that a group of ep spans. */
int64_t gt_ep_domains(const gt_layout *layout);

/* What the user's `pp` is to the layout's, and the layout's dp to the user's. */
static inline int gt_mirrors(const gt_layout *layout) {
    return gt_schedule_of(layout)->mirrored ? 2 : 1;
}

/* The ranks that work on one micro-batch. */
static inline int gt_replica_ranks(const gt_layout *layout) {
    return (int)(layout->tp * layout->cp * layout->pp);
}

static inline int gt_block_count(const gt_layout *layout) {
    return layout->island_of ? layout->blocks : (int)layout->islands;
}

static inline int gt_block_ranks(const gt_layout *layout) {
    return gt_replica_ranks(layout) * (int)layout->dp;
}

static inline int gt_island_of(const gt_layout *layout, int rank) {
    int block = rank / gt_block_ranks(layout);
    return layout->island_of ? layout->island_of[block] : block;
}

/* Whether the rank is in its island's first block. */
static inline bool gt_exchanges(const gt_layout *layout, int rank) {
    return !layout->exchange_of || layout->exchange_of[rank / gt_block_ranks(layout)] == 0;
}

/* For the island after the last, the count of ranks. */
int gt_first_rank_of_island(const gt_layout *layout, int island);

static inline int gt_island_ranks(const gt_layout *layout, int island) {
    return gt_first_rank_of_island(layout, island + 1) - gt_first_rank_of_island(layout, island);
}

static inline int gt_replica_count(const gt_layout *layout) {
    return (int)layout->dp * gt_block_count(layout);
}

static inline int gt_replica_of(const gt_layout *layout, int rank) {
    if (gt_replica_ranks(layout) == 1)
        return rank;
    int64_t place = rank / (layout->tp * layout->cp);
    return (int)(place / (layout->dp * layout->pp) * layout->dp + place % layout->dp);
}

static inline int gt_first_rank_of(const gt_layout *layout, int replica) {
    return (int)((replica / layout->dp * layout->dp * layout->pp + replica % layout->dp) *
                 layout->tp * layout->cp);
}

/* A worker is what a policy sees as a rank: an island of local SGD, and otherwise a replica. */
static inline int gt_worker_count(const gt_layout *layout) {
    return layout->has_outer_steps ? (int)layout->islands : gt_replica_count(layout);
}

static inline int gt_worker_of(const gt_layout *layout, int rank) {
    return layout->has_outer_steps ? gt_island_of(layout, rank) : gt_replica_of(layout, rank);
}

static inline int gt_first_rank_of_worker(const gt_layout *layout, int worker) {
    return layout->has_outer_steps ? gt_first_rank_of_island(layout, worker)
                                   : gt_first_rank_of(layout, worker);
}

/* The samples of one micro-batch on every replica. `batch` is theirs where they are equal. */
int64_t gt_turn_samples(const gt_layout *layout, int64_t batch);

/* Whether a rank holds, or computes, only a part of what a whole replica would. */
static inline bool gt_divides_model(const gt_layout *layout) {
    return gt_replica_ranks(layout) > 1 || gt_expert_ranks(layout) > 1 ||
           layout->shard < layout->dp;
}

/* Whether the weights and the optimiser's state of a whole replica are not on one GPU. */
static inline bool gt_spreads_state(const gt_layout *layout) {
    return layout->zero > 0 || layout->pp > 1 || layout->offload & GT_OFFLOAD_OPTIMIZER;
}

/* Whether some island has several replicas. */
static inline bool gt_has_wide_islands(const gt_layout *layout) {
    return layout->has_outer_steps && gt_replica_count(layout) > layout->islands;
}

/* Whether it needs more than one group of all the ranks. */
static inline bool gt_has_axes(const gt_layout *layout) {
    return gt_divides_model(layout) || gt_has_wide_islands(layout);
}

/* Chunks are numbered in the order of the forward pass. */
static inline int gt_stage_of_chunk(const gt_layout *layout, int chunk) {
    int stages = (int)layout->pp;
    return gt_schedule_of(layout)->turns_back && chunk >= stages ? 2 * stages - 1 - chunk
                                                                 : chunk % stages;
}

/* The layers of a chunk, of a model that has `layers` besides any embedding and head. With
 * `has_ends`, those two may each take a layer's place, and a layer that predicts further takes two.
 */
int gt_layers_of_chunk(const gt_layout *layout, int layers, bool has_ends, int chunk);

/* The end of the chunk that starts at `first`, among `count` layers with any embedding and head. */
static inline int gt_chunk_end(const gt_layout *layout, int count, bool has_ends, int chunk,
                               int first) {
    return first + gt_layers_of_chunk(layout, count - 2 * has_ends, has_ends, chunk) +
           has_ends * ((chunk == 0) + (chunk == layout->pp * layout->vpp - 1));
}

/* Whether every chunk gets a layer, or at least the embedding or the head. */
bool gt_chunks_have_layers(const gt_layout *layout, int layers, bool has_ends);

#endif
