/* The CUDA kernels of every compressor against the CPU's, under emulation. */
#include "base/file.h"
#include "codec/verify/conformance.h"
#include "codec/verify/samples.h"
#include "exec/cuda/backend.h"
#include "support/check.h"
#include "support/golden.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static gt_codec_backend gpu, cpu;

static gt_codec_spec spec_of(const char *text) {
    gt_codec_spec spec;
    assert_int_equal(gt_codec_spec_parse(&spec, text, NULL), GT_OK);
    return spec;
}

static void *placed(const gt_codec_backend *backend, const void *data, size_t bytes) {
    void *memory = backend->allocate(bytes);
    backend->copy(memory, data, bytes);
    return memory;
}

static void the_kernels_pass_the_table_of_cases(void **state) {
    (void)state;
    const char *seed = getenv("GT_SEED");
    for (size_t i = 0; gt_conformance_spec(i); i++) {
        gt_codec_spec spec = spec_of(gt_conformance_spec(i));
        gt_error error;
        size_t cases = 0;
        if (gt_conformance_check(&spec, &gpu, 1, seed ? strtoull(seed, NULL, 10) : 2, &cases,
                                 &error) != GT_OK)
            fail_msg("%s: %s", gt_conformance_spec(i), error.message);
    }
}

static void fft_brings_back_pure_tones(void **state) {
    (void)state;
    gt_error error;
    size_t cases = 0;
    if (gt_conformance_check_tones(&gpu, &cases, &error) != GT_OK)
        fail_msg("%s", error.message);
}

/* Sums `count` payloads that lie on the host, each from an allocation of exactly its size. */
static gt_status decode_on(const gt_codec_backend *backend, const gt_codec_spec *spec,
                           gt_codec_call call, const gt_payload *payloads, size_t count,
                           float *values) {
    void *codec;
    gt_payload there[64];
    size_t bytes = call.count * sizeof *values;
    assert_int_equal(backend->create(spec, call.count, &codec), GT_OK);
    for (size_t p = 0; p < count; p++)
        there[p] =
            (gt_payload){placed(backend, payloads[p].data, payloads[p].bytes), payloads[p].bytes};
    float *output = placed(backend, memset(values, 0, bytes), bytes);
    gt_status status = backend->decode(codec, &call, there, count, 0.25f, output);
    backend->copy(values, output, bytes);
    backend->release(output);
    for (size_t p = 0; p < count; p++)
        backend->release((void *)there[p].data);
    backend->destroy(codec);
    return status;
}

enum { COUNT = GOLDEN_COUNT };

static gt_status decoded_alike(const char *what, const gt_codec_spec *spec,
                               const gt_payload *payloads, size_t count) {
    float expected[COUNT], values[COUNT];
    gt_codec_call call = golden_call();
    gt_status status = decode_on(&cpu, spec, call, payloads, count, expected);
    if (decode_on(&gpu, spec, call, payloads, count, values) != status)
        fail_msg("%s: the GPU's status is not the CPU's, %d", what, status);
    float tolerance = 0;
    for (size_t i = 0; strcmp(spec->compressor->name, "fft") == 0 && i < COUNT; i++)
        tolerance = fmaxf(tolerance, 1e-5f * fabsf(expected[i]));
    for (size_t i = 0; i < COUNT; i++)
        if (isfinite(expected[i]) && !(fabsf(values[i] - expected[i]) <= tolerance))
            fail_msg("%s: value %zu is %g, not %g", what, i, values[i], expected[i]);
    return status;
}

/* powersgd's file holds two payloads. */
static void golden_payloads_and_damaged_ones_decode_as_on_the_cpu(void **state) {
    (void)state;
    glob_t found;
    size_t refused = 0;
    assert_int_equal(glob(GT_SOURCE_DIR "/tests/data/wire/*/*.bin", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        char *data;
        size_t bytes;
        gt_codec_spec spec;
        assert_int_equal(golden_spec(path, &spec), GT_OK);
        if (gt_codec_rounds(&spec) > 1)
            continue;
        assert_int_equal(gt_file_read(path, 1 << 20, &data, &bytes, NULL), GT_OK);
        bool valid = strstr(path, "/valid/");
        assert_int_equal(decoded_alike(path, &spec, &(gt_payload){data, bytes}, 1),
                         valid ? GT_OK : GT_ERR_CORRUPT);
        for (size_t at = 0; valid && at < bytes; at += at < 32 ? 1 : 1 + bytes / 64) {
            data[at] ^= (char)(1 << at % 5);
            refused += decoded_alike(path, &spec, &(gt_payload){data, bytes}, 1) != GT_OK;
            data[at] ^= (char)(1 << at % 5);
        }
        free(data);
    }
    globfree(&found);
    assert_true(refused > 16 * 16); /* the headers' bytes of the valid files, and some positions */
}

static void payloads_of_many_ranks_and_levels_add_up_as_on_the_cpu(void **state) {
    (void)state;
    enum { RANKS = 35 };
    static char room[RANKS][8 * COUNT];
    for (size_t i = 0; gt_conformance_spec(i); i++) {
        gt_codec_spec spec = spec_of(gt_conformance_spec(i));
        gt_payload payloads[RANKS];
        gt_codec *codec;
        if (gt_codec_rounds(&spec) > 1)
            continue;
        assert_int_equal(gt_codec_create(&spec, COUNT, &codec), GT_OK);
        for (uint32_t rank = 0; rank < RANKS; rank++) {
            float values[COUNT], velocity[COUNT] = {0};
            gt_sample_fill(rank % 2 ? GT_SAMPLE_SPARSE : GT_SAMPLE_HEAVY_TAILED, rank, COUNT,
                           values);
            gt_codec_call call = {
                COUNT,        golden_call().shapes, 1, .level = pow(0.8, rank), .seed = 1,
                .rank = rank, .state = velocity};
            payloads[rank].data = room[rank];
            assert_int_equal(
                gt_codec_encode(codec, &call, values, room[rank], &payloads[rank].bytes), GT_OK);
        }
        gt_codec_destroy(codec);
        assert_int_equal(decoded_alike(gt_conformance_spec(i), &spec, payloads, RANKS), GT_OK);
    }
}

enum { TENSORS = 75, MIXED_COUNT = TENSORS / 5 * (25 + 300 * 7 + 33 * 130 + 2 * 64 + 16 * 8) };

/* Two steps on a bucket of more tensors than one launch takes, some of several slabs. */
static void code_bucket(const gt_codec_backend *backend, const char *text, bool feeds_back,
                        float *values) {
    static const gt_shape KINDS[] = {{25, 1}, {300, 7}, {33, 130}, {2, 64}, {16, 8}};
    size_t bytes = sizeof(float[MIXED_COUNT]);
    gt_shape shapes[TENSORS];
    for (size_t i = 0; i < TENSORS; i++)
        shapes[i] = KINDS[i % 5];
    gt_codec_spec spec = spec_of(text);
    gt_codec_call call = {MIXED_COUNT, shapes, TENSORS};
    void *codec, *payload = backend->allocate(gt_codec_bound(&spec, &call));
    call.state = placed(backend, memset(values, 0, bytes), bytes);
    float *memory = placed(backend, values, bytes);
    call.memory = feeds_back ? memory : NULL;
    gt_sample_fill(GT_SAMPLE_HEAVY_TAILED, 1, MIXED_COUNT, values);
    float *there = placed(backend, values, bytes);
    assert_int_equal(backend->create(&spec, MIXED_COUNT, &codec), GT_OK);
    for (; call.step < 2; call.step++) {
        for (call.round = 0; call.round < gt_codec_rounds(&spec); call.round++) {
            gt_payload sent = {payload};
            assert_int_equal(backend->encode(codec, &call, there, payload, &sent.bytes), GT_OK);
            assert_int_equal(backend->decode(codec, &call, &sent, 1, 1, there), GT_OK);
        }
    }
    backend->copy(values, there, bytes);
    backend->destroy(codec);
    void *arrays[] = {there, call.state, memory, payload};
    for (size_t i = 0; i < 4; i++)
        backend->release(arrays[i]);
}

static void a_bucket_of_many_tensors_is_coded_as_on_the_cpu(void **state) {
    (void)state;
    static const char *const SPECS[] = {"powersgd:rank=1", "powersgd:rank=6", "dct",
                                        "dct:keep=40%,bits=4", "topk:keep=9%,bits=1"};
    static float expected[MIXED_COUNT], values[MIXED_COUNT];
    for (size_t i = 0; i < sizeof SPECS / sizeof SPECS[0]; i++) {
        for (int feeds_back = 0; feeds_back < 2; feeds_back++) {
            code_bucket(&cpu, SPECS[i], feeds_back, expected);
            code_bucket(&gpu, SPECS[i], feeds_back, values);
            assert_memory_equal(values, expected, sizeof values);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernels_pass_the_table_of_cases),
        cmocka_unit_test(fft_brings_back_pure_tones),
        cmocka_unit_test(golden_payloads_and_damaged_ones_decode_as_on_the_cpu),
        cmocka_unit_test(payloads_of_many_ranks_and_levels_add_up_as_on_the_cpu),
        cmocka_unit_test(a_bucket_of_many_tensors_is_coded_as_on_the_cpu),
    };
    cpu = gt_cpu_backend(GT_ISA_SCALAR, 1);
    if (gt_cuda_backend_open(0, &gpu, NULL) != GT_OK)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return gt_cuda_backend_close(NULL) != GT_OK || failed;
}
