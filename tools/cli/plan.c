/* `gradtwin plan`: searches layouts and offers, and writes the best scenario. */
#include "progress.h"
#include "scenario_args.h"

#include "base/units.h"
#include "cli/model_args.h"
#include "record/fields.h"
#include "record/layout_text.h"
#include "scenario/variant.h"
#include "search/farm.h"
#include "search/plan_alternatives.h"

#include <math.h>
#include <string.h>

enum { SHOWN_PLANS = 4, USUAL_TASKS = 30 };
static const double TIGHT = 0.05; /* of the memory, to spare */

static void print_range(const char *title, const json_t *range, gt_label (*show)(double),
                        const char *unit) {
    if (range)
        printf("  %-12s likely %s to %s%s%s\n", title,
               show(json_number_value(json_array_get(range, 0))).text,
               show(json_number_value(json_array_get(range, 1))).text, unit[0] ? " " : "", unit);
}

static void print_failures(const json_t *job) {
    if (!gt_field_at(job, "failures"))
        return;
    printf("  Failures     about %s, with a checkpoint every %s; they add %s",
           gt_show_count(round(gt_field(job, "failures"))).text,
           gt_show_time(gt_field(job, "checkpoint_every_s")).text,
           gt_show_time(gt_field(job, "time_s") - gt_field(job, "training_s")).text);
    printf(gt_field_at(job, "spares") ? "\n  Spares       %.0f, which the cost includes\n" : "\n",
           gt_field(job, "spares"));
}

static void print_frameworks(const json_t *plan) {
    json_t *times = gt_field_at(plan, "framework_times_s"), *time;
    const char *name, *before = "  Runs in      ";
    if (!times) /* no framework of `export` has outer steps */
        return;
    json_object_foreach(times, name, time) {
        printf("%s%s", before, name);
        if (strcmp(name, gt_field_text(plan, "framework")) != 0)
            printf(" (%s there)", gt_show_time(json_number_value(time)).text);
        before = ", ";
    }
    puts(json_object_size(times) ? "; see `gradtwin export`"
         : gt_field_at(plan, "result.parallel.batches")
             ? "  Runs in      your own PyTorch loop, with gradtwin.attach"
             : "  Runs in      none of the frameworks of `gradtwin export`");
}

static void print_winner(const json_t *plan) {
    const json_t *result = gt_field_at(plan, "result");
    const json_t *range = gt_field_at(result, "job.time_range_s");
    cli_print_training(result);
    print_range("Time", range ? range : gt_field_at(result, "step_time_s.likely_range"),
                gt_show_time, "");
    print_range("Cost", gt_field_at(result, "job.cost_range"), gt_show_estimate,
                gt_field_text(result, "currency"));
    printf("  Step         %s, an MFU of %.1f%%\n",
           gt_show_time(gt_field(result, "step_time_s.mean")).text, 100 * gt_field(result, "mfu"));
    cli_print_memory(result);
    if (gt_field(plan, "headroom_bytes") < TIGHT * gt_field(result, "memory.capacity_bytes"))
        puts("               What is left is within the error of the estimate, so raise "
             "plan.headroom, "
             "or try one step first.");
    print_failures(gt_field_at(result, "job"));
    if (strcmp(gt_field_text(plan, "convergence.basis"), "exact") != 0)
        printf("  Convergence  its cost is %s\n", gt_field_text(plan, "convergence.note"));
    print_frameworks(plan);
    cli_print_assignment(result);
}

static void print_worth(const json_t *worth) {
    if (json_array_size(worth) > 0)
        puts("\nWhat each group buys:");
    for (size_t i = 0; i < json_array_size(worth); i++)
        printf("  %s\n", gt_field_text(json_array_get(worth, i), "sentence"));
}

static bool share_cluster(const json_t *a, const json_t *b) {
    return strcmp(gt_nodes_text(a, true).text, gt_nodes_text(b, true).text) == 0;
}

static json_t *row_of(const json_t *plan, const json_t *winner) {
    const json_t *result = gt_field_at(plan, "result");
    double time_s =
               gt_field(result, gt_field_at(result, "job") ? "job.time_s" : "step_time_s.mean"),
           cost = gt_field(result, "job.cost");
    return json_pack("[oosoo]",
                     gt_field_at(plan, "offer") || !share_cluster(plan, winner)
                         ? json_sprintf("  %s", gt_nodes_text(plan, true).text)
                         : json_string(""),
                     gt_plan_layout_text(plan, winner),
                     isnan(time_s) ? "never" : gt_show_time(time_s).text,
                     isnan(cost) ? json_string("")
                                 : json_sprintf("%s %s", gt_show_estimate(cost).text,
                                                gt_field_text(result, "currency")),
                     json_sprintf("%s%s", json_is_true(gt_field_at(plan, "tie")) ? "a tie; " : "",
                                  gt_field_text(plan, "why")));
}

/* A few on the winner's cluster, and each framework's best there; or a few on others, each offer's
 * best, and those that the answer names. */
static void print_others(const json_t *plans, const char *title, bool at_home) {
    const json_t *winner = json_array_get(plans, 0);
    const char *kind = at_home ? "framework" : "offer";
    json_t *rows = json_array(), *kinds = json_pack("{sb}", gt_field_text(winner, kind), true);
    for (size_t i = 1; i < json_array_size(plans); i++) {
        const json_t *plan = json_array_get(plans, i);
        bool has_room = json_array_size(rows) < SHOWN_PLANS ||
                        !json_object_get(kinds, gt_field_text(plan, kind));
        bool is_listed = gt_field_at(plan, "advised") ||
                         (has_room && !json_is_true(gt_field_at(plan, "variant")));
        if (!is_listed || share_cluster(plan, winner) != at_home)
            continue;
        json_object_set_new(kinds, gt_field_text(plan, kind), json_true());
        json_array_append_new(rows, row_of(plan, winner));
    }
    if (json_array_size(rows) > 0)
        printf("\n%s\n", title);
    cli_print_columns(rows, 1 << 0 | 1 << 1 | 1 << 4);
    json_decref(rows);
    json_decref(kinds);
}

static void print_outer_steps(const json_t *choices) {
    if (json_array_size(choices) < 2)
        return;
    puts("\nOuter steps on that layout, with their cost in convergence:");
    for (size_t i = 0; i < json_array_size(choices) && i < SHOWN_PLANS; i++) {
        const json_t *choice = json_array_get(choices, i), *sets = gt_field_at(choice, "sets");
        printf("  %s, %s", gt_show_time(gt_field(choice, "time_s")).text,
               gt_field_text(choice, "convergence.basis"));
        if (gt_field(choice, "time_to_loss_s") > 0)
            printf(" (%s to the loss of data parallelism)",
                   gt_show_time(gt_field(choice, "time_to_loss_s")).text);
        putchar(':');
        for (size_t k = 0; k < json_array_size(sets); k++)
            printf(" --set '%s'", json_string_value(json_array_get(sets, k)));
        putchar('\n');
    }
}

static void print_plans(const json_t *document) {
    const json_t *plans = gt_field_at(document, "plans");
    if (gt_field_at(document, "shortfall"))
        printf("%s The nearest:\n\n", gt_field_text(document, "shortfall"));
    const char *const HEAD[] = {"answer", "quicker", "deadline_risk", "across_sites"};
    for (size_t i = 0; i < sizeof HEAD / sizeof HEAD[0]; i++)
        if (gt_field_at(document, HEAD[i]))
            puts(gt_field_text(document, HEAD[i]));
    putchar('\n');
    print_winner(json_array_get(plans, 0));
    print_worth(gt_field_at(document, "worth"));
    print_others(plans, "Other layouts there:", true);
    print_others(plans, "Other clusters:", false);
    print_outer_steps(gt_field_at(document, "outer_steps"));
    cli_print_assumed(document);
    printf("\nOf %s layouts estimated, %zu were simulated in full. A tie is within the model's "
           "error.\n",
           gt_show_count(gt_field(document, "considered")).text, json_array_size(plans));
    fflush(stdout);
}

static void print_alternatives(const json_t *document) {
    const json_t *alternatives = gt_field_at(document, "alternatives");
    for (size_t i = 0; i < json_array_size(alternatives); i++) {
        const json_t *other = json_array_get(alternatives, i), *sets = gt_field_at(other, "sets");
        printf("%s\n  %s\n", gt_field_text(other, "label"), gt_field_text(other, "answer"));
        cli_print_memory(gt_field_at(other, "plan.result"));
        for (size_t s = 0; s < json_array_size(sets); s++)
            cli_print_set(s ? " " : "  To plan it   add ",
                          json_string_value(json_array_get(sets, s)));
        fputs(i + 1 < json_array_size(alternatives) ? "\n\n" : "\n", stdout);
    }
    cli_print_assumed(document);
    fflush(stdout);
}

static gt_status write_scenario(const gt_plan_request *request, const json_t *plan,
                                const char *path, gt_error *error) {
    json_t *sets = gt_winning_sets(request, plan);
    gt_status status = gt_variant_write(request->source, sets, path, error);
    json_decref(sets);
    return status;
}

static gt_status show(const cli_args *args, const gt_plan_request *request, const json_t *document,
                      gt_error *error) {
    const json_t *winner = json_array_get(gt_field_at(document, "plans"), 0);
    const char *path = cli_value(args, "-o");
    if (winner && path)
        GT_TRY(write_scenario(request, winner, path, error));
    if (args->json)
        cli_print_json(document);
    if (!winner && !args->json && !args->quiet)
        print_alternatives(document);
    if (!winner)
        return GT_FAIL(error, GT_ERR_RUN, "%s", gt_field_text(document, "answer"));
    if (args->json)
        return GT_OK;
    if (!args->quiet)
        print_plans(document);
    cli_print_warnings(gt_field_at(document, "warnings"));
    cli_print_warnings(gt_field_at(winner, "result.warnings"));
    if (path)
        cli_say_written(args, path);
    return GT_OK;
}

static gt_status plan(const cli_args *args, const gt_plan_request *request, gt_error *error) {
    double jobs = 0;
    GT_TRY(cli_quantity(args, "--jobs", GT_OPTION_INTEGER, 1, GT_MAX_JOBS, &jobs, error));
    GT_TRY(cli_spare(cli_value(args, "-o"), request->source->path, error));
    GT_TRY(cli_spare_files(cli_value(args, "-o"), request->files, error));
    GT_TRY(cli_check_writable(cli_value(args, "-o"), error));
    cli_progress progress = cli_progress_begin(args, "task", USUAL_TASKS);
    progress.open_ended = true;
    json_t *document = NULL;
    gt_status status = gt_answer_plan(&(gt_planning){.request = request,
                                                     .jobs = (int)jobs,
                                                     .progress = cli_progress_update,
                                                     .context = &progress},
                                      &document, error);
    cli_progress_end(&progress);
    json_object_set(document, "assumed", args->assumed);
    if (status == GT_OK)
        status = show(args, request, document, error);
    json_decref(document);
    return status;
}

static gt_status plan_scenario(const cli_args *args, gt_error *error) {
    gt_plan_request request;
    gt_scenario_source source = cli_source(args, args->inputs[0]);
    gt_status status = gt_plan_prepare(&request, &source, error);
    if (status == GT_OK)
        status = plan(args, &request, error);
    gt_plan_request_free(&request);
    json_decref(source.sets);
    return status;
}

static gt_status run(const cli_args *args, gt_error *error) {
    return cli_with_model(args, false, plan_scenario, error);
}

static const cli_flag FLAGS[] = {CLI_MODEL_FLAGS,
                                 {"--framework", "NAME", "plan for this one: " GT_FRAMEWORKS},
                                 CLI_JOBS_FLAG,
                                 CLI_SET_FLAG,
                                 {"-o", "FILE", "write the best scenario there"},
                                 {0}};

const cli_command cli_plan = {
    .name = "plan",
    .usage = "SCENARIO|MODEL [FLAGS]",
    .summary = "Find the layout, and the offer, that train a language model first or cheapest.",
    .examples =
        "  gradtwin plan meta-llama/Llama-3.1-8B --gpus rtx4090 --lora 16 --tokens 50M\n"
        "  gradtwin plan scenarios/llama3-70b.yaml -o best.yaml\n"
        "  gradtwin plan scenarios/llama3-70b.yaml --set plan.deadline=30d --json > plan.json\n",
    .flags = FLAGS,
    .min_inputs = 1,
    .max_inputs = 1,
    .run = run};
