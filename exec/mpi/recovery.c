/* After a death the survivors shrink their communicator, and choose a snapshot to go on from. */
#include "exec/mpi/recovery.h"

#include "exec/clock.h"

#include <stdlib.h>
#include <string.h>

#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

#ifdef OMPI_HAVE_MPI_EXT_FTMPI

const char *const gt_ulfm_flags[] = {"--with-ft", "ulfm", NULL};

bool gt_has_ulfm(void) {
    int *is_enabled, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_enabled, &found);
    return found && *is_enabled;
}

void gt_world_revoke(gt_world *world) {
    if (world->outlives_deaths)
        MPIX_Comm_revoke(world->comm);
}

/* Whether it holds at every living process. They all get the same answer, or -1 after a timeout. */
static int holds_for_all(gt_world *world, bool holds, double timeout_s) {
    int flag = holds, done = false;
    MPI_Request request;
    MPIX_Comm_iagree(world->comm, &flag, &request);
    for (double end_s = gt_wall_s() + timeout_s; !done && gt_wall_s() < end_s; gt_nap(100e-6))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done ? flag : -1;
}

static void shrink(gt_world *world) {
    MPI_Comm smaller;
    MPI_Group all, living;
    MPIX_Comm_shrink(world->comm, &smaller);
    MPI_Comm_free(&world->comm);
    world->comm = smaller;
    MPI_Comm_set_errhandler(smaller, MPI_ERRORS_RETURN);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Comm_group(smaller, &living);
    int count = world->size;
    world->size = 0;
    for (const int *rank = world->ranks; rank < world->ranks + count; rank++) {
        int place;
        MPI_Group_translate_ranks(all, 1, rank, living, &place);
        world->places[*rank] = place == MPI_UNDEFINED ? MPI_PROC_NULL : place;
        if (place != MPI_UNDEFINED)
            world->ranks[world->size++] = *rank;
    }
    MPI_Group_free(&all);
    MPI_Group_free(&living);
}

/* What a process tells the others of its last two snapshots. The round is -1 for none. */
typedef struct holding {
    int64_t round, step, common_bytes;
} holding;

static holding holding_of(const gt_snapshot *snapshot) {
    return (holding){snapshot->data ? snapshot->round : -1, snapshot->step,
                     (int64_t)snapshot->common_bytes};
}

/* The newest round, unless a survivor is still in the one before. */
static int64_t round_to_go_on_from(holding (*held)[2], int count) {
    int64_t newest = -1;
    for (int place = 0; place < count; place++)
        newest = held[place][0].round > newest ? held[place][0].round : newest;
    for (int place = 0; place < count; place++)
        if (held[place][0].round == newest - 1)
            return newest - 1;
    return newest;
}

/* Fills `fates` and `chosen`. Gives that snapshot, whose round is -1 if the job had not begun, or
 * fails if another process dies meanwhile. */
static bool choose_snapshot(gt_world *world, int endpoints, holding *chosen) {
    gt_snapshots *snapshots = &world->snapshots;
    holding own[2] = {holding_of(&snapshots->newest), holding_of(&snapshots->older)};
    holding(*held)[2] = calloc((size_t)world->size, sizeof own);
    if (!held || MPI_Allgather(own, sizeof own, MPI_BYTE, held, sizeof own, MPI_BYTE,
                               world->comm) != MPI_SUCCESS) {
        free(held);
        return false;
    }
    int64_t round = round_to_go_on_from(held, world->size);
    int source = 0;
    for (int rank = 0; rank < endpoints; rank++)
        snapshots->fates[rank] = world->places[rank] == MPI_PROC_NULL ? GT_DIED : GT_SURVIVED;
    for (int place = 0; place < world->size; place++)
        for (const holding *one = held[place]; one < held[place] + 2; one++)
            if (one->round == round) {
                snapshots->fates[world->ranks[place]] = GT_HAS_SNAPSHOT;
                *chosen = *one;
                source = place;
            }
    free(held);
    if (round < 0)
        return true;
    if (own[0].round > round) {
        free(snapshots->newest.data);
        snapshots->newest = snapshots->older;
        snapshots->older = (gt_snapshot){0};
    }
    if (!snapshots->chosen && !(snapshots->chosen = malloc((size_t)chosen->common_bytes)))
        return false;
    if (source == world->places[world->rank])
        memcpy(snapshots->chosen, snapshots->newest.data, (size_t)chosen->common_bytes);
    return MPI_Bcast(snapshots->chosen, (int)chosen->common_bytes, MPI_BYTE, source, world->comm) ==
           MPI_SUCCESS;
}

gt_verdict gt_world_confer(gt_world *world, bool has_written, double timeout_s, int64_t *step,
                           gt_error *error) {
    int endpoints, is_unwritten = holds_for_all(world, !has_written, timeout_s);
    if (is_unwritten <= 0)
        return is_unwritten == 0 ? GT_JOB_IS_DONE : GT_JOB_FAILED;
    MPI_Comm_size(MPI_COMM_WORLD, &endpoints);
    holding chosen = {-1};
    for (int is_chosen = false; is_chosen != true;) {
        int before = world->size;
        gt_world_revoke(world);
        shrink(world);
        if (world->size == before)
            return GT_JOB_FAILED; /* and not by a death */
        if (!(is_chosen = choose_snapshot(world, endpoints, &chosen)))
            gt_world_revoke(world);
        is_chosen = holds_for_all(world, is_chosen, timeout_s);
    }
    if (chosen.round < 0) {
        (void)GT_FAIL(error, GT_ERR_RUN,
                      "a rank died before the first step, so the run was stopped");
        return GT_JOB_FAILED;
    }
    *step = chosen.step;
    return GT_JOB_GOES_ON;
}

#else

const char *const gt_ulfm_flags[] = {NULL};

bool gt_has_ulfm(void) {
    return false;
}

void gt_world_revoke(gt_world *world) {
    (void)world;
}

gt_verdict gt_world_confer(gt_world *world, bool has_written, double timeout_s, int64_t *step,
                           gt_error *error) {
    (void)world, (void)timeout_s, (void)step, (void)error;
    return has_written ? GT_JOB_IS_DONE : GT_JOB_FAILED;
}

#endif
