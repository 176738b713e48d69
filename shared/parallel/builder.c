/* Builds each stage's role as a series of passes. */
#include "parallel/builder.h"

#include "parallel/passes.h"
#include "program/validate.h"

static gt_status build_stage(gt_role *role, const gt_step_setup *setup, gt_error *error) {
    gt_add_state(role, setup);
    GT_TRY(gt_emit_schedule(role, setup, error));
    if (setup->stage == 0) {
        gt_emit_wait_for_loader(role, setup);
        gt_pass_load_input(role, setup);
    }
    if (!setup->alone) {
        if (setup->partition->layout->zero > 0)
            gt_pass_gather_weights(role, setup);
        gt_pass_reduce_gradients(role, setup);
        if (setup->partition->layout->offload)
            gt_pass_offload(role, setup);
        if (!setup->outline && !setup->partition->model->by_tensor)
            gt_pass_exchange_in_layers(role, setup);
    }
    if (setup->partition->layout->even_stages)
        gt_pass_even_out_stages(role, setup);
    gt_pass_time_on_each_gpu(role, setup);
    if (role->mesh->role_count > 1)
        gt_role_trim(role);
    return gt_role_finish(role, error);
}

gt_status gt_build_step(gt_program *program, const gt_step_setup *setup, gt_error *error) {
    GT_TRY(gt_program_begin(program, &setup->partition->mesh, error));
    gt_step_setup own = *setup;
    double operations = 0;
    for (own.stage = 0; own.stage < program->mesh.role_count; own.stage++) {
        gt_role *role = &program->roles[own.stage];
        role->expected_count = own.stage > 0 ? role[-1].count : 0;
        GT_TRY(build_stage(role, &own, error));
        if ((operations += role->count) > GT_MAX_OPS)
            return gt_fail_too_many_ops(error);
    }
    return setup->outline ? GT_OK : gt_program_validate(program, error);
}
