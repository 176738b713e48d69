/* A move is a copy of its candidate with other layers, and the step that it must beat. */
#include "search/plan_moves.h"

#include "record/fields.h"

enum { LEADERS = 3 };
/* Plans so near the best may overtake it, and a move must save so much. */
static const double NEAR = 1.05, WORTH_A_MOVE = 0.998;

/* NULL if the chunk has none to give. The embedding or the head can be alone in theirs. */
static json_t *moved(const json_t *layers, size_t from, size_t to) {
    json_int_t count = json_integer_value(json_array_get(layers, from));
    if (from == to || count <= (from > 0 && from + 1 < json_array_size(layers)))
        return NULL;
    json_t *copy = json_deep_copy(layers), *grown = json_array_get(copy, to);
    json_integer_set(json_array_get(copy, from), count - 1);
    json_integer_set(grown, json_integer_value(grown) + 1);
    return copy;
}

static bool is_listed(const json_t *candidates, const json_t *move) {
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *each = json_array_get(candidates, i);
        if (json_equal(json_object_get(each, "set"), json_object_get(move, "set")) &&
            json_object_get(each, "taken") == json_object_get(move, "taken"))
            return true;
    }
    return false;
}

static void enter_moves_of(gt_contest *c, json_t *cluster, json_t *candidate) {
    json_t *layers = json_incref(json_object_get(candidate, "movable")),
           *candidates = json_object_get(cluster, "candidates");
    double to_beat_s = WORTH_A_MOVE * gt_field(candidate, "plan.result.step_time_s.mean");
    size_t chunks = json_array_size(layers);
    json_object_del(candidate, "movable");
    for (size_t i = 0; i < chunks * chunks; i++) {
        json_t *own = moved(layers, i / chunks, i % chunks);
        if (!own)
            continue;
        json_t *move = json_copy(candidate), *set = json_copy(json_object_get(candidate, "set"));
        json_object_set(set, "parallel.layers", own);
        json_object_del(move, "plan");
        json_object_update_new(
            move, json_pack("{so so sf}", "set", set, "movable", own, "to_beat_s", to_beat_s));
        if (!is_listed(candidates, move) && json_array_append(candidates, move) == 0)
            gt_enter(c, cluster, move);
        json_decref(move);
    }
    json_decref(layers);
}

void gt_enter_moves(gt_contest *c) {
    double near_s = NEAR * gt_field(json_array_get(c->plans, 0), "result.step_time_s.mean");
    for (size_t i = 0; i < LEADERS * json_array_size(c->clusters); i++) {
        json_t *cluster = json_array_get(c->clusters, i / LEADERS),
               *candidate = gt_candidate_of(cluster, json_array_get(c->plans, i % LEADERS));
        if (gt_field(candidate, "plan.result.step_time_s.mean") <= near_s)
            enter_moves_of(c, cluster, candidate);
    }
}

bool gt_is_futile_move(const gt_contest *c, const json_t *trial) {
    const json_t *result = gt_field_at(json_array_get(gt_field_at(trial, "result"), 0), "result");
    double usable_bytes =
        (1 - c->request->settings.headroom) * gt_field(result, "memory.capacity_bytes");
    return gt_field_at(trial, "candidate.to_beat_s") &&
           !(gt_field(result, "step_time_s.mean") < gt_field(trial, "candidate.to_beat_s") &&
             gt_field(result, "memory.needed_bytes") <= usable_bytes);
}
