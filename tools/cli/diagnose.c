/* `gradtwin diagnose`: says why a real job is slow, from its traces or from its step time. */
#include "model_args.h"
#include "scenario_args.h"

#include "base/file.h"
#include "base/units.h"
#include "diagnose/diagnosis.h"
#include "diagnose/gather.h"
#include "diagnose/twin.h"
#include "record/fields.h"
#include "report/report.h"

#include <glob.h>
#include <sys/stat.h>

enum { MOST_FILES = 4 };

void cli_print_diagnosis(const json_t *diagnosis) {
    const json_t *causes = gt_field_at(diagnosis, "causes");
    printf("%s\n", gt_field_text(diagnosis, "answer"));
    for (size_t i = 0; i < json_array_size(causes); i++) {
        const json_t *cause = json_array_get(causes, i);
        printf("\n  %s\n    %s\n    %s\n", gt_field_text(cause, "title"),
               gt_field_text(cause, "evidence"),
               gt_field_text(cause, gt_field_at(cause, "test") ? "test" : "advice"));
    }
    if (gt_field_at(diagnosis, "test"))
        printf("\nThe cheapest test: %s\n", gt_field_text(diagnosis, "test"));
    printf("\n%s\n", gt_field_text(diagnosis, "method"));
}

static gt_status write_files(const cli_args *args, const char *folder, json_t *files,
                             gt_output *outputs, gt_error *error) {
    const char *name;
    json_t *text;
    int count = 0;
    GT_TRY(gt_folder_create(folder, error));
    json_object_foreach(files, name, text) {
        char path[GT_TEXT_MAX + 32];
        snprintf(path, sizeof path, "%s/%s", folder, name);
        for (int i = 0; i < args->input_count; i++)
            GT_TRY(cli_spare(path, args->inputs[i], error));
        GT_TRY(gt_output_open(&outputs[count], path, error));
        fputs(json_string_value(text), outputs[count].stream);
        GT_TRY(gt_output_flush(&outputs[count++], error));
    }
    for (int i = 0; i < count; i++)
        GT_TRY(gt_output_commit(&outputs[i], error));
    return GT_OK;
}

/* Adds the diagnosis and its page to `files`, and writes them all. */
static gt_status write_folder(const cli_args *args, const char *folder, json_t *files,
                              json_t *diagnosis, gt_error *error) {
    for (int is_page = 0; is_page < 2; is_page++) {
        char *text = NULL;
        size_t bytes;
        FILE *stream = open_memstream(&text, &bytes);
        if (!stream)
            return GT_FAIL_MEMORY(error);
        if (is_page)
            gt_report_write(stream, &(gt_report_input){.diagnosis = diagnosis});
        else
            cli_write_json(stream, diagnosis);
        fclose(stream);
        json_object_set_new(files, is_page ? "report.html" : "diagnosis.json",
                            json_string_nocheck(text));
        free(text);
    }
    gt_output outputs[MOST_FILES] = {0};
    gt_status status = write_files(args, folder, files, outputs, error);
    for (int i = 0; i < MOST_FILES; i++)
        gt_output_discard(&outputs[i]);
    return status;
}

/* A folder stands for the traces in it. */
static gt_status list_traces(const cli_args *args, glob_t *found, gt_error *error) {
    for (int i = 0; i < args->input_count; i++) {
        struct stat info;
        bool is_folder = stat(args->inputs[i], &info) == 0 && S_ISDIR(info.st_mode);
        char pattern[GT_PATTERN_BYTES];
        gt_pattern_in_folder(args->inputs[i], "*.{json,json.gz,csv}", pattern);
        int flags =
            (i > 0 ? GLOB_APPEND : 0) | (is_folder ? GLOB_BRACE : GLOB_NOCHECK | GLOB_NOESCAPE);
        if (glob(is_folder ? pattern : args->inputs[i], flags, NULL, found) != 0)
            return GT_FAIL_AT(error, args->inputs[i], 0, 0,
                              "the folder has no .json, .json.gz or .csv file");
    }
    return GT_OK;
}

static gt_status diagnose_traces(const cli_args *args, json_t **diagnosis, json_t **files,
                                 gt_error *error) {
    double link_rate = 0;
    GT_TRY(cli_refuse(args, "--set", "on traces; change the scenario that -o writes", error));
    GT_TRY(cli_quantity(args, "--link", GT_OPTION_RATE, 1, 1e15, &link_rate, error));
    glob_t found = {0};
    gt_recording recording = {.warnings = json_array()};
    json_t *twin = NULL;
    gt_status status = list_traces(args, &found, error);
    if (status == GT_OK)
        status = gt_recording_read(&recording, (const char *const *)found.gl_pathv,
                                   (int)found.gl_pathc, error);
    if (status == GT_OK && cli_value(args, "-o"))
        status = gt_make_twin(&recording, link_rate, files, &twin, error);
    if (status == GT_OK)
        status = gt_diagnose_recording(&recording, link_rate, diagnosis, error);
    json_object_set_new(*diagnosis, "twin", twin);
    json_decref(recording.warnings);
    gt_recording_free(&recording);
    globfree(&found);
    return status;
}

static gt_status diagnose_scenario(const cli_args *args, json_t **diagnosis, gt_error *error) {
    gt_scenario *scenario;
    GT_TRY(cli_refuse(args, "--link", "on a scenario", error));
    GT_TRY(cli_load_scenario(args, args->inputs[0], &scenario, error));
    gt_scenario_source source = cli_source(args, args->inputs[0]);
    gt_status status = gt_diagnose_gap(&source, scenario, diagnosis, error);
    json_decref(source.sets);
    gt_scenario_destroy(scenario);
    return status;
}

/* A scenario.yaml that is there must be one that this command wrote. */
static gt_status check_folder(const char *folder, gt_error *error) {
    char path[GT_TEXT_MAX + 32];
    struct stat info;
    snprintf(path, sizeof path, "%s/diagnosis.json", folder);
    return stat(path, &info) == 0 ? GT_OK : cli_check_result_folder(folder, error);
}

static gt_status run(const cli_args *args, gt_error *error) {
    const char *folder = cli_value(args, "-o");
    json_t *diagnosis = NULL, *files = NULL;
    bool of_scenario =
        args->input_count == 1 && (args->scenario_text || cli_is_yaml_path(args->inputs[0]));
    if (folder && !of_scenario)
        GT_TRY(check_folder(folder, error));
    gt_status status = of_scenario ? diagnose_scenario(args, &diagnosis, error)
                                   : diagnose_traces(args, &diagnosis, &files, error);
    files = files ? files : json_object();
    if (status == GT_OK && folder)
        status = write_folder(args, folder, files, diagnosis, error);
    if (status == GT_OK) {
        cli_print_warnings(gt_field_at(diagnosis, "warnings"));
        if (args->json)
            cli_print_json(diagnosis);
        else if (!args->quiet)
            cli_print_diagnosis(diagnosis);
        if (!args->json && !args->quiet && gt_field_at(diagnosis, "twin"))
            printf("The scenario simulates a step of %s. You can change %s.\n",
                   gt_show_time(gt_field(diagnosis, "twin.step_time_s")).text,
                   gt_field_text(diagnosis, "twin.can_change"));
        if (folder && !args->json)
            cli_say_written(args, folder);
    }
    json_decref(diagnosis);
    json_decref(files);
    return status;
}

static const cli_flag FLAGS[] = {
    {"--link", "RATE", "what each rank's link should carry, so that a slow ring can be told"},
    CLI_SET_FLAG,
    {"-o", "DIR", "write report.html, diagnosis.json and the job's scenario.yaml there"},
    {0}};

const cli_command cli_diagnose = {"diagnose",
                                  "TRACE...|SCENARIO [FLAGS]",
                                  "Find why a real job is slow, and what each fix would save.",
                                  "  gradtwin diagnose traces/rank-*.json.gz -o twin\n"
                                  "  gradtwin diagnose timers.csv\n"
                                  "  gradtwin diagnose job.yaml    # with measured.step_time\n",
                                  FLAGS,
                                  1,
                                  GT_MAX_TRACED_RANKS,
                                  run,
                                  .rereads = true};
