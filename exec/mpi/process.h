/* One process of a run on MPI, and the parts that fill in its engine table.
 *
 * The caller's thread runs the compute stream. Each other stream in use has a thread of its own,
 * and one more keeps messages moving while those are busy. */
#ifndef GT_EXEC_MPI_PROCESS_H
#define GT_EXEC_MPI_PROCESS_H

#include "exec/clock.h"
#include "exec/exec.h"
#include "exec/mpi/world.h"

#include "runtime/spans.h"

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>

/* The collectives of each group of the mesh have a tag of their own, from GT_TAG_COLLECTIVE up. */
enum { GT_TAG_AGREEMENT, GT_TAG_MESSAGE, GT_TAG_RECORDS, GT_TAG_GPU_MESSAGE, GT_TAG_COLLECTIVE };

/* In the lab, this names a FIFO that takes the job's time zero, so that links follow its events. */
#define GT_LAB_CLOCK_VARIABLE "GRADTWIN_LAB_CLOCK"

typedef struct gt_mpi_messages gt_mpi_messages;

typedef struct gt_process gt_process;

/* A stream's own state, which only the thread that runs it touches. */
typedef struct gt_stream {
    gt_process *process;
    int index, tag; /* the tag is that of the group in hand */
    double mark_s;  /* when it last heard from the engine */
    pthread_t thread;
    bool has_thread;
    gt_group group;       /* of its collectives */
    uint64_t grouped_for; /* its place in the mesh, and the membership */
    char *scratch;
    size_t scratch_bytes;
    MPI_Request *requests;
    MPI_Status *statuses;
} gt_stream;

/* How operations are carried out: on the CPU, or by the GPU module. */
typedef struct gt_op_backend {
    /* Follows the bindings of an operation that does not communicate: takes its time, or accounts
     * for the time that it took. */
    gt_status (*work)(gt_stream *stream, const gt_op *op, const gt_submission *submission);
    /* `launch` counts the operations of the step that communicate; -1 outside a program. Gives the
     * bytes sent. */
    gt_status (*communicate)(gt_stream *stream, gt_collective *collective, int launch,
                             double *sent_bytes);
    /* Optional, for a device that runs behind its host. `enter` readies a stream's new thread, and
     * `begin_step` readies for a program's operations. `signal` marks the end of one that another
     * stream waits for, and `follow` makes a stream's later work wait for that mark. */
    gt_status (*enter)(gt_stream *stream);
    gt_status (*begin_step)(gt_process *process, const gt_role *role);
    gt_status (*signal)(gt_stream *stream, int op);
    gt_status (*follow)(gt_stream *stream, int op);
} gt_op_backend;

struct gt_process {
    gt_engine engine; /* first, so that the two convert */
    const gt_scenario *scenario;
    const gt_exec_options *options;
    gt_world *world;
    gt_op_backend backend;
    gt_device devices[2];
    gt_mesh mesh; /* for its streams, which the job's programs all have */
    gt_stream streams[GT_MAX_STREAMS];
    gt_pool pool;
    bool crowded;       /* the machine has more processes than cores */
    atomic_bool failed; /* ends every wait */
    _Atomic int64_t step;

    double overslept_s; /* by the compute stream, which its next modelled work makes up */
    double step_start_s, jitter;
    bool on_timeline;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    gt_report unreported; /* the engine's fields, since the last report */
    gt_usage usage;
    double borrowed_s; /* the codec stream's time, which delays modelled compute */
    /* The step under way. */
    const gt_submission *submission;
    int64_t program_step; /* the first of the program under way */
    const gt_role *role;
    int cursor[GT_MAX_STREAMS]; /* each stream's first operation that has not ended */
    uint32_t busy_streams;
    bool closing;
    gt_status status;

    struct gt_cuda_rank *gpu; /* the GPU module's, or NULL */
    gt_mpi_messages *messages;
    gt_report *bundle; /* [ranks] for agreeing */
};

static inline gt_process *gt_process_of(gt_engine *engine) {
    return (gt_process *)engine;
}

/* engine.c: needs the scenario, the options, the world and the engine's error. */
gt_status gt_process_open(gt_process *process);
void gt_process_close(gt_process *process);

/* Adds to one of the totals under the lock. */
static inline void gt_process_count(gt_process *process, double *total, double amount) {
    pthread_mutex_lock(&process->lock);
    *total += amount;
    pthread_mutex_unlock(&process->lock);
}

/* waiting.c */
static inline double gt_process_now(const gt_process *process) {
    return gt_wall_s() - process->world->origin_s;
}
/* Gives the core away for as long as suits a wait that began at `since_s`, on the wall clock. */
void gt_idle(const gt_process *process, double since_s);
/* Fails once such a wait has passed the timeout. `peer` is -1 for any. */
gt_status gt_check_patience(gt_process *process, double since_s, int peer);
/* Ends this process's waits, and the others' too if the job may go on. */
void gt_fail(gt_process *process);
/* Takes the result of a call to MPI, which only a death makes false. */
bool gt_succeeds(gt_process *process, int result);
/* Starts to send to a rank, or to receive from it. */
void gt_post(gt_process *process, bool sends, int peer, int tag, const void *data, size_t bytes,
             MPI_Request *request);
/* After a failure: waits until MPI has let go of these requests' buffers. */
void gt_abandon(gt_process *process, int count, MPI_Request *requests);
/* `statuses` may be MPI_STATUSES_IGNORE. */
gt_status gt_await(gt_process *process, int count, MPI_Request *requests, MPI_Status *statuses,
                   int peer);
gt_status gt_barrier(gt_process *process);

/* compute.c */
void gt_compute_install(gt_process *process);
/* Starts a step's clock and draws its jitter, unless this is the step already. */
void gt_begin_step(gt_process *process, int64_t step);
/* When an operation that takes `seconds` by the model, or really took them, ends on this rank. */
gt_status gt_finish_time(gt_process *process, const gt_op *op, const gt_submission *submission,
                         double start_s, double seconds, double *end_s);
/* The stream's time up to now is charged to nothing. */
void gt_mark(gt_stream *stream);
void gt_add_span(gt_process *process, int stream, const char *label, int bucket, double start_s,
                 double end_s);

/* streams.c */
void gt_streams_install(gt_process *process);
/* Waits for the operations in hand, and ends the threads. */
void gt_streams_close(gt_process *process);

/* collectives.c */
gt_status gt_mpi_communicate(gt_stream *stream, gt_collective *collective, int launch,
                             double *sent_bytes);
/* agreement.c */
gt_status gt_mpi_agree(gt_engine *engine, const gt_group *group, gt_report *reports, bool timed);

/* messages.c */
gt_status gt_mpi_messages_open(gt_process *process);
/* Waits until everything that this process sent has been taken. */
gt_status gt_mpi_messages_flush(gt_process *process);
void gt_mpi_messages_close(gt_process *process);

/* records.c: keeps a record until the run is over. */
void gt_records_keep(gt_engine *engine, const gt_record *record);
/* Forgets the records of what a job that goes on from this step will do again. */
void gt_records_rewind(gt_world *world, int64_t step);
/* All processes call this. The first living one has the recorder. */
gt_status gt_records_gather(gt_process *process, gt_recorder *recorder);

#endif
