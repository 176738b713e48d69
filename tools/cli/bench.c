/* gradtwin bench: times the compressors beside a plain copy, and the collectives. */
#include "codec_args.h"
#include "collective_bench.h"
#include "speeds_file.h"

#include "base/file.h"
#include "base/units.h"
#include "codec/verify/samples.h"
#include "record/fields.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SEED = 1 };
#define LOSSLESS_DENSITY 0.1
#define LEAST_PART_OF_DECODING 0.002

/* Several levels each, for the simulator to interpolate. The threshold passes 1% of the sample. */
static const char *const DEFAULT_SPECS[] = {"none",
                                            "fp16",
                                            "bf16",
                                            "fp8",
                                            "fp4",
                                            "topk:keep=0.1%",
                                            "topk:keep=1%",
                                            "topk:keep=10%",
                                            "topk:keep=50%",
                                            "topk:keep=3.125%,bits=2",
                                            "randomk:keep=1%",
                                            "randomk:keep=10%",
                                            "randomk:keep=50%",
                                            "threshold:above=0.00584",
                                            "dgc:keep=0.1%",
                                            "dgc:keep=1%",
                                            "dgc:keep=25%",
                                            "qsgd:bits=4",
                                            "qsgd:bits=8",
                                            "terngrad",
                                            "sign",
                                            "powersgd:rank=4",
                                            "rangefloat:bits=4",
                                            "rangefloat:bits=10",
                                            "rangefloat:bits=16",
                                            "fft:keep=1%",
                                            "fft:keep=15%",
                                            "fft:keep=50%",
                                            "dct",
                                            "dct:keep=10%",
                                            "bitmap"};

typedef struct session {
    gt_codec_backend backend;
    double bytes, repeats, density; /* the density is negative unless the user gave one */
    size_t count;
    float *sample, *input, *output; /* [count], on the host */
    double copy_s;
} session;

static json_t *describe(const session *s, const codec_rig *rig, const char *text, double density,
                        rig_timing t) {
    const gt_compressor *row = rig->spec->compressor;
    double least_s = LEAST_PART_OF_DECODING * t.one_decode_s, gb = 4e-9 * (double)s->count;
    double each_s = fmax((t.many_decode_s - t.one_decode_s) / (RIG_MANY_COPIES - 1), least_s);
    each_s = fmin(each_s, t.one_decode_s - least_s);
    return json_pack(
        "{ss ss sf sf sb sf so sf sf sf sf sf sf}", "spec", text, "name", row->name, "level",
        gt_codec_level(rig->spec), "density", density, "feedback_by_default",
        row->feedback_by_default, "compression_ratio", 1e9 * gb / (double)rig->wire_bytes,
        "relative_error", rig_relative_error(s->input, s->output, s->count), "copy_gb_per_s",
        gb / t.copy_s, "encode_gb_per_s", gb / t.encode_s, "encode_share_of_copy",
        t.copy_s / t.encode_s, "feedback_encode_gb_per_s", gb / t.feedback_encode_s,
        "decode_gb_per_s", gb / each_s, "finish_gb_per_s", gb / (t.one_decode_s - each_s));
}

static gt_status measure(session *s, const char *text, json_t *rows, gt_error *error) {
    gt_codec_spec spec;
    GT_TRY(gt_codec_spec_parse(&spec, text, error));
    double density = s->density >= 0               ? s->density
                     : spec.compressor->add_encode ? LOSSLESS_DENSITY
                                                   : 1;
    memcpy(s->input, s->sample, s->count * sizeof(float));
    if (density < 1)
        gt_sample_thin(density, SEED, s->count, s->input);
    gt_shape shapes[2];
    gt_sample_shapes(s->count, shapes);
    codec_rig rig;
    rig_timing best;
    gt_status status =
        rig_open(&rig, &s->backend, &spec, (gt_codec_call){s->count, shapes, 2, .seed = SEED},
                 s->input, error);
    if (status == GT_OK)
        status = rig_time(&rig, (int)s->repeats, &best, error);
    if (status == GT_OK) {
        s->backend.copy(s->output, rig.output, s->count * sizeof(float));
        s->copy_s = fmin(s->copy_s, best.copy_s);
        if (json_array_append_new(rows, describe(s, &rig, text, density, best)) != 0)
            status = GT_FAIL_MEMORY(error);
    }
    rig_close(&rig);
    return status;
}

static void print_row(const json_t *row) {
    printf("%-26s %7.1f %8.2g %8.2f %8.2f %9.2f %8.1f %8.1f\n", gt_field_text(row, "spec"),
           gt_field(row, "compression_ratio"), gt_field(row, "relative_error"),
           gt_field(row, "encode_gb_per_s"), gt_field(row, "encode_share_of_copy"),
           gt_field(row, "feedback_encode_gb_per_s"), gt_field(row, "decode_gb_per_s"),
           gt_field(row, "finish_gb_per_s"));
    fflush(stdout);
}

/* The processor's name, without characters that YAML would need escaped. */
static void name_device(const gt_codec_backend *backend, char *device, size_t capacity) {
    if (backend->own_transform) { /* a GPU, whose name says it all */
        snprintf(device, capacity, "%s", backend->name);
        return;
    }
    char line[256], model[128] = "CPU";
    FILE *info = fopen("/proc/cpuinfo", "r");
    while (info && fgets(line, sizeof line, info) &&
           sscanf(line, "model name : %127[^\n\"\\]", model) != 1)
        continue;
    if (info)
        fclose(info);
    snprintf(device, capacity, "%s, %s, %d thread%s", model, backend->name, backend->threads,
             backend->threads == 1 ? "" : "s");
}

static void write_speeds(FILE *stream, const char *device, double copy_gb_per_s, json_t *rows) {
    speeds_file_begin(
        stream,
        "Written by gradtwin bench. Encoding includes error feedback where that is the default.",
        device, 1e9 * copy_gb_per_s);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        bool feedback = json_is_true(json_object_get(row, "feedback_by_default"));
        gt_codec_cost speed = {
            1e9 * gt_field(row, feedback ? "feedback_encode_gb_per_s" : "encode_gb_per_s"),
            1e9 * gt_field(row, "decode_gb_per_s"), 1e9 * gt_field(row, "finish_gb_per_s")};
        gt_codec_spec spec;
        gt_codec_spec_parse(&spec, gt_field_text(row, "spec"), NULL); /* it parsed before */
        speeds_file_add(stream, &spec, feedback, (gt_speed_row){gt_field(row, "level"), speed});
    }
}

static gt_status measure_all(const cli_args *args, session *s, gt_output *file, json_t *rows,
                             json_t *report, gt_error *error) {
    bool table = !args->json && !args->quiet, chosen = args->input_count > 0;
    const char *const *specs = chosen ? args->inputs : DEFAULT_SPECS;
    size_t spec_count = chosen ? (size_t)args->input_count : sizeof DEFAULT_SPECS / sizeof *specs;
    char device[200];
    name_device(&s->backend, device, sizeof device);
    gt_sample_fill(GT_SAMPLE_HEAVY_TAILED, SEED, s->count, s->sample);
    if (table)
        printf("%s\n%s of heavy-tailed float32; speeds in GB/s of it, best of %d\n\n%-26s %7s %8s "
               "%8s %8s %9s %8s %8s\n",
               device, gt_show_bytes(s->bytes).text, (int)s->repeats, "compressor", "ratio",
               "error", "encode", "of copy", "+feedback", "decode", "finish");
    for (size_t i = 0; i < spec_count; i++) {
        gt_status status = measure(s, specs[i], rows, error);
        if (status == GT_ERR_UNSUPPORTED && !chosen)
            fprintf(stderr, "warning: skipped %s: %s\n", specs[i], error->message);
        else if (status != GT_OK)
            return status;
        else if (table)
            print_row(json_array_get(rows, json_array_size(rows) - 1));
    }
    double copy_gb_per_s = 4e-9 * (double)s->count / s->copy_s;
    if (table)
        printf("\nA copy runs at %.1f GB/s. Receiving n payloads takes 1 / finish + n / decode.\n",
               copy_gb_per_s);
    if (file->stream) {
        write_speeds(file->stream, device, copy_gb_per_s, rows);
        GT_TRY(gt_output_commit(file, error));
    }
    json_object_update_new(report, json_pack("{ss sI sf sO}", "device", device, "raw_bytes",
                                             (json_int_t)s->count * 4, "copy_gb_per_s",
                                             copy_gb_per_s, "compressors", rows));
    return GT_OK;
}

static gt_status bench_kernels(const cli_args *args, const machine *m, session *s, gt_output *file,
                               json_t *report, gt_error *error) {
    GT_TRY(m->gpu ? m->gpu->backend_open(0, &s->backend, error) : GT_OK);
    s->count = (size_t)s->bytes / sizeof(float);
    s->sample = malloc(3 * s->count * sizeof(float));
    json_t *rows = json_array();
    gt_status status = s->sample && rows ? GT_OK : GT_FAIL_MEMORY(error);
    if (status == GT_OK) {
        s->input = s->sample + s->count;
        s->output = s->input + s->count;
        status = measure_all(args, s, file, rows, report, error);
    }
    json_decref(rows);
    free(s->sample);
    gt_status closed = m->gpu ? m->gpu->backend_close(error) : GT_OK;
    return closed != GT_OK ? closed : status;
}

static gt_status read_session(const cli_args *args, const machine *m, session *s, gt_error *error) {
    GT_TRY(rig_backend(args, &s->backend, error));
    GT_TRY(cli_quantity(args, "--size", GT_OPTION_BYTES, 4, 4e9, &s->bytes, error));
    GT_TRY(cli_quantity(args, "--repeats", GT_OPTION_INTEGER, 1, 1e6, &s->repeats, error));
    GT_TRY(cli_quantity(args, "--density", GT_OPTION_SHARE, 0, 1, &s->density, error));
    for (int i = 0; i < args->input_count; i++) {
        gt_codec_spec spec;
        GT_TRY(gt_codec_spec_parse(&spec, args->inputs[i], error));
    }
    if (cli_value(args, "-o") && !m->kernels && !m->is_child)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "-o saves the compressors' speeds, which are not being timed; --log saves "
                       "the collectives'");
    if (cli_value(args, "--log") && !m->collectives)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "--log saves the collectives' times, which are not being taken");
    return cli_spare(cli_value(args, "-o"), cli_value(args, "--log"), error);
}

static gt_status bench(const cli_args *args, gt_output *speeds, gt_output *log, json_t *report,
                       gt_error *error) {
    session s = {.bytes = 25 << 20, .repeats = 5, .density = -1, .copy_s = INFINITY};
    machine m;
    GT_TRY(machine_read(args, &m, error));
    GT_TRY(read_session(args, &m, &s, error));
    if (m.kernels && cli_value(args, "-o"))
        GT_TRY(gt_output_open(speeds, cli_value(args, "-o"), error));
    if (m.speaks && !m.is_child && cli_value(args, "--log"))
        GT_TRY(gt_output_open(log, cli_value(args, "--log"), error));
    if (m.collectives)
        GT_TRY(collective_bench(args, &m, (size_t)s.bytes, (int)s.repeats, report, error));
    if (m.collectives && m.speaks && !args->json && !args->quiet)
        collective_bench_print(stdout, report);
    if (log->stream) {
        collective_bench_print(log->stream, report);
        GT_TRY(gt_output_commit(log, error));
    }
    GT_TRY(m.kernels ? bench_kernels(args, &m, &s, speeds, report, error) : GT_OK);
    if (args->json && m.speaks)
        cli_print_json(report);
    return m.speaks && !m.is_child ? collective_bench_check(report, error) : GT_OK;
}

static gt_status run(const cli_args *args, gt_error *error) {
    gt_output speeds = {0}, log = {0};
    json_t *report = json_pack("{si}", "schema", 1);
    gt_status status = bench(args, &speeds, &log, report, error);
    json_decref(report);
    gt_output_discard(&speeds);
    gt_output_discard(&log);
    return cli_end_rank(status, error);
}

static const cli_flag FLAGS[] = {
    {"-o", "FILE", "save the speeds as YAML, for the simulator"},
    {"--log", "FILE", "save the collectives' times as nccl-tests prints them, for calibrate"},
    MACHINE_FLAGS,
    {"--size", "BYTES", "size of the tensor, and of the largest collective; default 25MiB"},
    {"--density", "SHARE", "values that are not zero; default 10% for bitmap, else 100%"},
    {"--repeats", "N", "timings to take the best of; default 5"},
    RIG_KERNELS_FLAG,
    RIG_THREADS_FLAG,
    {0}};

const cli_command cli_bench = {
    .name = "bench",
    .usage = "[NAME[:KEY=VALUE,...] ...]",
    .summary = "Time the compressors and the collectives on this machine.",
    .examples = "  gradtwin bench -o speeds.yaml --log collectives.log\n"
                "  mpirun -n 4 gradtwin bench --size 256MiB\n"
                "  gradtwin bench topk:keep=1% fft:block=4096 --size 100MB --threads 4\n",
    .flags = FLAGS,
    .max_inputs = INT_MAX,
    .run = run,
};
