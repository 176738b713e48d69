/* Checks a layout, and lays it out as a mesh. */
#include "parallel/layout.h"

#include "model/nearest.h"
#include "model/setup.h"

#include <inttypes.h>

/* GPipe (Huang et al. 2019), 1F1B and its interleaved form (Narayanan et al. 2021), and the
 * handcrafted zero-bubble schedules ZB-H1, ZB-H2 and ZB-V (Qi et al. 2024), DualPipe (DeepSeek-V3's
 * report) and its half, DualPipeV. */
const gt_schedule gt_schedules[GT_SCHEDULE_COUNT] = {
    [GT_GPIPE] = {.chunks = 1, .all_forward = true},
    [GT_1F1B] = {.chunks = 1, .warm_up = 1},
    [GT_INTERLEAVED] = {.warm_up = 2},
    [GT_ZB_1P] = {.chunks = 1, .warm_up = 1, .splits_backward = true, .lag = 1},
    [GT_ZB_2P] =
        {.chunks = 1, .warm_up = 2, .splits_backward = true, .lag = 2, .overlaps_steps = true},
    [GT_ZB_V] = {.chunks = 2, .splits_backward = true, .overlaps_steps = true, .turns_back = true},
    [GT_DUALPIPE_V] = {.chunks = 2, .splits_backward = true, .turns_back = true, .pairs = true},
    [GT_DUALPIPE] = {
        .chunks = 2, .splits_backward = true, .turns_back = true, .pairs = true, .mirrored = true}};

static gt_status check_divides(const char *axis, int64_t size, int64_t whole, const char *what,
                               const char **key, gt_error *error) {
    if (whole % size == 0)
        return GT_OK;
    *key = axis;
    return GT_FAIL(error, GT_ERR_INPUT, "%s %" PRId64 " does not divide the %" PRId64 " %s; use %s",
                   axis, size, whole, what, gt_nearest_divisors(whole, size).text);
}

/* `replicas` is dp · cp as the user counts them. */
static gt_status check_experts(const gt_layout *layout, int64_t replicas, const char **key,
                               gt_error *error) {
    int64_t stage = replicas * layout->tp, each = gt_expert_tp(layout);
    GT_TRY(check_divides("expert_tp", each, stage, "ranks of a stage", key, error));
    if (stage % gt_expert_ranks(layout) == 0)
        return GT_OK;
    *key = "ep";
    const char *what = each == layout->tp ? "ranks of dp times cp" : "ranks that expert_tp leaves";
    return GT_FAIL(error, GT_ERR_INPUT,
                   "ep %" PRId64 " does not divide the %" PRId64 " %s; use %s%s", layout->ep,
                   stage / each, what, gt_nearest_divisors(stage / each, layout->ep).text,
                   stage % layout->ep == 0
                       ? ", or expert_tp: 1, which spreads whole experts over the ranks of tp too"
                       : "");
}

gt_status gt_layout_finish(gt_layout *layout, int block_ranks, const char **key, gt_error *error) {
    int64_t left = block_ranks, mirrors = gt_mirrors(layout);
    GT_TRY(check_divides("tp", layout->tp, left, "ranks", key, error));
    left /= layout->tp;
    GT_TRY(check_divides("pp", layout->pp * mirrors, left,
                         layout->tp > 1 ? "ranks that tp leaves" : "ranks", key, error));
    left /= layout->pp;
    GT_TRY(
        check_divides("cp", layout->cp, left / mirrors, "ranks that tp and pp leave", key, error));
    layout->dp = left / layout->cp;
    GT_TRY(check_experts(layout, left / mirrors, key, error));
    layout->shard = layout->shard ? layout->shard : left;
    GT_TRY(check_divides("shard", layout->shard, left, "ranks of dp times cp", key, error));
    if (gt_shards_nest(layout))
        return GT_OK;
    *key = "shard";
    return GT_FAIL(error, GT_ERR_INPUT,
                   "one of shard %" PRId64 " and ep %" PRId64
                   " must divide the other; use shard %" PRId64,
                   layout->shard, layout->ep, left);
}

int64_t gt_ep_domains(const gt_layout *layout) {
    int64_t inside = layout->ep;
    while (inside > 1 &&
           (layout->ep % inside != 0 || layout->domain % (inside * gt_expert_tp(layout)) != 0))
        inside--;
    return inside > 1 ? layout->ep / inside : layout->ep;
}

static gt_axis axis_of(int64_t size, int64_t stride) {
    return (gt_axis){.size = (int)size, .stride = (int)stride};
}

gt_axes gt_axes_of(const gt_layout *layout) {
    int64_t tp = layout->tp, ep = layout->ep, shard = layout->shard;
    int64_t data = layout->dp * layout->cp, etp = gt_expert_tp(layout), experts = ep * etp;
    int64_t expert_shard = shard * tp > experts ? shard * tp / experts : 1;
    bool own_mesh = ep > 1 || etp != tp;
    int64_t domains = layout->dispatcher != GT_ALL_TO_ALL ? gt_ep_domains(layout) : 1;
    bool forwards = domains > 1 && domains < ep;
    gt_axis stages = axis_of(layout->pp, tp * data), next = stages, previous = stages;
    next.shift = layout->pp > 1;
    previous.shift = -next.shift;
    gt_axes axes = {
        .stages = stages,
        .of = {[GT_AXIS_DATA] = axis_of(shard, tp),
               [GT_AXIS_COPIES] = axis_of(data / shard, tp * shard),
               [GT_AXIS_EXPERT_DATA] = axis_of(own_mesh ? expert_shard : 1, experts),
               [GT_AXIS_EXPERT_COPIES] = axis_of(own_mesh ? data * tp / experts / expert_shard : 1,
                                                 experts * expert_shard),
               [GT_AXIS_TENSOR] = axis_of(tp, 1),
               [GT_AXIS_CONTEXT] = axis_of(layout->cp, tp),
               [GT_AXIS_EXPERT_TENSOR] = axis_of(etp != tp ? etp : 1, 1),
               [GT_AXIS_EXPERT] = axis_of(forwards ? 1 : ep, etp),
               [GT_AXIS_EXPERT_DOMAINS] = axis_of(forwards ? domains : 1, experts / domains),
               [GT_AXIS_EXPERT_INSIDE] = axis_of(forwards ? ep / domains : 1, etp),
               [GT_AXIS_MIRROR] = axis_of(gt_mirrors(layout), tp * data / gt_mirrors(layout)),
               [GT_AXIS_ISLANDS] = axis_of(gt_block_count(layout), gt_block_ranks(layout)),
               [GT_AXIS_NEXT_STAGE] = next,
               [GT_AXIS_PREVIOUS_STAGE] = previous}};
    if (layout->island_of) { /* each block holds one copy, so an island's copies are its blocks */
        gt_axis copies = axes.of[GT_AXIS_ISLANDS];
        copies.section_of = layout->island_of;
        axes.of[GT_AXIS_ISLANDS].section_of = layout->exchange_of;
        axes.of[GT_AXIS_COPIES] = copies;
        if (own_mesh)
            axes.of[GT_AXIS_EXPERT_COPIES] = copies;
    }
    return axes;
}

gt_mesh gt_mesh_of(const gt_layout *layout) {
    static const struct {
        const char *label, *receive_label;
        gt_idle_kind idle;
    } ROWS[GT_AXES] = {[GT_AXIS_DATA] = {.label = "dp", .idle = GT_IDLE_DATA},
                       [GT_AXIS_COPIES] = {.label = "dp copies", .idle = GT_IDLE_DATA},
                       [GT_AXIS_EXPERT_DATA] = {.label = "expert dp", .idle = GT_IDLE_DATA},
                       [GT_AXIS_EXPERT_COPIES] = {.label = "expert copies", .idle = GT_IDLE_DATA},
                       [GT_AXIS_TENSOR] = {.label = "tp", .idle = GT_IDLE_TENSOR},
                       [GT_AXIS_CONTEXT] = {.label = "cp", .idle = GT_IDLE_CONTEXT},
                       [GT_AXIS_EXPERT_TENSOR] = {.label = "expert tp", .idle = GT_IDLE_TENSOR},
                       [GT_AXIS_EXPERT] = {.label = "ep", .idle = GT_IDLE_EXPERT},
                       [GT_AXIS_EXPERT_DOMAINS] = {.label = "ep across", .idle = GT_IDLE_EXPERT},
                       [GT_AXIS_EXPERT_INSIDE] = {.label = "ep inside", .idle = GT_IDLE_EXPERT},
                       [GT_AXIS_MIRROR] = {.label = "pp turn", .idle = GT_IDLE_PIPELINE},
                       [GT_AXIS_ISLANDS] = {.label = "islands", .idle = GT_IDLE_DATA},
                       [GT_AXIS_NEXT_STAGE] = {"pp+", "from pp-", GT_IDLE_PIPELINE},
                       [GT_AXIS_PREVIOUS_STAGE] = {"pp-", "from pp+", GT_IDLE_PIPELINE}};
    gt_axes axes = gt_axes_of(layout);
    gt_mesh mesh = gt_plain_mesh(gt_block_ranks(layout) * gt_block_count(layout));
    mesh.roles = axes.stages;
    mesh.role_count = axes.stages.size;
    for (int axis = 0; axis < GT_AXES; axis++) {
        bool has_own = axis != GT_AXIS_DATA && axes.of[axis].size > 1 && gt_has_axes(layout);
        int stream = has_own ? gt_mesh_add_stream(&mesh, ROWS[axis].label, ROWS[axis].idle)
                             : GT_STREAM_GRADIENTS;
        if (has_own && ROWS[axis].idle == GT_IDLE_EXPERT)
            mesh.streams[stream].gpu_share = layout->dispatcher_share;
        gt_mesh_add_group(&mesh, (gt_mesh_group){.label = ROWS[axis].label,
                                                 .ranks = axes.of[axis],
                                                 .stream = stream,
                                                 .receive_stream = stream});
    }
    for (int axis = GT_AXIS_NEXT_STAGE; layout->pp > 1 && axis < GT_AXES; axis++)
        mesh.groups[axis].receive_stream =
            gt_mesh_add_stream(&mesh, ROWS[axis].receive_label, ROWS[axis].idle);
    if (layout->offload) {
        gt_mesh_add_stream(&mesh, "to host", GT_IDLE_HOST);
        gt_mesh_add_stream(&mesh, "from host", GT_IDLE_HOST);
    }
    return mesh;
}

int gt_first_rank_of_island(const gt_layout *layout, int island) {
    int block = layout->island_of ? 0 : island;
    while (layout->island_of && block < layout->blocks && layout->island_of[block] < island)
        block++;
    return block * gt_block_ranks(layout);
}

int64_t gt_turn_samples(const gt_layout *layout, int64_t batch) {
    if (!layout->batches)
        return gt_replica_count(layout) * batch;
    int64_t sum = 0;
    for (int worker = 0; worker < gt_worker_count(layout); worker++)
        sum += layout->batches[worker];
    return sum * (gt_replica_count(layout) / gt_worker_count(layout));
}

int gt_layers_of_chunk(const gt_layout *layout, int layers, bool has_ends, int chunk) {
    int chunks = (int)(layout->pp * layout->vpp), last = chunks - 1;
    if (layout->chunk_layers)
        return (int)layout->chunk_layers[chunk];
    int after = 1 + 2 * (int)layout->mtp_layers, places = layers + after;
    if (layout->mtp_layers > 0 && chunks > 1) { /* the first chunks take what is left over */
        int own = places / chunks > after ? places / chunks - after : 0;
        return chunk == last ? own : (layers - own) / last + (chunk < (layers - own) % last);
    }
    if (has_ends && layers % chunks != 0 && (layers + 2) % chunks == 0)
        return (layers + 2) / chunks - (chunk == 0) - (chunk == last);
    /* What is left over goes to the middle chunks, then to the first. The last has the head. */
    int turn = chunk == last ? last : chunk == 0 ? last - 1 : chunk - 1;
    return layers / chunks + (turn < layers % chunks);
}

bool gt_chunks_have_layers(const gt_layout *layout, int layers, bool has_ends) {
    int chunks = (int)(layout->pp * layout->vpp);
    for (int chunk = has_ends; chunk < chunks - has_ends; chunk++)
        if (gt_layers_of_chunk(layout, layers, has_ends, chunk) == 0)
            return false;
    return true;
}
