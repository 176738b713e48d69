/* Runs a job's policies in order over one shared decision. */
#include "policy/controller.h"

#include "policy/policies.h"

#include <stdlib.h>
#include <string.h>

/* The start of the flat block. */
typedef struct scalars {
    double level;
    bool compress, probe_links, redistribute;
    int64_t next_observed_step;
} scalars;

static size_t padded(size_t bytes) {
    return (bytes + 15) & ~(size_t)15;
}

static void explain(gt_decision *decision, const gt_action *action) {
    gt_controller *controller = (gt_controller *)decision;
    if (controller->sink)
        controller->sink(controller->context, controller->specs[controller->current].policy->name,
                         action);
}

gt_status gt_controller_init(gt_controller *controller, const gt_policy_spec *specs, int spec_count,
                             const gt_policy_setup *setup, gt_action_sink *sink, void *context,
                             gt_error *error) {
    size_t ranks = (size_t)setup->ranks, offsets[GT_MAX_POLICIES];
    size_t bytes = padded(sizeof(scalars) + ranks * (sizeof(int) + 2 * sizeof(bool)));
    for (int p = 0; p < spec_count; p++) {
        offsets[p] = bytes;
        if (specs[p].policy->state_bytes)
            bytes += padded(specs[p].policy->state_bytes(specs[p].config, setup));
    }
    char *memory = calloc(1, bytes);
    *controller = (gt_controller){{.compress = true, .explain = explain},
                                  *setup,
                                  specs,
                                  spec_count,
                                  .sink = sink,
                                  .context = context,
                                  .memory = memory,
                                  .memory_bytes = bytes};
    if (!memory)
        return GT_FAIL_MEMORY(error);
    gt_decision *decision = &controller->decision;
    decision->batch = (int *)(memory + sizeof(scalars));
    decision->member = (bool *)(decision->batch + ranks);
    controller->was_member = decision->member + ranks;
    for (size_t r = 0; r < ranks; r++) {
        decision->batch[r] = setup->first_batch ? setup->first_batch[r] : setup->batch;
        decision->member[r] = controller->was_member[r] = true;
    }
    for (int p = 0; p < spec_count; p++)
        controller->states[p] = memory + offsets[p];
    return GT_OK;
}

void gt_controller_free(gt_controller *controller) {
    free(controller->memory);
}

/* Checks what the current policy did, and stores the decision's scalars in the flat block. */
static gt_status accept(gt_controller *controller, gt_error *error) {
    const gt_decision *decision = &controller->decision;
    const gt_policy *policy = controller->specs[controller->current].policy;
    if (decision->fault)
        return GT_FAIL(error, GT_ERR_RUN, "policy %s failed: %.600s", policy->name,
                       decision->fault);
    const char *fault =
        decision->level >= 0 && decision->level <= 1 ? NULL : "a level outside 0 to 1";
    bool someone_stays = false;
    for (int r = 0; r < controller->setup.ranks; r++) {
        someone_stays |= decision->member[r] && controller->was_member[r];
        if (decision->batch[r] < 1 ||
            decision->batch[r] > GT_BATCH_GROWTH * controller->setup.batch)
            fault = "a batch out of range";
    }
    if (!someone_stays)
        fault = "that no rank with current weights takes part";
    if (fault)
        return GT_FAIL(error, GT_ERR_RUN, "policy %s decided %s", policy->name, fault);
    scalars *stored = (scalars *)controller->memory;
    stored->level = decision->level;
    stored->compress = decision->compress;
    stored->probe_links = decision->probe_links;
    stored->redistribute = decision->redistribute;
    return GT_OK;
}

static const gt_policy_field *fields_of(const gt_policy *policy) {
    return policy == &gt_policy_dc2                 ? gt_dc2_fields
           : policy == &gt_policy_partial_allreduce ? gt_partial_allreduce_fields
           : policy == &gt_policy_schedule          ? gt_schedule_fields
           : policy == &gt_policy_rebalance         ? gt_rebalance_fields
                                                    : NULL;
}

/* Only a plug-in knows the layout of its state, so that is kept as bytes. */
static void describe_policy(const gt_controller *controller, int position, gt_state *state) {
    const gt_policy_spec *spec = &controller->specs[position];
    const gt_policy_field *field = fields_of(spec->policy);
    char *memory = controller->states[position];
    if (!field && spec->policy->state_bytes) {
        size_t bytes = spec->policy->state_bytes(spec->config, &controller->setup);
        gt_state_add(state, gt_host_field(GT_STATE_BYTE, memory, bytes), "policies.%d.plugin",
                     position);
    }
    for (; field && field->name; field++) {
        char *first = memory + field->offset;
        gt_state_add(
            state,
            gt_optional_if(field->is_optional,
                           field->count == GT_ONE_PER_RANK
                               ? gt_member_field(field->type, first,
                                                 (size_t)controller->setup.ranks, field->rank_bytes)
                               : gt_host_field(field->type, first, field->count)),
            "policies.%d.%s.%s", position, spec->policy->name, field->name);
    }
}

void gt_controller_describe(gt_controller *controller, gt_state *state) {
    scalars *stored = (scalars *)controller->memory;
    gt_decision *decision = &controller->decision;
    size_t ranks = (size_t)controller->setup.ranks;
    gt_state_add(state, gt_host_field(GT_STATE_FLOAT64, &stored->level, 1), "decision.level");
    gt_state_add(state, gt_host_field(GT_STATE_BOOL, &stored->compress, 1), "decision.compress");
    gt_state_add(state, gt_host_field(GT_STATE_BOOL, &stored->probe_links, 1),
                 "decision.probe_links");
    gt_state_add(state, gt_host_field(GT_STATE_BOOL, &stored->redistribute, 1),
                 "decision.redistribute");
    gt_state_add(
        state, gt_optional_if(true, gt_host_field(GT_STATE_INT64, &stored->next_observed_step, 1)),
        "decision.next_observed_step");
    gt_state_add(state, gt_host_field(GT_STATE_INT32, decision->batch, ranks), "decision.batch");
    gt_state_add(state, gt_host_field(GT_STATE_BOOL, decision->member, ranks), "decision.member");
    gt_state_add(state, gt_host_field(GT_STATE_BOOL, controller->was_member, ranks),
                 "decision.was_member");
    for (int p = 0; p < controller->spec_count; p++)
        describe_policy(controller, p, state);
}

void gt_controller_restore(gt_controller *controller) {
    const scalars *stored = (const scalars *)controller->memory;
    if (controller->spec_count == 0)
        return;
    controller->decision.level = stored->level;
    controller->decision.compress = stored->compress;
    controller->decision.probe_links = stored->probe_links;
    controller->decision.redistribute = stored->redistribute;
}

gt_status gt_controller_start(gt_controller *controller, gt_error *error) {
    for (int p = 0; p < controller->spec_count; p++) {
        const gt_policy_spec *spec = &controller->specs[controller->current = p];
        if (spec->policy->start)
            spec->policy->start(spec->config, &controller->setup, controller->states[p],
                                &controller->decision);
        GT_TRY(accept(controller, error));
    }
    return GT_OK;
}

gt_status gt_controller_decide(gt_controller *controller, const gt_observation *seen,
                               gt_error *error) {
    memcpy(controller->was_member, controller->decision.member, (size_t)controller->setup.ranks);
    controller->decision.probe_links = false;
    int64_t quiet_steps = INT32_MAX;
    for (int p = 0; p < controller->spec_count; p++) {
        const gt_policy_spec *spec = &controller->specs[controller->current = p];
        controller->decision.quiet_steps = 0;
        spec->policy->decide(spec->config, &controller->setup, controller->states[p], seen,
                             &controller->decision);
        GT_TRY(accept(controller, error));
        if (controller->decision.quiet_steps < quiet_steps)
            quiet_steps = controller->decision.quiet_steps;
    }
    ((scalars *)controller->memory)->next_observed_step = seen->step + 1 + quiet_steps;
    return GT_OK;
}

void gt_controller_set_member(gt_controller *controller, int rank, bool member,
                              const char *reason) {
    if (controller->decision.member[rank] == member)
        return;
    controller->decision.member[rank] = member;
    ((scalars *)controller->memory)->next_observed_step = 0;
    if (controller->sink)
        controller->sink(controller->context, "membership",
                         &(gt_action){member ? "rejoin" : "exclude", rank, .reason = reason});
}

bool gt_controller_wants(const gt_controller *controller, int64_t step) {
    return step >= ((const scalars *)controller->memory)->next_observed_step;
}
