/* Each process keeps its records in memory, so that no step waits for a disk. The first living one
 * merges them when the job is over. */
#include "exec/mpi/process.h"

#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 1 << 30 };

/* The record's data follows, padded to a multiple of this struct's alignment. */
typedef struct entry {
    int32_t kind, is_void;
    int64_t step;
    size_t bytes;
} entry;

static size_t padded(size_t bytes) {
    return (bytes + _Alignof(entry) - 1) / _Alignof(entry) * _Alignof(entry);
}

#define EACH_ENTRY(item, data, size)                                                               \
    for (entry * (item) = (entry *)(data); (char *)(item) < (data) + (size);                       \
         (item) = (entry *)((char *)((item) + 1) + padded((item)->bytes)))

void gt_records_keep(gt_engine *engine, const gt_record *record) {
    gt_process *process = gt_process_of(engine);
    gt_world *world = process->world;
    entry head = {record->kind, false, record->step, record->bytes}, padding = {0};
    pthread_mutex_lock(&process->lock);
    fwrite(&head, sizeof head, 1, world->records);
    fwrite(record->data, 1, record->bytes, world->records);
    fwrite(&padding, 1, padded(record->bytes) - record->bytes, world->records);
    pthread_mutex_unlock(&process->lock);
    if (!world->outlives_deaths || world->rank == world->ranks[0])
        gt_report_progress(&process->options->progress, record);
}

void gt_records_rewind(gt_world *world, int64_t step) {
    if (fflush(world->records) != 0 || ferror(world->records))
        return; /* the gathering reports it */
    EACH_ENTRY(item, world->record_data, world->record_bytes) {
        /* These carry the count of finished steps, and the others their step's number. */
        bool is_between_steps =
            item->kind == GT_RECORD_ACTION || item->kind == GT_RECORD_EVALUATION;
        item->is_void |= item->step >= step + is_between_steps;
    }
}

static gt_status pass(gt_process *process, bool sends, int peer, void *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += PIECE_BYTES) {
        MPI_Request request;
        gt_post(process, sends, peer, GT_TAG_RECORDS, (char *)data + at,
                bytes - at < PIECE_BYTES ? bytes - at : PIECE_BYTES, &request);
        GT_TRY(gt_await(process, 1, &request, MPI_STATUSES_IGNORE, peer));
    }
    return GT_OK;
}

typedef struct pile {
    char *data;
    size_t bytes;
} pile;

static gt_status append_from(gt_process *process, int peer, pile *all) {
    const gt_world *world = process->world;
    size_t bytes = world->record_bytes;
    GT_TRY(peer == world->rank ? GT_OK : pass(process, false, peer, &bytes, sizeof bytes));
    char *grown = realloc(all->data, all->bytes + bytes + 1);
    if (!grown)
        return GT_FAIL_MEMORY(process->engine.error);
    char *end = grown + all->bytes;
    *all = (pile){grown, all->bytes + bytes};
    if (peer != world->rank)
        return pass(process, false, peer, end, bytes);
    memcpy(end, world->record_data, bytes);
    return GT_OK;
}

static int by_step(const void *a, const void *b) {
    const entry *first = *(const entry *const *)a, *second = *(const entry *const *)b;
    if (first->step != second->step)
        return first->step < second->step ? -1 : 1;
    return (first > second) - (first < second);
}

/* Where any process may die, every member has kept the job's records. `kept` ends with the step's.
 */
static bool repeats(const entry *item, const entry **kept, size_t count) {
    for (size_t i = count; item->kind != GT_RECORD_SPAN && i-- > 0 && kept[i]->step == item->step;)
        if (kept[i]->kind == item->kind &&
            (item->kind != GT_RECORD_ACTION || memcmp(kept[i] + 1, item + 1, item->bytes) == 0))
            return true;
    return false;
}

static gt_status merge(gt_process *process, const pile *all, gt_recorder *recorder) {
    const entry **order = calloc(all->bytes / sizeof(entry) + 1, sizeof(entry *));
    if (!order)
        return GT_FAIL_MEMORY(process->engine.error);
    size_t count = 0, kept = 0;
    EACH_ENTRY(item, all->data, all->bytes) {
        if (!item->is_void)
            order[count++] = item;
    }
    qsort(order, count, sizeof(entry *), by_step);
    for (size_t i = 0; i < count; i++) {
        const entry *item = order[i];
        if (process->world->outlives_deaths && repeats(item, order, kept))
            continue;
        order[kept++] = item;
        gt_recorder_add(
            recorder, &(gt_record){(gt_record_kind)item->kind, item->step, item + 1, item->bytes});
    }
    free(order);
    return GT_OK;
}

gt_status gt_records_gather(gt_process *process, gt_recorder *recorder) {
    gt_world *world = process->world;
    /* Letters may be on their way to ranks that have finished, and a late probe gets an echo. */
    for (int wave = 0; wave < 3; wave++) {
        GT_TRY(gt_mpi_messages_flush(process));
        GT_TRY(gt_barrier(process));
    }
    if (fflush(world->records) != 0 || ferror(world->records))
        return GT_FAIL_MEMORY(process->engine.error);
    if (!recorder) {
        GT_TRY(
            pass(process, true, world->ranks[0], &world->record_bytes, sizeof world->record_bytes));
        return pass(process, true, world->ranks[0], world->record_data, world->record_bytes);
    }
    pile all = {0};
    gt_status status = GT_OK;
    for (int place = 0; place < world->size && status == GT_OK; place++)
        status = append_from(process, world->ranks[place], &all);
    if (status == GT_OK)
        status = merge(process, &all, recorder);
    free(all.data);
    return status;
}
