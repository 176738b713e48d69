/* Moves a collective's bytes between the members' buffers, adding in the executor's order. */
#include "sim/network/movement.h"

#include <math.h>
#include <string.h>

static void copy(void *to, size_t to_offset, const void *from, size_t from_offset, size_t bytes) {
    if (to && from && to != from) /* ranks in one process may share an array */
        memcpy((char *)to + to_offset, (const char *)from + from_offset, bytes);
}

static void move_payloads(gt_collective *const *members) {
    const gt_collective *collective = members[0];
    const gt_group *group = collective->group;
    size_t count = (size_t)group->count, stride = collective->stride;
    for (size_t from = 0; from < count; from++) {
        const gt_collective *source = members[from];
        if (collective->kind == GT_SHIFT_PAYLOAD) {
            gt_collective *target = members[(from + 1) % count];
            target->sizes[0] = source->input_sizes[0];
            copy(target->data, 0, source->input, 0, target->sizes[0]);
            continue;
        }
        for (size_t to = 0; to < count; to++) {
            gt_collective *target = members[to];
            if (collective->kind == GT_EXCHANGE_PAYLOADS) {
                target->sizes[from] = source->input_sizes[to];
                copy(target->data, from * stride, source->input, to * stride, target->sizes[from]);
            } else if (to != from) {
                target->sizes[from] = source->sizes[from];
                copy(target->data, from * stride, source->data, from * stride, target->sizes[from]);
            }
        }
    }
}

static void move_round(gt_collective *const *members, const gt_plan *plan, const gt_phase *phase,
                       int round) {
    const gt_group *group = plan->group;
    for (int member = 0; member < group->count; member++) {
        const gt_collective *own = members[member];
        size_t width = gt_element_bytes(own->element);
        gt_transfer transfers[GT_MAX_TRANSFERS];
        int count = gt_phase_transfers(group, plan->count, phase, round, member, transfers);
        for (const gt_transfer *t = transfers; t < transfers + count; t++) {
            const char *source = members[t->peer]->data;
            size_t offset = t->range.offset * width;
            if (!t->sends && t->adds)
                gt_elements_add(own->element, (char *)own->data + offset, source + offset,
                                t->range.count);
            else if (!t->sends)
                copy(own->data, offset, source, offset, t->range.count * width);
        }
    }
}

void gt_move_data(gt_collective *const *members, const gt_plan *plan) {
    const gt_collective *collective = members[0];
    const gt_group *group = collective->group;
    if (collective->kind >= GT_GATHER_PAYLOADS) {
        move_payloads(members);
        return;
    }
    if (!collective->data)
        return;
    for (int member = 0; member < group->count; member++) {
        const gt_collective *own = members[member];
        if (own->input != own->data)
            copy(own->data, 0, own->input, 0, own->count * gt_element_bytes(own->element));
    }
    for (const gt_phase *phase = plan->phases; phase < plan->phases + plan->phase_count; phase++)
        for (int round = 0; round < phase->rounds; round++)
            move_round(members, plan, phase, round);
}

/* A round lasts as long as its largest payload takes, except where all pairs share the links. */
void gt_measure_collective(gt_collective *const *members, double *planned_bytes,
                           double *wire_bytes) {
    gt_collective_kind kind = members[0]->kind;
    int count = members[0]->group->count;
    double largest = (double)(members[0]->count * gt_element_bytes(members[0]->element)),
           mean = largest;
    if (kind >= GT_GATHER_PAYLOADS)
        largest = mean = 0;
    for (int m = 0; kind >= GT_GATHER_PAYLOADS && count > 1 && m < count; m++) {
        double bytes = 0;
        for (int to = 0; kind == GT_EXCHANGE_PAYLOADS && to < count; to++)
            bytes += to == m ? 0 : (double)members[m]->input_sizes[to] / (count - 1);
        if (kind != GT_EXCHANGE_PAYLOADS)
            bytes = (double)(kind == GT_GATHER_PAYLOADS ? members[m]->sizes[m]
                                                        : members[m]->input_sizes[0]);
        largest = fmax(largest, bytes);
        mean += bytes / count;
    }
    *planned_bytes = kind == GT_EXCHANGE_PAYLOADS ? mean : largest;
    *wire_bytes = gt_collective_wire_bytes(kind, mean, count);
}
