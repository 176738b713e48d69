/* gradtwin import: makes a scenario, a model profile, straggler traces or a network trace from
 * other files. */
#include "import_job.h"

#include "base/units.h"

#include <math.h>

enum { MAX_INPUTS = 512 }; /* every output stays open until all are whole */

static gt_status read_flags(import_job *job, gt_error *error) {
    const cli_args *args = job->args;
    gt_import_options *options = &job->options;
    GT_TRY(cli_choice(args, "--format", GT_IMPORT_FORMATS, &job->format, error));
    GT_TRY(cli_quantity(args, "--batch", GT_OPTION_INTEGER, 1, 1e8, &options->batch, error));
    GT_TRY(cli_quantity(args, "--sequence", GT_OPTION_INTEGER, 1, 1e8, &options->sequence, error));
    GT_TRY(cli_quantity(args, "--gradient", GT_OPTION_BYTES, 4, 4 * GT_MAX_PARAMETERS,
                        &options->gradient_bytes, error));
    GT_TRY(
        cli_quantity(args, "--interval", GT_OPTION_TIME, 1e-3, 1e4, &options->interval_s, error));
    if (fabs(remainder(options->interval_s * 1e3, 1)) > 1e-6)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "--interval takes whole milliseconds, as a Mahimahi trace has");
    options->column = cli_value(args, "--column");
    job->out = cli_value(args, "-o");
    if (!job->out)
        return GT_FAIL(error, GT_ERR_INPUT, "import needs a file to write: -o OUT");
    const char *dot = strrchr(job->out, '.');
    int length = dot && !strchr(dot, '/') ? (int)(dot - job->out) : (int)strlen(job->out);
    snprintf(job->stem, sizeof job->stem, "%.*s", length, job->out);
    return GT_OK;
}

static gt_status open_input(import_job *job, int index, gt_import_format *format, gt_error *error) {
    gt_stream_close(job->stream);
    GT_TRY(gt_stream_open(job->args->inputs[index], &job->stream, error));
    if (job->format >= 0)
        *format = (gt_import_format)job->format;
    else
        GT_TRY(gt_import_detect(job->stream, format, error));
    return GT_OK;
}

/* Several files are the ranks' traces, or one job's settings with its config.json. */
static gt_status find_format(import_job *job, gt_import_format *format, gt_error *error) {
    const char *other = NULL;
    for (int i = job->args->input_count; i-- > 0;) {
        GT_TRY(open_input(job, i, format, error));
        if (*format == GT_IMPORT_JOB)
            return GT_OK;
        other = *format != GT_IMPORT_PYTORCH ? job->stream->path : other;
    }
    if (other && job->args->input_count > 1)
        return GT_FAIL_AT(
            error, other, 1, 1,
            "only profiler traces can be imported several at a time, or a job's settings");
    return GT_OK;
}

static gt_status import_traces(import_job *job, gt_error *error) {
    for (int i = 0; i < job->args->input_count; i++) {
        gt_import_format format;
        if (i > 0)
            GT_TRY(open_input(job, i, &format, error));
        gt_traced *traced = &job->traced[i];
        GT_TRY(gt_import_pytorch(job->stream, &job->options, traced, error));
        traced->rank = traced->rank < 0 ? i : traced->rank;
        for (int earlier = 0; earlier < i; earlier++)
            if (job->traced[earlier].rank == traced->rank)
                return GT_FAIL_AT(error, job->stream->path, 1, 1,
                                  "this is rank %d, and so is %.300s", traced->rank,
                                  job->args->inputs[earlier]);
    }
    return import_write_ranks(job, error);
}

static gt_status refuse_idle_flags(const cli_args *args, gt_import_format format, gt_error *error) {
    if (format != GT_IMPORT_PYTORCH)
        GT_TRY(cli_refuse(args, "--batch|--gradient", "except on a profiler trace", error));
    if (format != GT_IMPORT_HUGGING_FACE)
        GT_TRY(cli_refuse(args, "--sequence", "except on a config.json", error));
    if (format != GT_IMPORT_MAHIMAHI)
        GT_TRY(cli_refuse(args, "--interval", "except on a Mahimahi trace", error));
    if (format != GT_IMPORT_JOB)
        GT_TRY(cli_refuse(args, "--gpus|--model", "except on a job's log or settings", error));
    if (format != GT_IMPORT_CSV)
        GT_TRY(cli_refuse(args, "--column", "except on a CSV file", error));
    return GT_OK;
}

static gt_status import(import_job *job, gt_error *error) {
    gt_import_format format = GT_IMPORT_PYTORCH;
    GT_TRY(read_flags(job, error));
    GT_TRY(find_format(job, &format, error));
    GT_TRY(refuse_idle_flags(job->args, format, error));
    if (format == GT_IMPORT_PYTORCH) {
        GT_TRY(import_traces(job, error));
    } else if (format == GT_IMPORT_JOB) {
        GT_TRY(import_settings(job, error));
    } else if (format == GT_IMPORT_HUGGING_FACE) {
        GT_TRY(gt_import_hugging_face(job->stream->path, &job->options, &job->draft, error));
        GT_TRY(import_write_profile(job, &job->draft, error));
        import_set_number(job, "forward_flops", job->draft.head.forward_flops);
        fprintf(job->summary,
                "Its default sequence is %lld tokens; workload.sequence changes it.\n",
                (long long)job->draft.head.sequence);
    } else {
        GT_TRY(import_network(job, format, error));
    }
    for (int f = 0; f < job->file_count; f++)
        GT_TRY(gt_output_flush(&job->files[f], error));
    for (int f = 0; f < job->file_count; f++)
        GT_TRY(gt_output_commit(&job->files[f], error));
    return GT_OK;
}

static void release(import_job *job) {
    for (int i = 0; job->traced && i < job->args->input_count; i++)
        gt_traced_free(&job->traced[i]);
    for (int f = 0; f < job->file_count; f++)
        gt_output_discard(&job->files[f]);
    gt_stream_close(job->stream);
    free(job->traced);
    free(job->files);
    free(job->draft.tensors.items);
    free(job->points.items);
    json_decref(job->document);
}

static gt_status run(const cli_args *args, gt_error *error) {
    char *summary = NULL;
    size_t summary_bytes;
    import_job job = {args, .format = -1, .options.warnings = json_array()};
    job.document = json_pack("{siso}", "schema", 1, "warnings", job.options.warnings);
    job.traced = calloc((size_t)args->input_count, sizeof *job.traced);
    job.files = calloc((size_t)args->input_count + 1, sizeof *job.files);
    job.summary = open_memstream(&summary, &summary_bytes);
    gt_status status = job.document && job.traced && job.files && job.summary
                           ? import(&job, error)
                           : GT_FAIL_MEMORY(error);
    if (job.summary)
        fclose(job.summary);
    if (status == GT_OK) {
        cli_print_warnings(job.options.warnings);
        if (args->json)
            cli_print_json(job.document);
        else if (!args->quiet && summary)
            fputs(summary, stdout);
    }
    free(summary);
    release(&job);
    return status;
}

static const cli_flag FLAGS[] = {
    {"-o", "OUT", "the scenario or profile (YAML), or the trace (CSV), to write"},
    {"--gpus", "[Nx]NAME", "a job's log or settings: its GPUs, if they do not say"},
    {"--model", "MODEL", "likewise: a name, Hugging Face id or config.json"},
    {"--format", "NAME", GT_IMPORT_FORMATS "; detected by default"},
    {"--batch", "N", "profiler trace: samples per rank and step"},
    {"--gradient", "SIZE", "profiler trace without shapes: the float32 gradient's size"},
    {"--sequence", "N", "config.json: tokens per sample"},
    {"--interval", "TIME", "Mahimahi: the length of a row; 100ms by default"},
    {"--column", "NAME", "CSV: the column of rates, by name or number, if several could be"},
    {0}};

const cli_command cli_import = {
    "import",
    "FILE... -o OUT",
    "Make a scenario of a job's log or script, or a profile or trace of other files.",
    "  gradtwin import train.log --gpus h100 -o job.yaml\n"
    "  gradtwin import trace.json.gz -o model.yaml\n"
    "  gradtwin import rank-*.json.gz -o model.yaml    # and a straggler trace for each rank\n"
    "  gradtwin import config.json --sequence 8192 -o model.yaml\n"
    "  gradtwin import iperf3.json -o link.csv\n",
    FLAGS,
    1,
    MAX_INPUTS,
    run,
    .rereads = true};
