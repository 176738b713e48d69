/* Sets the world up, and lets failure events kill. */
#include "exec/mpi/world.h"

#include "exec/clock.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

gt_status gt_world_open(gt_world *world, int endpoints, bool outlives_deaths, gt_error *error) {
    size_t count = (size_t)endpoints;
    *world = (gt_world){.size = endpoints,
                        .ranks = calloc(count, sizeof(int)),
                        .places = calloc(count, sizeof(int)),
                        .outlives_deaths = outlives_deaths,
                        .origin_s = gt_wall_s(),
                        .snapshots = {.fates = calloc(count, sizeof(gt_fate))}};
    MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &world->comm);
    if (world->outlives_deaths) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(world->comm, MPI_ERRORS_RETURN);
    }
    world->records = open_memstream(&world->record_data, &world->record_bytes);
    if (!world->ranks || !world->places || !world->snapshots.fates || !world->records)
        return GT_FAIL_MEMORY(error);
    for (int rank = 0; rank < world->size; rank++)
        world->ranks[rank] = world->places[rank] = rank;
    return GT_OK;
}

void gt_world_close(gt_world *world) {
    if (world->records)
        fclose(world->records);
    free(world->record_data);
    free(world->ranks);
    free(world->places);
    free(world->snapshots.newest.data);
    free(world->snapshots.older.data);
    free(world->snapshots.chosen);
    free(world->snapshots.fates);
}

/* No process can take a dead one's place, and MPI notices no silence. So the step loop acts out the
 * failures that end, and the silent ones. */
static double time_of_death_s(const gt_world *world, const gt_scenario *scenario) {
    const gt_conditions *conditions = &scenario->conditions;
    double time_s = INFINITY;
    for (const gt_event *event = conditions->events;
         event < conditions->events + conditions->event_count; event++)
        if (event->kind == GT_EVENT_FAILURE && isinf(event->until_s) && !event->silent &&
            event->node == scenario->cluster.node_of[world->rank])
            time_s = fmin(time_s, event->from_s);
    return time_s;
}

gt_status gt_world_start_clock(gt_world *world, const gt_scenario *scenario, double time_s,
                               gt_error *error) {
    world->origin_s = gt_wall_s() - time_s;
    world->has_clock = true;
    double left_s = world->outlives_deaths ? time_of_death_s(world, scenario) - time_s : INFINITY;
    if (isinf(left_s))
        return GT_OK;
    timer_t timer;
    struct sigevent kill = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec once = {.it_value = gt_timespec_of(fmax(left_s, 1e-6))}; /* 0 is never */
    if (timer_create(CLOCK_MONOTONIC, &kill, &timer) != 0 ||
        timer_settime(timer, 0, &once, NULL) != 0)
        return GT_FAIL(error, GT_ERR_RUN, "cannot set the timer of a failure event");
    return GT_OK;
}
