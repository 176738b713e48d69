/* powersgd: one warm-started power iteration a step (Vogels et al. 2019). For each matrix M, round
 * 0 sums P = M Q and makes its columns orthonormal; round 1 sums Q = M' P; the result is P Q'. */
#include "codec/powersgd_format.h"

enum { COLUMN_UNIT = 16, RANKS_AT_ONCE = 4 };

static const gt_option OPTIONS[] = {{"rank", GT_OPTION_INTEGER,
                                     offsetof(gt_powersgd_settings, rank), 1, 1024, "4", NULL,
                                     "Columns of the two factors that stand for each matrix."},
                                    {0}};

static double level(UNUSED const void *config) {
    return 1;
}

static size_t state_count(const void *config, const gt_codec_call *call) {
    return gt_powersgd_totals(config, call).state_at;
}

static size_t bound(const void *config, const gt_codec_call *call) {
    gt_codec_call full = *call;
    full.level = 1;
    gt_powersgd_tensor all = gt_powersgd_totals(config, &full);
    return GT_WIRE_HEADER_BYTES +
           4 * (all.body_at[0] > all.body_at[1] ? all.body_at[0] : all.body_at[1]);
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    return GT_WIRE_HEADER_BYTES + 4 * gt_powersgd_totals(config, call).body_at[call->round > 0];
}

/* For both rounds together. */
static gt_codec_cost cost(const void *config, const gt_codec_call *call, UNUSED double density) {
    double rank = (double)gt_powersgd_rank(config, call);
    /* Beyond the first few ranks, a reading costs what its products do. */
    return gt_passes_speed(call, (gt_passes){2 + rank / 4, 5, rank / 1000, 1 + rank / 10});
}

/* Returns the length that the vector had. Zeros stay, and what is not finite gives NaN. */
static double normalise(const gt_kernels *kernels, float *vector, size_t n) {
    double length = sqrt(kernels->sum_squares(vector, n));
    for (size_t i = 0; length != 0 && i < n; i++)
        vector[i] = (float)(vector[i] / length);
    return length;
}

/* Gram-Schmidt, twice over, since once loses orthogonality when columns are nearly dependent. */
static void orthonormalise(const gt_kernels *kernels, float *p, size_t rows, size_t rank) {
    for (float *column = p; column < p + rank * rows; column += rows) {
        normalise(kernels, column, rows);
        for (int pass = 0; pass < 2 && column > p; pass++) {
            for (const float *earlier = p; earlier < column; earlier += rows)
                kernels->add_scaled(earlier, -kernels->dot(earlier, column, rows), rows, column);
            if (normalise(kernels, column, rows) < GT_POWERSGD_DEPENDENT_LENGTH)
                memset(column, 0, rows * sizeof *column);
        }
    }
}

typedef struct product {
    gt_powersgd_tensor t;
    const float *matrix;  /* [rows][columns] */
    const float *p;       /* [rank][rows] */
    const gt_wire_f32 *q; /* [rank][columns] */
    gt_wire_f32 *factor;  /* the one being made */
    float *result;        /* [rows][columns] */
} product;

static void make_p(void *context, gt_part part) {
    const product *job = context;
    size_t columns = job->t.columns;
    for (size_t row = part.begin; row < part.end; row++)
        for (size_t j = 0; j < job->t.rank; j++)
            job->factor[j * job->t.rows + row] =
                part.kernels->dot(job->matrix + row * columns, job->q + j * columns, columns);
}

/* Adds one slab's sums to `n` columns of some ranks of Q. */
static void add_slab(const product *job, const gt_kernels *kernels, size_t top, size_t first,
                     size_t n, size_t first_rank) {
    GT_ALIGNED float sums[RANKS_AT_ONCE][GT_TILE];
    size_t columns = job->t.columns, rows = job->t.rows,
           end = gt_min_size(top + gt_powersgd_slab_rows(job->t.rank), rows),
           ranks = gt_min_size(RANKS_AT_ONCE, job->t.rank - first_rank);
    for (size_t j = 0; j < ranks; j++)
        memset(sums[j], 0, n * sizeof(float));
    for (size_t row = top; row < end; row++)
        for (size_t j = 0; j < ranks; j++)
            kernels->add_scaled(job->matrix + row * columns + first,
                                job->p[(first_rank + j) * rows + row], n, sums[j]);
    for (size_t j = 0; j < ranks; j++) {
        gt_wire_f32 *q = job->factor + (first_rank + j) * columns + first;
        if (top == 0)
            memcpy(q, sums[j], n * sizeof(float));
        else
            kernels->add(q, sums[j], n, q);
    }
}

static void make_q(void *context, gt_part part) {
    const product *job = context;
    size_t end = gt_min_size(part.end * COLUMN_UNIT, job->t.columns);
    for (size_t top = 0; top < job->t.rows; top += gt_powersgd_slab_rows(job->t.rank))
        for (size_t first = part.begin * COLUMN_UNIT; first < end; first += GT_TILE)
            for (size_t j = 0; j < job->t.rank; j += RANKS_AT_ONCE)
                add_slab(job, part.kernels, top, first, gt_min_size(GT_TILE, end - first), j);
}

/* result = P Q', or with a matrix, matrix - P Q' */
static void multiply_out(void *context, gt_part part) {
    const product *job = context;
    size_t columns = job->t.columns;
    GT_ALIGNED float sent[GT_TILE];
    for (size_t row = part.begin; row < part.end; row++) {
        for (size_t first = 0; first < columns; first += GT_TILE) {
            size_t n = gt_min_size(GT_TILE, columns - first), at = row * columns + first;
            float *sum = job->matrix ? sent : job->result + at;
            part.kernels->scale(job->q + first, job->p[row], n, sum);
            for (size_t j = 1; j < job->t.rank; j++)
                part.kernels->add_scaled(job->q + j * columns + first,
                                         job->p[j * job->t.rows + row], n, sum);
            if (job->matrix)
                part.kernels->residual(job->matrix + at, sent, n, job->result + at);
        }
    }
}

static float *q_of(const gt_codec_call *call, gt_powersgd_tensor t) {
    return call->state + t.state_at;
}

static float *p_of(const gt_codec_call *call, gt_powersgd_tensor t) {
    return q_of(call, t) + t.full_rank * t.columns;
}

/* A column of Q that is all zero, at first or after a step that spoilt it, starts from noise. */
static void seed_q(const gt_codec_call *call, gt_powersgd_tensor t) {
    const gt_kernels *kernels = call->workers->kernels;
    for (size_t j = 0; j < t.rank; j++) {
        float *column = q_of(call, t) + j * t.columns;
        if (kernels->max_magnitude(column, t.columns) != 0)
            continue;
        uint64_t key = gt_combine64(gt_shared_key(call), t.state_at + j * t.columns);
        for (size_t i = 0; i < t.columns; i++)
            column[i] = (float)(int32_t)gt_random_word(key, (uint32_t)i);
        normalise(kernels, column, t.columns);
    }
}

/* The memory keeps M - P Q' with this rank's own Q, so that over all ranks nothing is lost. */
static void encode_matrix(const gt_codec_call *call, gt_powersgd_tensor t, const float *matrix,
                          gt_wire_f32 *factor) {
    product job = {t, matrix, p_of(call, t), q_of(call, t), factor};
    if (call->round == 0) {
        seed_q(call, t);
        gt_workers_run(call->workers, t.rows, t.columns, make_p, &job);
        return;
    }
    gt_workers_run(call->workers, gt_divide_up(t.columns, COLUMN_UNIT), COLUMN_UNIT * t.rows,
                   make_q, &job);
    if (call->memory) {
        job.q = factor;
        job.result = call->memory + t.value_at;
        gt_workers_run(call->workers, t.rows, t.columns, multiply_out, &job);
    }
}

static gt_status check_call(const gt_powersgd_settings *config, const gt_codec_call *call) {
    gt_powersgd_tensor all = gt_powersgd_totals(config, call);
    return all.value_at == call->count && (call->state || all.state_at == 0) ? GT_OK : GT_ERR_INPUT;
}

static gt_status encode(const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    GT_TRY(check_call(config, call));
    gt_wire_header header = {GT_WIRE_POWERSGD, (uint8_t)call->round, (uint32_t)call->count,
                             (uint32_t)gt_powersgd_rank(config, call)};
    gt_wire_f32 *body = (gt_wire_f32 *)gt_wire_write(payload, header);
    if (call->memory && call->round == 0)
        call->workers->kernels->add(values, call->memory, call->count, call->memory);
    values = call->memory ? call->memory : values;
    for (gt_powersgd_tensor t = {0}; gt_powersgd_next(config, call, &t);) {
        size_t tensor_bytes = t.rows * t.columns * sizeof(float);
        if (t.rank) {
            encode_matrix(call, t, values + t.value_at, body + t.body_at[call->round]);
        } else if (call->round == 1 && tensor_bytes > 0) {
            memcpy(body + t.body_at[1], values + t.value_at, tensor_bytes);
            if (call->memory)
                memset(call->memory + t.value_at, 0, tensor_bytes);
        }
    }
    *bytes = expected_bytes(config, call, 1);
    return GT_OK;
}

static void sum_bodies(const gt_kernels *kernels, const gt_payload *payloads, size_t payload_count,
                       size_t first, size_t n, float scale, float *sum) {
    if (n == 0)
        return;
    memcpy(sum, gt_wire_body(payloads[0]) + 4 * first, 4 * n);
    for (size_t p = 1; p < payload_count; p++)
        kernels->add(sum, (const gt_wire_f32 *)gt_wire_body(payloads[p]) + first, n, sum);
    kernels->scale(sum, scale, n, sum);
}

/* Q is kept at unit length, so that the next P does not go as the square of the gradient. */
static void finish_matrix(const gt_codec_call *call, gt_powersgd_tensor t, float *result) {
    product job = {t, NULL, p_of(call, t), q_of(call, t), NULL, result};
    gt_workers_run(call->workers, t.rows, t.columns, multiply_out, &job);
    gt_zero_unless_finite(p_of(call, t), t.rank * t.rows);
    for (size_t j = 0; j < t.rank; j++) {
        float *column = q_of(call, t) + j * t.columns;
        if (!isfinite(normalise(call->workers->kernels, column, t.columns)))
            memset(column, 0, t.columns * sizeof *column);
    }
}

static gt_status decode(const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    const gt_kernels *kernels = call->workers->kernels;
    GT_TRY(check_call(config, call));
    size_t bytes = expected_bytes(config, call, 1);
    for (size_t p = 0; p < payload_count; p++) {
        gt_wire_header header;
        GT_TRY(gt_wire_check(payloads[p], GT_WIRE_POWERSGD, call->count, &header));
        if (header.form != call->round || header.detail != gt_powersgd_rank(config, call) ||
            payloads[p].bytes != bytes)
            return GT_ERR_CORRUPT;
    }
    for (gt_powersgd_tensor t = {0}; gt_powersgd_next(config, call, &t);) {
        size_t first = t.body_at[call->round];
        if (t.rank && call->round == 0) {
            sum_bodies(kernels, payloads, payload_count, first, t.rank * t.rows, 1, p_of(call, t));
            orthonormalise(kernels, p_of(call, t), t.rows, t.rank);
        } else if (t.rank) {
            sum_bodies(kernels, payloads, payload_count, first, t.rank * t.columns, scale,
                       q_of(call, t));
            finish_matrix(call, t, values + t.value_at);
        } else if (call->round == 1) {
            sum_bodies(kernels, payloads, payload_count, first, t.rows * t.columns, scale,
                       values + t.value_at);
        }
    }
    return GT_OK;
}

const gt_compressor gt_compressor_powersgd = {
    .name = "powersgd",
    .help = "Sends two thin factors of each matrix, in two all-reduces; vectors go whole.",
    .options = OPTIONS,
    .summable = GT_FLOAT32,
    .rounds = 2,
    .feedback_by_default = true,
    .fuses_feedback = true,
    .level = level,
    .state_count = state_count,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
