/* How dct and topk in chunks cut up a call's values, and the record that each chunk sends. For C
 * and CUDA alike. */
#ifndef GT_CODEC_CHUNK_LAYOUT_H
#define GT_CODEC_CHUNK_LAYOUT_H

#include "codec/chunk_values.h"
#include "codec/wire.h"

enum {
    GT_CHUNK_VALUES_MAX = GT_DCT_SIDE_MAX * GT_DCT_SIDE_MAX,
    GT_DCT_VECTOR_MAX = 1 << 16 /* a longer vector is taken to be many tensors, and is folded */
};

/* The settings of one payload. */
typedef struct gt_chunking {
    gt_wire_id id;  /* GT_WIRE_DCT or GT_WIRE_TOPK_CHUNKS */
    uint32_t chunk; /* dct: the longest side of a chunk. topk: its values */
    uint32_t kept;  /* of a full chunk */
    uint32_t bits;
    float feedback_decay;
    bool over_senders; /* a position's mean counts only the payloads that hold it */
} gt_chunking;

GT_ELEMENTWISE uint32_t gt_full_chunk_values(gt_chunking how) {
    return how.id == GT_WIRE_DCT ? how.chunk * how.chunk : how.chunk;
}

GT_ELEMENTWISE gt_wire_header gt_chunking_header(gt_chunking how, size_t count) {
    gt_wire_header header = {how.id, (uint8_t)how.bits, (uint32_t)count,
                             how.kept | how.chunk << 16};
    return header;
}

GT_ELEMENTWISE gt_chunking gt_chunking_as_sent(gt_chunking how, gt_wire_header header) {
    how.bits = header.form;
    how.kept = header.detail & 0xffff;
    return how;
}

GT_ELEMENTWISE bool gt_chunking_accepts(gt_chunking how, gt_wire_header header) {
    how = gt_chunking_as_sent(how, header);
    return header.detail >> 16 == how.chunk && gt_values_bits_valid(how.bits) && how.kept > 0 &&
           how.kept <= gt_full_chunk_values(how);
}

/* A matrix that is cut into chunks of one shape, row of chunks after row of chunks. Chunks that
 * overhang it are padded with zeros. */
typedef struct gt_chunk_grid {
    size_t first, count; /* of the call's values; the last row may be short */
    size_t columns, chunks_across, chunk_count;
    uint32_t height, width;
    size_t next_shape;
} gt_chunk_grid;

/* The largest divisor of `length` up to `longest`. Where that is under a quarter of it, the side
 * that covers the length with the fewest chunks and the least padding. */
static inline uint32_t gt_dct_side(size_t length, uint32_t longest) {
    uint32_t side = (uint32_t)gt_min_size(length, longest);
    while (length % side != 0)
        side--;
    return 4 * side >= longest ? side
                               : (uint32_t)gt_divide_up(length, gt_divide_up(length, longest));
}

/* Steps from a zeroed grid through those of a call. */
static inline bool gt_chunk_grid_next(gt_chunking how, const gt_codec_call *call,
                                      gt_chunk_grid *grid) {
    grid->first += grid->count;
    size_t left = call->count - grid->first;
    if (left == 0)
        return false;
    gt_shape shape = {0, 0};
    while (how.id == GT_WIRE_DCT && call->shapes && shape.rows * shape.columns == 0)
        shape = call->shapes[grid->next_shape++];
    grid->count = shape.rows ? shape.rows * shape.columns : left;
    bool long_vector = (shape.rows == 1 || shape.columns == 1) && grid->count > GT_DCT_VECTOR_MAX;
    if (how.id != GT_WIRE_DCT) { /* the full chunks, and then a grid of the one that is left */
        grid->columns = grid->width = (uint32_t)gt_min_size(how.chunk, left);
        grid->height = 1;
        grid->count -= left % grid->width;
    } else if (!shape.rows || long_vector) {
        grid->columns = grid->width = (uint32_t)gt_min_size(how.chunk, grid->count);
        grid->height = (uint32_t)gt_min_size(how.chunk, gt_divide_up(grid->count, grid->width));
    } else {
        grid->columns = shape.columns;
        grid->height = gt_dct_side(shape.rows, how.chunk);
        grid->width = gt_dct_side(shape.columns, how.chunk);
    }
    grid->chunks_across = gt_divide_up(grid->columns, grid->width);
    grid->chunk_count =
        grid->chunks_across * gt_divide_up(gt_divide_up(grid->count, grid->columns), grid->height);
    return true;
}

/* Where a chunk lies among the call's values: `rows` whole rows of `width` values, and then one of
 * `last_width`. The rest of it is padding. */
typedef struct gt_chunk_place {
    size_t first;
    uint32_t rows, width, last_width;
} gt_chunk_place;

GT_ELEMENTWISE gt_chunk_place gt_chunk_place_of(const gt_chunk_grid *grid, size_t chunk) {
    size_t top = chunk / grid->chunks_across * grid->height;
    size_t left = chunk % grid->chunks_across * grid->width;
    size_t rows = gt_min_size(grid->height, grid->count / grid->columns - top);
    gt_chunk_place place = {grid->first + top * grid->columns + left, (uint32_t)rows,
                            (uint32_t)gt_min_size(grid->width, grid->columns - left),
                            rows < grid->height ? (uint32_t)(grid->count % grid->columns) : 0};
    return place;
}

/* A record is the values and then the positions. */
typedef struct gt_chunk_record {
    gt_positions_layout positions;
    uint32_t bits, value_bytes, bytes;
} gt_chunk_record;

/* A smaller chunk of dct keeps as many as a full one, as in DeMo. One of topk keeps its share. */
GT_ELEMENTWISE gt_chunk_record gt_chunk_record_for(gt_chunking how, const gt_chunk_grid *grid) {
    uint32_t n = grid->height * grid->width;
    uint32_t kept = how.id == GT_WIRE_DCT ? how.kept : (how.kept * n + how.chunk / 2) / how.chunk;
    kept = kept < 1 ? 1 : kept > n ? n : kept;
    gt_chunk_record record = {gt_positions_layout_for(n, kept), how.bits,
                              gt_values_bytes(kept, how.bits), 0};
    record.bytes = record.value_bytes + record.positions.bytes;
    return record;
}

/* Writes the record of a chunk's chosen values, and replaces each with what a receiver gets. If one
 * is not finite, the record is NaN at the first positions, and this returns false. */
static inline bool gt_chunk_record_write(gt_chunk_record record, uint32_t *positions, float *values,
                                         uint8_t *bytes) {
    uint32_t kept = record.positions.kept, overflowed = 0;
    for (uint32_t i = 0; i < kept; i++)
        overflowed |= gt_magnitude(values[i]) >= GT_INFINITY_BITS;
    for (uint32_t i = 0; overflowed && i < kept; i++) {
        positions[i] = i;
        values[i] = gt_float(GT_NAN_BITS);
    }
    gt_values_write(values, kept, record.bits, bytes);
    gt_positions_write(record.positions, positions, bytes + record.value_bytes);
    return !overflowed;
}

#endif
