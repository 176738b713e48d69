/* gradtwin selftest: checks this machine's collectives, a little training, and every compressor. */
#include "collective_check.h"

#include "codec/verify/conformance.h"

#include <limits.h>
#include <stdlib.h>

enum { MAX_BACKENDS = GT_ISA_END, CHECKED_THREADS = 2 };

/* The scalar kernels are the check's own reference. */
static size_t list_backends(gt_codec_backend *backends) {
    size_t count = 0;
    for (gt_isa isa = GT_ISA_SCALAR + 1; isa < GT_ISA_END; isa++)
        if (gt_isa_name(isa))
            backends[count++] = gt_cpu_backend(isa, 1);
    backends[count++] = gt_cpu_backend(GT_ISA_BEST, CHECKED_THREADS);
    return count;
}

static const char *spec_at(const cli_args *args, size_t index) {
    if (args->input_count == 0)
        return gt_conformance_spec(index);
    return index < (size_t)args->input_count ? args->inputs[index] : NULL;
}

static void name_backends(const gt_codec_backend *backends, size_t count, const verdicts *all,
                          json_t *names) {
    if (all->prints)
        printf("Kernels: %s", gt_isa_name(GT_ISA_SCALAR));
    for (size_t i = 0; i < count; i++) {
        json_t *name = backends[i].threads > 1
                           ? json_sprintf("%s on %d threads", backends[i].name, backends[i].threads)
                           : json_string(backends[i].name);
        if (all->prints)
            printf(", %s%s", json_string_value(name), i + 1 == count ? "\n" : "");
        json_array_append_new(names, name);
    }
}

static void check_kernels(const cli_args *args, const gt_codec_backend *backends, size_t count,
                          uint64_t seed, verdicts *all, json_t *names) {
    name_backends(backends, count, all, names);
    for (size_t i = 0; spec_at(args, i); i++) {
        gt_error cause = {0};
        gt_codec_spec spec;
        size_t cases = 0;
        gt_status status = gt_codec_spec_parse(&spec, spec_at(args, i), &cause);
        if (status == GT_OK)
            status = gt_conformance_check(&spec, backends, count, seed, &cases, &cause);
        bool skipped = status == GT_ERR_UNSUPPORTED && args->input_count == 0;
        verdicts_add(all, spec_at(args, i),
                     status == GT_OK ? PASSED
                     : skipped       ? SKIPPED
                                     : FAILED,
                     cases, cause.message);
    }
}

static gt_status check_gpu(const cli_args *args, const machine *m, int ordinal, uint64_t seed,
                           verdicts *all, json_t *names, gt_error *error) {
    gt_codec_backend backend;
    GT_TRY(m->gpu->backend_open(ordinal, &backend, error));
    check_kernels(args, &backend, 1, seed, all, names);
    gt_error cause = {0};
    size_t cases = 0;
    if (args->input_count == 0) {
        gt_status status = gt_conformance_check_tones(&backend, &cases, &cause);
        verdicts_add(all, "fft of pure tones", status == GT_OK ? PASSED : FAILED, cases,
                     cause.message);
    }
    return m->gpu->backend_close(error);
}

static gt_status check_all(const cli_args *args, verdicts *all, json_t *names, gt_error *error) {
    double seed = 1;
    gt_codec_spec spec;
    machine m;
    GT_TRY(cli_quantity(args, "--seed", GT_OPTION_INTEGER, 0, 0x1p53, &seed, error));
    for (size_t i = 0; spec_at(args, i); i++)
        GT_TRY(gt_codec_spec_parse(&spec, spec_at(args, i), error));
    GT_TRY(machine_read(args, &m, error));
    all->prints = m.speaks && !args->json && !args->quiet;
    /* Ranks come first: some GPUs admit only one process at a time. */
    GT_TRY(m.collectives ? collective_check(args, &m, all, error) : GT_OK);
    for (int ordinal = 0; m.kernels && ordinal < m.gpus; ordinal++)
        GT_TRY(check_gpu(args, &m, ordinal, (uint64_t)seed, all, names, error));
    gt_codec_backend backends[MAX_BACKENDS];
    if (m.kernels && !m.gpu)
        check_kernels(args, backends, list_backends(backends), (uint64_t)seed, all, names);
    json_t *report = json_pack("{si sb sO sO}", "schema", 1, "passed", all->failure.status == GT_OK,
                               "kernels", names, "checks", all->list);
    if (args->json && m.speaks)
        cli_print_json(report);
    json_decref(report);
    if (!m.speaks || m.is_child)
        return GT_OK;
    *error = all->failure;
    return error->status;
}

static gt_status run(const cli_args *args, gt_error *error) {
    verdicts all = {json_array()};
    json_t *names = json_pack("[s]", gt_isa_name(GT_ISA_SCALAR));
    gt_status status = check_all(args, &all, names, error);
    json_decref(names);
    json_decref(all.list);
    return cli_end_rank(status, error);
}

static const cli_flag FLAGS[] = {
    MACHINE_FLAGS, {"--seed", "N", "seed of the test tensors; default 1"}, {0}};

const cli_command cli_selftest = {
    .name = "selftest",
    .usage = "[NAME[:KEY=VALUE,...] ...]",
    .summary = "Check the kernels and the collectives on this machine.",
    .examples = "  gradtwin selftest\n  gradtwin selftest --backend nccl\n  gradtwin selftest "
                "fft:block=4096 --seed 7\n",
    .flags = FLAGS,
    .max_inputs = INT_MAX,
    .run = run,
};
