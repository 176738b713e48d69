/* gradtwin codec: sends a tensor from a file through a compressor and back. */
#include "codec_args.h"
#include "npy.h"

#include "base/file.h"
#include "base/units.h"
#include "exec/clock.h"
#include "record/fields.h"

#include <math.h>
#include <stdlib.h>

enum { TIMING_REPEATS = 5 };
#define TIMING_BUDGET_S 0.5

typedef struct request {
    gt_codec_spec spec;
    gt_codec_backend backend;
    double seed, steps;
    bool feedback;
} request;

static gt_status read_request(const cli_args *args, request *asked, gt_error *error) {
    *asked = (request){.seed = 1, .steps = 1, .feedback = cli_value(args, "--feedback")};
    GT_TRY(gt_codec_spec_parse(&asked->spec, args->inputs[0], error));
    GT_TRY(rig_backend(args, &asked->backend, error));
    GT_TRY(cli_quantity(args, "--seed", GT_OPTION_INTEGER, 0, 0x1p53, &asked->seed, error));
    GT_TRY(cli_quantity(args, "--steps", GT_OPTION_INTEGER, 1, 1e6, &asked->steps, error));
    if (asked->feedback && asked->spec.compressor->lossless)
        return GT_FAIL(error, GT_ERR_INPUT, "%s is lossless, so --feedback has nothing to keep",
                       asked->spec.compressor->name);
    const char *received = cli_value(args, "-o"), *payload = cli_value(args, "--payload");
    GT_TRY(cli_spare(received, args->inputs[1], error));
    GT_TRY(cli_spare(payload, args->inputs[1], error));
    return cli_spare(received, payload, error);
}

/* The fastest of a few sendings, since the first also pays for touching its memory. */
static gt_status time_sending(codec_rig *rig, bool feedback, double *encode_s, double *decode_s,
                              gt_error *error) {
    double start_s = gt_wall_s();
    *encode_s = *decode_s = INFINITY;
    for (int i = 0; i < 2 || (i < TIMING_REPEATS && gt_wall_s() - start_s < TIMING_BUDGET_S); i++) {
        GT_TRY(rig_send(rig, feedback, 1, error));
        *encode_s = fmin(*encode_s, fmax(rig->encode_s, 1e-9));
        *decode_s = fmin(*decode_s, fmax(rig->decode_s, 1e-9));
        rig_reset(rig);
    }
    return GT_OK;
}

/* Leaves the mean of the steps' outputs in the rig's output. One step's is left bit for bit. */
static gt_status send_steps(codec_rig *rig, const request *asked, size_t *mean_bytes,
                            gt_error *error) {
    size_t count = asked->steps > 1 ? rig->call.count : 0, total_bytes = 0;
    double *sum = calloc(count + 1, sizeof *sum);
    gt_status status = sum ? GT_OK : GT_FAIL_MEMORY(error);
    for (int step = 0; status == GT_OK && step < (int)asked->steps; step++) {
        status = rig_send(rig, asked->feedback, 1, error);
        total_bytes += rig->wire_bytes;
        for (size_t i = 0; i < count; i++)
            sum[i] += rig->output[i];
    }
    for (size_t i = 0; status == GT_OK && i < count; i++)
        rig->output[i] = (float)(sum[i] / asked->steps);
    *mean_bytes = (size_t)((double)total_bytes / asked->steps + 0.5);
    free(sum);
    return status;
}

static gt_status save(const cli_args *args, const codec_rig *rig, npy_tensor result,
                      gt_error *error) {
    const char *paths[] = {cli_value(args, "-o"), cli_value(args, "--payload")};
    gt_output files[2] = {{0}};
    gt_status status = GT_OK;
    for (int i = 0; status == GT_OK && i < 2; i++)
        status = paths[i] ? gt_output_open(&files[i], paths[i], error) : GT_OK;
    result.values = rig->output;
    if (status == GT_OK && paths[0])
        npy_write(files[0].stream, &result);
    for (int round = 0; status == GT_OK && paths[1] && round < gt_codec_rounds(rig->spec); round++)
        fwrite(rig->payloads[round], 1, rig->bytes[round], files[1].stream);
    for (int i = 0; status == GT_OK && i < 2; i++)
        status = paths[i] ? gt_output_flush(&files[i], error) : GT_OK;
    for (int i = 0; i < 2; i++) {
        if (status == GT_OK && paths[i])
            status = gt_output_commit(&files[i], error);
        gt_output_discard(&files[i]);
    }
    return status;
}

static void print_report(const cli_args *args, const json_t *report) {
    printf("%s on %s values\n", args->inputs[0], gt_show_count(gt_field(report, "values")).text);
    printf("  size            %s -> %s (ratio %.3g)\n",
           gt_show_bytes(gt_field(report, "raw_bytes")).text,
           gt_show_bytes(gt_field(report, "wire_bytes")).text,
           gt_field(report, "compression_ratio"));
    if (json_is_null(json_object_get(report, "relative_error")))
        puts("  relative error  none: the input or the output holds NaN or infinity");
    else
        printf("  relative error  %.3g (L2)\n", gt_field(report, "relative_error"));
    printf("  not zero        %.3g%% of the output\n", 100 * gt_field(report, "output_density"));
    printf("  speed           encode %.3g GB/s, decode %.3g GB/s\n",
           gt_field(report, "encode_gb_per_s"), gt_field(report, "decode_gb_per_s"));
}

static gt_status round_trip(const cli_args *args, const request *asked, codec_rig *rig,
                            const npy_tensor *tensor, gt_error *error) {
    double encode_s, decode_s, raw_bytes = 4.0 * (double)tensor->count;
    size_t wire_bytes, not_zero = 0;
    GT_TRY(time_sending(rig, asked->feedback, &encode_s, &decode_s, error));
    GT_TRY(send_steps(rig, asked, &wire_bytes, error));
    GT_TRY(save(args, rig, *tensor, error));
    for (size_t i = 0; i < tensor->count; i++)
        not_zero += rig->output[i] != 0;
    json_t *report =
        json_pack("{si ss ss sI sI sI sf so sf sf sf}", "schema", 1, "compressor", args->inputs[0],
                  "kernels", asked->backend.name, "values", (json_int_t)tensor->count, "raw_bytes",
                  (json_int_t)raw_bytes, "wire_bytes", (json_int_t)wire_bytes, "compression_ratio",
                  raw_bytes / (double)wire_bytes, "relative_error",
                  rig_relative_error(tensor->values, rig->output, tensor->count), "output_density",
                  (double)not_zero / fmax(1, (double)tensor->count), "encode_gb_per_s",
                  raw_bytes / encode_s / 1e9, "decode_gb_per_s", raw_bytes / decode_s / 1e9);
    if (!report)
        return GT_FAIL_MEMORY(error);
    if (args->json)
        cli_print_json(report);
    else if (!args->quiet)
        print_report(args, report);
    json_decref(report);
    if (!args->quiet && gt_codec_rounds(rig->spec) > 1 &&
        !gt_codec_state_count(rig->spec, &rig->call))
        fprintf(stderr,
                "warning: %s sent this tensor whole: it is a vector, or too small a matrix\n",
                rig->spec->compressor->name);
    return GT_OK;
}

static gt_status run(const cli_args *args, gt_error *error) {
    request asked;
    npy_tensor tensor;
    GT_TRY(read_request(args, &asked, error));
    GT_TRY(npy_read(args->inputs[1], &tensor, error));
    size_t rows = tensor.dimension_count && tensor.count ? tensor.dimensions[0] : 1;
    gt_shape shape = {rows, tensor.count / rows};
    gt_codec_call call = {tensor.count, &shape, 1, .seed = (uint64_t)asked.seed};
    codec_rig rig;
    gt_status status = rig_open(&rig, &asked.backend, &asked.spec, call, tensor.values, error);
    if (status == GT_OK)
        status = round_trip(args, &asked, &rig, &tensor, error);
    rig_close(&rig);
    free(tensor.values);
    return status;
}

static const cli_flag FLAGS[] = {
    {"-o", "OUT.npy", "save the tensor as a receiver gets it"},
    {"--payload", "FILE", "save the last step's bytes on the wire"},
    {"--steps", "N", "send the tensor N times, and take the mean of what arrives"},
    {"--feedback", NULL, "carry what one step did not send into the next"},
    {"--seed", "N", "seed of random choices; default 1"},
    RIG_KERNELS_FLAG,
    RIG_THREADS_FLAG,
    {0}};

const cli_command cli_codec = {
    .name = "codec",
    .usage = "NAME[:KEY=VALUE,...] IN.npy [-o OUT.npy]",
    .summary = "Send a float32 tensor through a compressor and back.",
    .examples = "  gradtwin codec topk:keep=1% gradient.npy -o received.npy\n"
                "  gradtwin codec fft:keep=15%,bits=10 gradient.npy --json\n"
                "  gradtwin codec sign gradient.npy --steps 100 --feedback\n",
    .flags = FLAGS,
    .min_inputs = 2,
    .max_inputs = 2,
    .run = run,
};
