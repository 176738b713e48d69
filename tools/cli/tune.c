/* `gradtwin tune`: searches for better settings, and writes the best scenario. */
#include "npy.h"
#include "progress.h"
#include "scenario_args.h"

#include "base/file.h"
#include "base/units.h"
#include "record/fields.h"
#include "scenario/variant.h"
#include "search/farm.h"
#include "search/tune.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The search decides its own length; this is what the progress line expects. */
enum { USUAL_SIMULATIONS = 150 };

static gt_status read_flags(const cli_args *args, gt_tuning *tuning, npy_tensor *sample,
                            gt_error *error) {
    double jobs = 0, local_steps = 0;
    const char *gradients = cli_value(args, "--gradients"), *output = cli_value(args, "-o");
    GT_TRY(cli_quantity(args, "--jobs", GT_OPTION_INTEGER, 1, GT_MAX_JOBS, &jobs, error));
    GT_TRY(cli_quantity(args, "--max-ratio", GT_OPTION_NUMBER, 1, 1e9, &tuning->max_ratio, error));
    GT_TRY(cli_quantity(args, "--max-error", GT_OPTION_SHARE, 1e-9, 1, &tuning->max_error, error));
    GT_TRY(cli_quantity(args, "--max-local-steps", GT_OPTION_INTEGER, 1, 1e6, &local_steps, error));
    GT_TRY(
        cli_quantity(args, "--budget", GT_OPTION_INTEGER, 1, 1e12, &tuning->budget_steps, error));
    GT_TRY(cli_choice(args, "--objective", GT_OBJECTIVES, &tuning->objective, error));
    GT_TRY(cli_spare(output, gradients, error));
    GT_TRY(cli_check_writable(output, error));
    tuning->jobs = (int)jobs;
    tuning->max_local_steps = (int64_t)local_steps;
    tuning->may_exclude = cli_value(args, "--allow-exclusion") != NULL;
    tuning->compressors = cli_value(args, "--compressors");
    if ((gradients != NULL) != (tuning->max_error > 0))
        return GT_FAIL(error, GT_ERR_INPUT, "--max-error and --gradients go together");
    if (!gradients)
        return GT_OK;
    GT_TRY(npy_read(gradients, sample, error));
    double size = 0;
    for (size_t i = 0; i < sample->count; i++)
        size += fabsf(sample->values[i]);
    if (size == 0 || !isfinite(size))
        return GT_FAIL_AT(error, gradients, 0, 0, "the tensor %s, so it has no relative error",
                          size == 0 ? "is empty or all zeros" : "holds NaN or infinity");
    size_t rows = sample->dimension_count > 1 ? sample->dimensions[0] : 1;
    tuning->sample = sample->values;
    tuning->sample_shape = (gt_shape){rows, sample->count / rows};
    return GT_OK;
}

static gt_status write_scenario(const gt_tuning *tuning, const json_t *document, const char *path,
                                gt_error *error) {
    return gt_variant_write(&tuning->source, gt_field_at(document, "sets"), path, error);
}

static gt_label show_score(const gt_tuning *tuning, double score) {
    if (isnan(score))
        return (gt_label){"never"};
    return tuning->objective == GT_COST ? gt_show_figure(score) : gt_show_time(score);
}

static void print_runners_up(const gt_tuning *tuning, const json_t *list) {
    if (json_array_size(list) > 0)
        puts("\nRunners-up, with their cost in convergence:");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i), *sets = gt_field_at(entry, "sets");
        printf("  %s, %s", show_score(tuning, gt_field(entry, "score")).text,
               gt_field_text(entry, "convergence.basis"));
        if (json_is_true(gt_field_at(entry, "tie")))
            fputs(", a tie", stdout);
        if (gt_field(entry, "relative_error") > 0)
            printf(", an error of %.3g%%", 100 * gt_field(entry, "relative_error"));
        fputs(json_array_size(sets) ? ":" : ": as it is", stdout);
        for (size_t k = 0; k < json_array_size(sets); k++)
            printf(" --set '%s'", json_string_value(json_array_get(sets, k)));
        putchar('\n');
    }
}

static void print_training(const gt_tuning *tuning, const json_t *document) {
    const json_t *training = gt_field_at(document, "training"),
                 *range = gt_field_at(document, "held_out.after_range");
    if (!training)
        return;
    printf("The advice took %s to %s, by the seed.\n",
           show_score(tuning, json_number_value(json_array_get(range, 0))).text,
           show_score(tuning, json_number_value(json_array_get(range, 1))).text);
    printf("Timing ruled out %.0f settings. %.0f were trained, %.0f of them only in part, with %s "
           "of the budget's %s steps.\n",
           gt_field(training, "ruled_out"), gt_field(training, "trained"),
           gt_field(training, "stopped_early"),
           gt_show_count(gt_field(training, "used_steps")).text,
           gt_show_count(gt_field(training, "budget_steps")).text);
}

static void print_advice(const gt_tuning *tuning, const json_t *document) {
    static const char *const NOUNS[] = {"Step time", "The p99 step time", "Cost",
                                        "Time to the target"};
    const json_t *sets = gt_field_at(document, "sets"),
                 *held_out = gt_field_at(document, "held_out");
    const json_t *interval = gt_field_at(held_out, "gain_interval_95");
    bool changed = json_is_true(gt_field_at(document, "changed"));
    printf("%s\n",
           changed ? "Change these:" : "Leave it as it is: nothing tried is clearly better.");
    for (size_t i = 0; i < json_array_size(sets); i++)
        printf("  --set '%s'\n", json_string_value(json_array_get(sets, i)));
    printf("\n%s is %s as it is, and %s with the best of %.0f simulations",
           NOUNS[tuning->objective], show_score(tuning, gt_field(held_out, "before")).text,
           show_score(tuning, gt_field(held_out, "finalist")).text,
           gt_field(document, "evaluations"));
    printf(changed && !isnan(gt_field(held_out, "before")) ? ": %.0f%% less.\n" : ".\n",
           100 * gt_field(held_out, "gain"));
    if (gt_field(held_out, "seeds") > 1)
        printf(
            "Both are means of %.0f seeds and trace offsets that the search never saw; the gain's "
            "95%% interval is %.1f%% to %.1f%%.\n",
            gt_field(held_out, "seeds"), 100 * json_number_value(json_array_get(interval, 0)),
            100 * json_number_value(json_array_get(interval, 1)));
    print_training(tuning, document);
    printf("The cost in convergence is %s.\n", gt_field_text(document, "convergence.note"));
    if (tuning->max_ratio + tuning->max_error == 0 && tuning->objective != GT_TIME_TO_ACCURACY)
        puts("No lossy compressor was tried. Bound the loss with --max-ratio or --max-error, or "
             "measure it with --objective time-to-accuracy.");
    if (tuning->scenario->layout.has_outer_steps && tuning->max_local_steps == 0 &&
        tuning->objective != GT_TIME_TO_ACCURACY)
        puts("The local steps and fragments were left alone. Bound them with --max-local-steps.");
    print_runners_up(tuning, gt_field_at(document, "runners_up"));
    fflush(stdout);
}

static gt_status tune_and_show(const cli_args *args, gt_tuning tuning, gt_error *error) {
    json_t *document = NULL;
    cli_progress progress = cli_progress_begin(args, "simulation", USUAL_SIMULATIONS);
    progress.open_ended = true;
    tuning.progress = cli_progress_update;
    tuning.context = &progress;
    gt_status status = gt_tune(&tuning, &document, error);
    cli_progress_end(&progress);
    if (status == GT_OK && cli_value(args, "-o"))
        status = write_scenario(&tuning, document, cli_value(args, "-o"), error);
    if (status == GT_OK && args->json) {
        cli_print_json(document);
    } else if (status == GT_OK) {
        if (!args->quiet)
            print_advice(&tuning, document);
        cli_print_warnings(gt_field_at(document, "result.warnings"));
    }
    json_decref(document);
    return status;
}

static gt_status run(const cli_args *args, gt_error *error) {
    gt_tuning tuning = {.source = cli_source(args, args->inputs[0])};
    npy_tensor sample = {0};
    gt_scenario *scenario = NULL;
    gt_status status = read_flags(args, &tuning, &sample, error);
    if (status == GT_OK)
        status = gt_scenario_load(&tuning.source, NULL, &scenario, error);
    if (status == GT_OK)
        status = cli_spare_scenario(cli_value(args, "-o"), scenario, error);
    if (status == GT_OK) {
        tuning.scenario = scenario;
        if (gt_yaml_get(scenario->document.root, "sweep"))
            gt_add_set(tuning.source.sets, "sweep=null");
        status = tune_and_show(args, tuning, error);
    }
    gt_scenario_destroy(scenario);
    json_decref(tuning.source.sets);
    free(sample.values);
    return status;
}

static const cli_flag FLAGS[] = {
    {"--objective", "NAME", "step-time, tail (p99), cost or time-to-accuracy (step-time)"},
    {"--budget", "STEPS", "time-to-accuracy: train at most this many in all (30 times `steps`)"},
    {"--max-ratio", "N", "allow lossy compressors that shrink gradients at most N times"},
    {"--max-error", "SHARE", "allow those whose relative error on --gradients is at most this"},
    {"--gradients", "FILE.npy", "a sample of your model's gradient"},
    {"--max-local-steps", "N", "local-sgd: allow streaming, and up to N local steps"},
    {"--allow-exclusion", NULL, "allow leaving slow ranks out"},
    {"--compressors", "A,B", "try only these"},
    CLI_JOBS_FLAG,
    CLI_SET_FLAG,
    {"-o", "FILE", "write the best scenario there"},
    {0}};

const cli_command cli_tune = {
    "tune",
    "SCENARIO [FLAGS]",
    "Search compressor, bucket, algorithm and policies for the best settings.",
    "  gradtwin tune scenarios/resnet50.yaml --max-ratio 4 -o tuned.yaml\n"
    "  gradtwin tune scenarios/fashion-mnist.yaml --objective time-to-accuracy -o tuned.yaml\n",
    FLAGS,
    1,
    1,
    run};
