/* dct, and topk in chunks: a team takes one chunk, and one launch takes those of many tensors. */
#include "exec/cuda/kernels/chunk_dct.cuh"
#include "exec/cuda/kernels/chunk_record.cuh"

#include <stdlib.h>

namespace gt {
namespace {

constexpr unsigned MAX_PAYLOADS = 65535; /* the most that a count of senders holds */
constexpr unsigned GRIDS = 32;
constexpr unsigned RESIDENT_TEAMS = 4; /* which leaves each thread 64 registers */

/* Chunk `index` of a grid. */
struct Chunk {
    unsigned grid;
    size_t index;
};

/* The grids of one launch. */
struct Grids {
    gt_chunk_grid at[GRIDS];
    unsigned count;
    size_t chunks;

    GT_DEVICE Chunk chunk(size_t number) const {
        unsigned grid = 0;
        while (number >= at[grid].chunk_count)
            number -= at[grid++].chunk_count;
        return {grid, number};
    }

    /* Of the records of the first grids. */
    GT_DEVICE size_t bytes(gt_chunking how, unsigned grids) const {
        size_t sum = 0;
        for (unsigned grid = 0; grid < grids; grid++)
            sum += at[grid].chunk_count * gt_chunk_record_for(how, &at[grid]).bytes;
        return sum;
    }
};

/* Where the records of those grids go. */
struct Records {
    gt_chunk_record of[GRIDS];
    uint8_t *start[GRIDS];
    float decay;

    GT_DEVICE uint8_t *at(Chunk chunk) const {
        return start[chunk.grid] + chunk.index * of[chunk.grid].bytes;
    }
};

/* Whether a chunk's value (y, x) is the tensor's, and not padding. */
GT_DEVICE bool is_inside(gt_chunk_place at, unsigned y, unsigned x) {
    return x < (y < at.rows ? at.width : y == at.rows ? at.last_width : 0);
}

GT_DEVICE float wanted_at(const float *values, const float *memory, float decay, size_t i) {
    return memory ? values[i] + decay * memory[i] : values[i];
}

GT_DEVICE void clear_tile(float *tile) {
    for (unsigned i = threadIdx.x; i < SIDE * PITCH; i += CHUNK_TEAM)
        tile[i] = 0;
}

__global__ void chunked_header(gt_wire_header header, uint8_t *payload) {
    store_header(payload, header);
}

__global__ void __launch_bounds__(CHUNK_TEAM, RESIDENT_TEAMS)
    topk_chunks_encode(const __grid_constant__ Grids grids, const __grid_constant__ Records records,
                       const float *__restrict__ values, float *memory) {
    __shared__ float wanted[GT_CHUNK_VALUES_MAX];
    __shared__ Chosen chosen;
    Chunk chunk = grids.chunk(blockIdx.x);
    gt_chunk_record record = records.of[chunk.grid];
    unsigned n = record.positions.n;
    size_t first = grids.at[chunk.grid].first + chunk.index * n;
#pragma unroll 8
    for (unsigned i = threadIdx.x; i < n; i += CHUNK_TEAM)
        wanted[i] = wanted_at(values, memory, records.decay, first + i);
    bool finite = team_write_record(chosen, record, wanted, records.at(chunk));
    if (!memory)
        return;
    for (unsigned j = threadIdx.x; j < record.positions.kept; j += CHUNK_TEAM) {
        float &value = wanted[chosen.positions[j]];
        value -= gt_value_coded(chosen.means, record.bits, value).received;
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += CHUNK_TEAM)
        memory[first + i] = finite ? wanted[i] : 0;
}

/* Leaves only what a receiver gets of the spectrum, in the tile's cells. */
GT_DEVICE void keep_received(const Chosen &chosen, gt_chunk_record record, unsigned height,
                             float *tile) {
    float received[EACH];
#pragma unroll
    for (unsigned i = 0; i < EACH; i++)
        if (unsigned j = i * CHUNK_TEAM + threadIdx.x; j < record.positions.kept)
            received[i] = tile[chosen.positions[j]];
    __syncthreads();
    clear_tile(tile);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < EACH; i++)
        if (unsigned j = i * CHUNK_TEAM + threadIdx.x; j < record.positions.kept)
            tile[cell_of(chosen.positions[j], height)] =
                gt_value_coded(chosen.means, record.bits, received[i]).received;
}

/* The memory is written once, at the end. The values and it are then still in the cache. */
__global__ void __launch_bounds__(CHUNK_TEAM, RESIDENT_TEAMS)
    dct_encode(const __grid_constant__ Grids grids, const __grid_constant__ Records records,
               const gt_dct_table *__restrict__ table, const float *__restrict__ values,
               float *memory) {
    __shared__ float tile[SIDE * PITCH];
    __shared__ Chosen chosen;
    /* The transform needs the registers. */
    __shared__ gt_chunk_grid grid;
    __shared__ gt_chunk_place at;
    __shared__ gt_chunk_record record;
    __shared__ uint8_t *bytes;
    if (threadIdx.x == 0) {
        Chunk chunk = grids.chunk(blockIdx.x);
        grid = grids.at[chunk.grid];
        at = gt_chunk_place_of(&grid, chunk.index);
        record = records.of[chunk.grid];
        bytes = records.at(chunk);
    }
    __syncthreads();
    unsigned x = own_line();
#pragma unroll 8
    for (unsigned y = own_quarter(); y < SIDE; y += QUARTERS)
        tile[y * PITCH + x] = is_inside(at, y, x) ? wanted_at(values, memory, records.decay,
                                                              at.first + y * grid.columns + x)
                                                  : 0;
    team_dct(table, grid.height, grid.width, tile);
    team_write_record(chosen, record, tile, bytes);
    if (!memory)
        return;
    keep_received(chosen, record, grid.height, tile);
    team_inverse_dct(table, grid.height, grid.width, tile, [&](unsigned y, float sent) {
        size_t i = at.first + y * grid.columns + x;
        if (is_inside(at, y, x))
            memory[i] = gt_finite_or_zero(wanted_at(values, memory, records.decay, i) - sent);
    });
}

struct Rule {
    gt_chunking how;

    GT_DEVICE bool operator()(gt_wire_header header, size_t) const {
        return gt_chunking_accepts(how, header);
    }
};

/* A payload, and where the records of the grids in hand begin. Spectra must be summed whole before
 * they are inverted, so batches are only listed, and the last one decodes them all. */
struct Received {
    const uint8_t *start;
    size_t bytes, offset;
    gt_chunking how;

    GT_DEVICE size_t record_at(const Grids &grids, Chunk chunk, gt_chunk_record record) const {
        return offset + grids.bytes(how, chunk.grid) + chunk.index * record.bytes;
    }
};

__global__ void chunked_list(const __grid_constant__ Batch batch, gt_chunking how,
                             Received *received) {
    unsigned p = threadIdx.x;
    received[p] = {batch.start(p), batch.payloads[p].bytes, GT_WIRE_HEADER_BYTES,
                   gt_chunking_as_sent(how, {how.id, batch.form(p), 0, batch.detail(p)})};
}

/* A thread checks one record of payload blockIdx.y. */
__global__ void chunked_check(const __grid_constant__ Grids grids, const Received *received,
                              uint32_t *damaged) {
    if (thread_in_grid() >= grids.chunks || *damaged)
        return;
    Chunk chunk = grids.chunk(thread_in_grid());
    Received from = received[blockIdx.y];
    gt_chunk_record record = gt_chunk_record_for(from.how, &grids.at[chunk.grid]);
    size_t at = from.record_at(grids, chunk, record);
    if (at + record.bytes > from.bytes ||
        !gt_positions_read(record.positions, from.start + at + record.value_bytes, NULL))
        atomicOr(damaged, 1u);
}

__global__ void chunked_pass_grids(const __grid_constant__ Grids grids, unsigned count,
                                   Received *received, const uint32_t *damaged) {
    size_t p = thread_in_grid();
    if (p < count && !*damaged)
        received[p].offset += grids.bytes(received[p].how, grids.count);
}

__global__ void chunked_check_ends(const __grid_constant__ Batch batch, unsigned count,
                                   Received *received) {
    size_t p = thread_in_grid();
    if (p >= count)
        return;
    batch.require(received[p].offset == received[p].bytes);
    received[p].offset = GT_WIRE_HEADER_BYTES;
}

/* One chunk's records of some payloads, in shared memory. */
struct Unpacked {
    uint32_t positions[GT_CHUNK_VALUES_MAX];
    const uint8_t *values[LANES];
    uint32_t bits[LANES], ends[LANES]; /* of each one's positions */
    uint32_t count;
};

/* A record's positions can only be read one after another. So each lane of a warp reads another
 * payload's, of as many as there is room for. */
GT_DEVICE void warp_unpack(const Grids &grids, Chunk chunk, const Received *received,
                           unsigned count, Unpacked &unpacked) {
    const Received &from = received[min(lane(), count - 1)];
    gt_chunk_record record = gt_chunk_record_for(from.how, &grids.at[chunk.grid]);
    uint32_t first = warp_prefix(record.positions.kept), end = first + record.positions.kept;
    uint32_t fits = ballot(lane() < count && end <= GT_CHUNK_VALUES_MAX);
    if (!has_voted(fits))
        return;
    const uint8_t *bytes = from.start + from.record_at(grids, chunk, record);
    gt_positions_read(record.positions, bytes + record.value_bytes, unpacked.positions + first);
    unpacked.values[lane()] = bytes;
    unpacked.bits[lane()] = record.bits;
    unpacked.ends[lane()] = end;
    unpacked.count = __popc(fits);
}

/* Calls add(position, value) for all that the payloads have of a chunk, payload after payload. */
template <class Add>
GT_DEVICE void team_read_records(const Grids &grids, Chunk chunk, const Received *received,
                                 unsigned count, Add add) {
    __shared__ Unpacked unpacked;
    for (unsigned done = 0, taken; done < count; done += taken) {
        if (warp_in_block() == 0)
            warp_unpack(grids, chunk, received + done, count - done, unpacked);
        __syncthreads();
        taken = unpacked.count;
        for (unsigned p = 0; p < taken; p++) {
            unsigned first = p ? unpacked.ends[p - 1] : 0;
            for (unsigned i = first + threadIdx.x; i < unpacked.ends[p]; i += CHUNK_TEAM)
                add(unpacked.positions[i],
                    gt_values_read(unpacked.values[p], unpacked.bits[p], i - first));
            __syncthreads();
        }
    }
}

/* What the kernels that decode are given besides the grids. */
struct Decoding {
    const Received *received;
    unsigned count;
    float scale, *values;
    const uint32_t *damaged;
};

__global__ void __launch_bounds__(CHUNK_TEAM, RESIDENT_TEAMS)
    topk_chunks_decode(const __grid_constant__ Grids grids, Decoding job) {
    __shared__ float sum[GT_CHUNK_VALUES_MAX];
    if (*job.damaged)
        return;
    Chunk chunk = grids.chunk(blockIdx.x);
    unsigned n = grids.at[chunk.grid].width;
    for (unsigned i = threadIdx.x; i < n; i += CHUNK_TEAM)
        sum[i] = 0;
    team_read_records(grids, chunk, job.received, job.count,
                      [&](unsigned position, float value) { sum[position] += value; });
    for (unsigned i = threadIdx.x; i < n; i += CHUNK_TEAM)
        job.values[grids.at[chunk.grid].first + chunk.index * n + i] = sum[i] * job.scale;
}

__global__ void __launch_bounds__(CHUNK_TEAM, RESIDENT_TEAMS)
    dct_decode(const __grid_constant__ Grids grids, const gt_dct_table *__restrict__ table,
               Decoding job) {
    __shared__ float tile[SIDE * PITCH];
    __shared__ uint16_t senders[SIDE * PITCH];
    if (*job.damaged)
        return;
    Chunk chunk = grids.chunk(blockIdx.x);
    const gt_chunk_grid &grid = grids.at[chunk.grid];
    bool over_senders = job.received->how.over_senders;
    clear_tile(tile);
    for (unsigned i = threadIdx.x; over_senders && i < SIDE * PITCH; i += CHUNK_TEAM)
        senders[i] = 0;
    team_read_records(grids, chunk, job.received, job.count, [&](unsigned position, float value) {
        unsigned cell = cell_of(position, grid.height);
        tile[cell] += value;
        senders[cell]++;
    });
    for (unsigned i = threadIdx.x; over_senders && i < SIDE * PITCH; i += CHUNK_TEAM)
        if (senders[i])
            tile[i] *= (float)job.count / (float)senders[i];
    gt_chunk_place at = gt_chunk_place_of(&grid, chunk.index);
    team_inverse_dct(table, grid.height, grid.width, tile, [&](unsigned y, float value) {
        if (is_inside(at, y, own_line()))
            job.values[at.first + y * grid.columns + own_line()] = value * job.scale;
    });
}

template <class Visit>
void for_each_launch(gt_chunking how, const gt_codec_call &call, Visit visit) {
    gt_chunk_grid grid = {};
    for (bool more = gt_chunk_grid_next(how, &call, &grid); more;) {
        Grids grids = {};
        for (; more && grids.count < GRIDS; more = gt_chunk_grid_next(how, &call, &grid)) {
            grids.at[grids.count++] = grid;
            grids.chunks += grid.chunk_count;
        }
        visit(grids);
    }
}

struct Chunked : Codec {
    Chunked(Stream &on, const gt_codec_spec &settings, size_t most, const gt_dct_table *cosines)
        : Codec(on, settings, most), chunking_of(cosines ? gt_dct_chunking : gt_topk_chunking),
          table(cosines ? allocate<gt_dct_table>(1) : nullptr) {
        if (cosines)
            stream.copy(table, cosines, sizeof *table, cudaMemcpyHostToDevice);
        stream.wait();
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *) override {
        gt_chunking how = chunking_of(spec.config, &call);
        stream.launch(chunked_header, 1, 1, gt_chunking_header(how, call.count), payload);
        uint8_t *next = payload + GT_WIRE_HEADER_BYTES;
        for_each_launch(how, call, [&](const Grids &grids) {
            Records records = {};
            records.decay = how.feedback_decay;
            for (unsigned grid = 0; grid < grids.count; grid++) {
                records.of[grid] = gt_chunk_record_for(how, &grids.at[grid]);
                records.start[grid] = next;
                next += grids.at[grid].chunk_count * records.of[grid].bytes;
            }
            if (table)
                stream.launch(dct_encode, (unsigned)grids.chunks, CHUNK_TEAM, grids, records, table,
                              values, call.memory);
            else
                stream.launch(topk_chunks_encode, (unsigned)grids.chunks, CHUNK_TEAM, grids,
                              records, values, call.memory);
        });
        return GT_OK;
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        gt_chunking how = chunking_of(spec.config, &call);
        if (batch.first)
            listed = 0;
        if (listed + batch.count > MAX_PAYLOADS)
            return GT_ERR_INPUT;
        check_headers(stream, batch, how.id, call.count, Rule{how});
        stream.launch(chunked_list, 1, batch.count, batch, how, received + listed);
        listed += batch.count;
        if (!batch.last)
            return GT_OK;
        unsigned list_blocks = blocks_for(listed, LANES);
        auto pass = [&](const Grids &grids) {
            stream.launch(chunked_pass_grids, list_blocks, LANES, grids, listed, received,
                          stream.damaged);
        };
        for_each_launch(how, call, [&](const Grids &grids) {
            stream.launch(chunked_check, dim3(blocks_for(grids.chunks, LANES), listed), LANES,
                          grids, received, stream.damaged);
            pass(grids);
        });
        stream.launch(chunked_check_ends, list_blocks, LANES, batch, listed, received);
        Decoding job = {received, listed, batch.scale, values, stream.damaged};
        for_each_launch(how, call, [&](const Grids &grids) {
            if (table)
                stream.launch(dct_decode, (unsigned)grids.chunks, CHUNK_TEAM, grids, table, job);
            else
                stream.launch(topk_chunks_decode, (unsigned)grids.chunks, CHUNK_TEAM, grids, job);
            pass(grids);
        });
        return GT_OK;
    }

    gt_chunking_for_call *const chunking_of;
    gt_dct_table *const table;
    Received *const received = allocate<Received>(MAX_PAYLOADS);
    unsigned listed = 0;
};

} // namespace

Codec *make_dct(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id) {
    gt_dct_table *cosines = gt_dct_table_create();
    Codec *made = cosines ? new (std::nothrow) Chunked(stream, spec, max_count, cosines) : nullptr;
    free(cosines);
    return made;
}

Codec *make_topk(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id id) {
    gt_codec_call any = {};
    return gt_topk_chunking(spec.config, &any).chunk ? new (std::nothrow)
                                                           Chunked(stream, spec, max_count, nullptr)
                                                     : make_sparse(stream, spec, max_count, id);
}

} // namespace gt
