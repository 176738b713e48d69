/* Turns flags into changes to a scenario, and makes the scenario of a model that has none. */
#include "cli/model_args.h"

#include "base/units.h"
#include "base/warn.h"
#include "cli/scenario_args.h"
#include "model/hub.h"
#include "model/hugging_face.h"
#include "record/fields.h"
#include "scenario/model_source.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* What fine-tuning recipes commonly take. */
enum { USUAL_SEQUENCE = 2048, USUAL_GLOBAL_BATCH = 32, NODE_GPUS = 8 };

bool cli_is_yaml_path(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (strcasecmp(dot, ".yaml") == 0 || strcasecmp(dot, ".yml") == 0);
}

static bool is_model(const cli_args *args) {
    const char *input = args->inputs[0];
    struct stat info;
    if (args->scenario_text || cli_is_yaml_path(input))
        return false;
    if (stat(input, &info) != 0)
        return cli_value(args, "--gpus") || gt_is_hub_id(input) || gt_names_builtin_model(input);
    json_t *config =
        S_ISREG(info.st_mode) && gt_is_config_path(input) ? json_load_file(input, 0, NULL) : NULL;
    bool is_config = json_object_get(config, "model_type");
    json_decref(config);
    return is_config || (S_ISDIR(info.st_mode) && cli_value(args, "--gpus"));
}

/* "8xh100", "8 x H100", "h100:8" or "h100". A name may be a number, as "4090" is. */
static const char *split_count(const char *text, char name[64], long *count) {
    static const char TIMES[] = "\u00d7";
    char *rest;
    *count = strtol(text, &rest, 10);
    rest += strspn(rest, " ");
    size_t sign = strncmp(rest, TIMES, strlen(TIMES)) == 0 ? strlen(TIMES)
                                                           : rest[0] && strchr("xX*", rest[0]);
    bool leads = rest != text && sign > 0;
    text = leads ? rest + sign + strspn(rest + sign, " ") : text;
    snprintf(name, 64, "%.*s", (int)strcspn(text, ":"), text);
    const char *colon = strchr(text, ':');
    if (!leads)
        *count = colon ? strtol(colon + 1, &rest, 10) : 1;
    return *count < 1 || *count > GT_MAX_RANKS || !name[0] || (colon && (leads || *rest)) ? NULL
                                                                                          : name;
}

gt_status cli_split_gpus(const char *text, char name[64], long *count, gt_error *error) {
    if (split_count(text, name, count))
        return GT_OK;
    return GT_FAIL(error, GT_ERR_INPUT,
                   "--gpus: '%.60s' is not such as rtx4090, or 8xh100 with a count up to %d", text,
                   GT_MAX_RANKS);
}

gt_status cli_describe_nodes(const char *name, long count, json_t *group, long *node_gpus,
                             json_t *assumed, gt_error *error) {
    gt_catalog catalog = {0};
    const gt_yaml_node *machine;
    gt_gpu gpu = {.generation = GT_HOPPER};
    gt_status status = gt_catalog_load(&catalog, error);
    bool is_machine =
        status == GT_OK && gt_catalog_machine(&catalog, name, &machine, NULL) == GT_OK;
    *node_gpus = is_machine ? strtol(gt_yaml_get(machine, "gpus")->text, NULL, 10)
                 : *node_gpus > 0 && count % *node_gpus == 0 ? *node_gpus
                 : count < NODE_GPUS                         ? count
                                                             : NODE_GPUS;
    if (status == GT_OK &&
        !is_machine) /* loading blames a name that neither it nor the scenario has */
        gt_catalog_gpu(&catalog, name, &gpu, NULL);
    gt_catalog_free(&catalog);
    GT_TRY(status);
    if (is_machine) {
        json_object_update_new(
            group, json_pack("{so si}", "machine", gt_json_text(name), "count", (int)count));
        return GT_OK;
    }
    if (count % *node_gpus != 0)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "--gpus: more than %d come in nodes of %d; for other nodes, name a machine "
                       "or write a scenario",
                       NODE_GPUS, NODE_GPUS);
    json_object_update_new(
        group, json_pack("{so si}", "gpu", gt_json_text(name), "gpus", (int)*node_gpus));
    if (count == *node_gpus)
        return GT_OK;
    bool has_rails = gt_is_nvlink(gpu.link_rate);
    const char *nic = !has_rails ? "100Gbps" : gpu.generation < GT_HOPPER ? "200Gbps" : "400Gbps";
    json_object_update_new(group, json_pack("{si ss si}", "count", (int)(count / *node_gpus), "nic",
                                            nic, "nics", has_rails ? (int)*node_gpus : 1));
    gt_warn(assumed, "nodes of %d GPUs, with %s for each %s (--set cluster.nodes.0.nic=…)",
            (int)*node_gpus, nic, has_rails ? "GPU" : "node");
    return GT_OK;
}

static gt_status set_nodes(const cli_args *args, json_t *sets, json_t *assumed, gt_error *error) {
    char name[64];
    long count, node_gpus = 0;
    double price = -1;
    if (!cli_value(args, "--gpus"))
        return cli_refuse(args, "--price", "without --gpus", error);
    GT_TRY(cli_split_gpus(cli_value(args, "--gpus"), name, &count, error));
    GT_TRY(cli_quantity(args, "--price", GT_OPTION_NUMBER, 0, 1e6, &price, error));
    json_t *group = json_object();
    gt_status status = cli_describe_nodes(name, count, group, &node_gpus, assumed, error);
    if (status == GT_OK && price >= 0)
        json_object_set_new(group, "price", json_real(price * (double)node_gpus));
    char *text = json_dumps(group, JSON_REAL_PRECISION(15));
    gt_add_set(sets, "cluster.nodes=[%s]", text ? text : "");
    free(text);
    json_decref(group);
    return status;
}

static gt_status set_flags(const cli_args *args, json_t *sets, json_t *assumed, gt_error *error) {
    static const struct {
        const char *flag, *key;
        gt_option_type type;
        double most;
    } ROWS[] = {{"--tokens", "job.tokens", GT_OPTION_NUMBER, 1e21},
                {"--sequence", "workload.sequence", GT_OPTION_INTEGER, 1e8},
                {"--lora", "workload.lora.rank", GT_OPTION_INTEGER, 65536}};
    for (size_t i = 0; i < sizeof ROWS / sizeof ROWS[0]; i++) {
        double value = 0;
        GT_TRY(cli_quantity(args, ROWS[i].flag, ROWS[i].type, 1, ROWS[i].most, &value, error));
        if (value > 0)
            gt_add_set(sets, "%s=%.0f", ROWS[i].key, value);
    }
    int framework;
    GT_TRY(cli_choice(args, "--framework", GT_FRAMEWORKS, &framework, error));
    if (cli_value(args, "--framework"))
        gt_add_set(sets, "plan.framework=%s", gt_framework_name(framework + 1));
    return set_nodes(args, sets, assumed, error);
}

/* Whether a flag gives the key, or one inside it. */
static bool is_set(const json_t *sets, const char *key) {
    for (size_t i = 0; i < json_array_size(sets); i++) {
        const char *set = json_string_value(json_array_get(sets, i));
        if (strncmp(set, key, strlen(key)) == 0 && strchr("=.", set[strlen(key)]))
            return true;
    }
    return false;
}

static void assume_layout(const gt_scenario *bare, const json_t *sets, json_t *root,
                          json_t *assumed) {
    json_t *workload = json_object_get(root, "workload");
    if (!is_set(sets, "workload.stack")) {
        json_object_set_new(workload, "stack", json_string("transformers"));
        if (bare->workload.language.architecture.experts > 0)
            json_object_set_new(workload, "grouped_experts", json_true());
        gt_warn(assumed, "transformers as it comes (--set workload.stack=…)");
    }
    if (bare->cluster.ranks > 1 && !is_set(sets, "parallel") && !is_set(sets, "strategy.kind")) {
        json_object_set_new(root, "parallel", json_pack("{si}", "zero", 3));
        gt_warn(assumed,
                "ZeRO 3 (--set parallel.zero=…); `gradtwin plan` finds the fastest layout");
    }
}

/* Fills in what `sets` leave out. `bare` is the scenario without that. */
static void assume(const gt_scenario *bare, const json_t *sets, json_t *root, json_t *assumed) {
    const gt_workload *given = &bare->workload;
    json_t *workload = json_object_get(root, "workload");
    if (!is_set(sets, "workload.sequence")) {
        int64_t sequence = given->sequence < USUAL_SEQUENCE ? given->sequence : USUAL_SEQUENCE;
        json_object_set_new(workload, "sequence", json_integer(sequence));
        gt_warn(assumed, "sequences of %s tokens, with no padding (--sequence)",
                gt_show_count((double)sequence).text);
    }
    if (!is_set(sets, "workload.global_batch") && !is_set(sets, "strategy.accumulate")) {
        int64_t each = gt_replica_count(&bare->layout) * given->batch;
        int64_t samples = given->language.recipe.optimizer_in_backward
                              ? each
                              : (USUAL_GLOBAL_BATCH + each - 1) / each * each;
        json_object_set_new(workload, "global_batch", json_integer(samples));
        gt_warn(assumed, "%s sequence%s a step (--set workload.global_batch=…)",
                gt_show_count((double)samples).text, samples == 1 ? "" : "s");
    }
    if (given->language.recipe.lora_rank == 0)
        gt_warn(assumed, "every weight trains (--lora RANK)");
    if (!is_set(sets, "cluster.nodes.0.host_memory"))
        gt_warn(assumed, "a host with %s for offloading (--set cluster.nodes.0.host_memory=…)",
                gt_show_bytes(bare->cluster.groups->host_memory_bytes).text);
}

static gt_status make_scenario(cli_args *args, bool lays_out, json_t *root, char **text,
                               gt_error *error) {
    gt_scenario *bare = NULL;
    if (!(args->scenario_text = *text = json_dumps(root, 0)))
        return GT_FAIL_MEMORY(error);
    GT_TRY(cli_load_scenario(args, args->inputs[0], &bare, error));
    bool is_language_model = bare->workload.has_architecture;
    json_t *sets = cli_sets(args);
    if (is_language_model)
        assume(bare, sets, root, args->assumed);
    if (is_language_model && lays_out)
        assume_layout(bare, sets, root, args->assumed);
    json_decref(sets);
    gt_scenario_destroy(bare);
    free(*text);
    return (args->scenario_text = *text = json_dumps(root, 0)) ? GT_OK : GT_FAIL_MEMORY(error);
}

/* The scenario's own text is no file, so an error in it has no place. */
static const char NO_FILE[] = "the command line";

static gt_status run_for_model(cli_args *args, bool lays_out,
                               gt_status (*run)(const cli_args *, gt_error *), gt_error *error) {
    const char *model = args->inputs[0], *inputs[] = {NO_FILE};
    if (!cli_value(args, "--gpus"))
        return GT_FAIL(error, GT_ERR_INPUT, "a model needs --gpus, as in: %.120s --gpus 8xh100",
                       model);
    json_t *root = json_pack("{so si s{so}}", "name", gt_json_text(model), "steps", 4, "workload",
                             "model", gt_json_text(model));
    char *text = NULL;
    args->inputs = inputs;
    gt_status status = make_scenario(args, lays_out, root, &text, error);
    if (status == GT_OK)
        status = run(args, error);
    if (status != GT_OK && (strcmp(error->file, NO_FILE) == 0 ||
                            strncmp(error->file, "--set cluster.nodes=[", 21) == 0)) {
        error->file[0] = 0;
        error->line = error->column = 0;
    }
    args->inputs = NULL;
    json_decref(root);
    free(text);
    return status;
}

gt_status cli_with_model(const cli_args *args, bool lays_out,
                         gt_status (*run)(const cli_args *args, gt_error *error), gt_error *error) {
    cli_args own = *args;
    own.flag_sets = json_array();
    json_t *assumed = json_array();
    gt_status status = set_flags(args, own.flag_sets, assumed, error);
    bool has_model = is_model(args);
    own.assumed = has_model || json_array_size(assumed) > 0 ? assumed : NULL;
    if (status == GT_OK)
        status = has_model ? run_for_model(&own, lays_out, run, error) : run(&own, error);
    json_decref(own.flag_sets);
    json_decref(assumed);
    return status;
}
