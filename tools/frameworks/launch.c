/* What the launches of all frameworks share: the job's length, its checkpoints and torchrun. */
#include "frameworks/launch.h"

#include "base/warn.h"
#include "formats/builtin.h"
#include "frameworks/hosts.h"
#include "record/fields.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

extern const gt_builtin_file gt_templates[];

gt_status gt_launch_add_file(gt_launch *launch, const char *name, FILE **stream, gt_error *error) {
    gt_launch_file *file = &launch->files[launch->file_count++];
    file->name = name;
    *stream = file->stream = open_memstream(&file->text, &file->bytes);
    return *stream ? GT_OK : GT_FAIL_MEMORY(error);
}

gt_status gt_launch_add_script(gt_launch *launch, const char *purpose, FILE **stream,
                               gt_error *error) {
    GT_TRY(gt_launch_add_file(launch, "launch.sh", stream, error));
    fprintf(*stream, "#!/usr/bin/env bash\n# %s\n", purpose);
    if (launch->scenario->cluster.nodes > 1)
        fprintf(
            *stream,
            "# Run it on each of the %d nodes, with MASTER_ADDR set, and NODE_RANK unless Slurm "
            "starts it.\n",
            launch->scenario->cluster.nodes);
    const gt_node_group *group = launch->scenario->cluster.groups;
    if (group->domain_ranks > group->gpus && group->domain_ranks < launch->scenario->cluster.ranks)
        fprintf(*stream,
                "# It takes %" PRId64 " nodes of each NVLink domain, as Slurm's --segment=%" PRId64
                " gives.\n",
                group->domain_ranks / group->gpus, group->domain_ranks / group->gpus);
    fputs("set -euo pipefail\n\n", *stream);
    if (gt_order_matters(launch->scenario))
        gt_write_host_order(*stream, &launch->scenario->cluster);
    return GT_OK;
}

void gt_write_torchrun(FILE *stream, const gt_cluster *cluster) {
    bool alike = true;
    for (int g = 1; g < cluster->group_count; g++)
        alike &= cluster->groups[g].gpus == cluster->groups->gpus;
    fprintf(stream, "exec torchrun --nnodes %d --nproc-per-node ", cluster->nodes);
    fprintf(stream, alike ? "%" PRId64 : "gpu", cluster->groups->gpus);
    fputs(" --node-rank \"${NODE_RANK:-${SLURM_NODEID:-0}}\" \\\n"
          "    --master-addr \"${MASTER_ADDR:-localhost}\" --master-port \"${MASTER_PORT:-29500}\" "
          "\\\n    ",
          stream);
}

/* JSON's numbers, strings and lists of them are Python's too. A list of lists gets a line for each.
 */
static void write_literal(FILE *stream, const json_t *value) {
    if (json_is_boolean(value)) {
        fputs(json_is_true(value) ? "True" : "False", stream);
    } else if (json_is_array(json_array_get(value, 0))) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            fputs(i == 0 ? "[\n    " : ",\n    ", stream);
            json_dumpf(json_array_get(value, i), stream, 0);
        }
        fputs(",\n]", stream);
    } else {
        json_dumpf(value, stream, JSON_ENCODE_ANY);
    }
}

void gt_fill_template(FILE *stream, const char *name, json_t *values) {
    for (const char *line = gt_text_among(gt_templates, name); *line;) {
        size_t length = strcspn(line, "\n");
        const json_t *value = json_object_getn(values, line, strcspn(line, " :\n"));
        fwrite(line, 1, value ? strcspn(line, "=") + strlen("= ") : length, stream);
        if (value)
            write_literal(stream, value);
        fputc('\n', stream);
        line += length + 1;
    }
    json_decref(values);
}

/* A model of layers is reduced in whole layers. */
int64_t gt_ddp_bucket_size(const gt_scenario *scenario) {
    const gt_layered_model *model = &scenario->workload.model;
    double values = scenario->strategy.bucket_bytes / sizeof(float);
    double layer = gt_layer_at(model, model->count - 2)->weights[GT_DENSE_WEIGHTS].values;
    return (int64_t)(ceil(values / layer) * layer);
}

void gt_launch_begin(gt_launch *launch, const gt_scenario *scenario, const gt_result *result) {
    *launch = (gt_launch){.scenario = scenario, .steps = scenario->steps, .notes = json_array()};
    if (gt_has_job(result)) { /* a job that expects no failure still saves its result */
        double steps = gt_job_steps(scenario);
        double share = result->job.checkpoint_every_s / result->job.training_s;
        launch->steps = (int64_t)steps;
        launch->checkpoint_steps = (int64_t)fmax(1, fmin(steps, round(share * steps)));
    }
}

gt_status gt_launch_finish(gt_launch *launch, gt_error *error) {
    FILE *hosts;
    if (gt_order_matters(launch->scenario)) {
        GT_TRY(gt_launch_add_file(launch, "hosts.json", &hosts, error));
        gt_write_hosts(hosts, launch->scenario);
        gt_warn(launch->notes,
                "The order of the hosts matters. Start each with NODE set to its "
                "number in the scenario, or with the NODE_RANK that hosts.json has.");
    }
    for (gt_launch_file *file = launch->files; file < launch->files + launch->file_count; file++)
        if (fflush(file->stream) != 0)
            return GT_FAIL_MEMORY(error);
    return GT_OK;
}

void gt_launch_free(gt_launch *launch) {
    for (gt_launch_file *file = launch->files; file < launch->files + launch->file_count; file++) {
        if (file->stream)
            fclose(file->stream);
        free(file->text);
    }
    json_decref(launch->notes);
}
