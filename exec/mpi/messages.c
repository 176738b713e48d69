/* Sends and receives messages, and answers link probes, whatever the streams are doing. */
#include "exec/mpi/process.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Kinds of its own, below the step loop's. numbers[0] pairs an echo with its probe. */
enum { LINK_PROBE = -1, LINK_ECHO = -2 };
static const double POLL_S = 100e-6;

typedef struct packet {
    struct packet *next;
    MPI_Request request;
    bool incoming;
    _Alignas(16) gt_message message; /* this and the data travel */
    _Alignas(16) char data[];
} packet;

static const size_t HEADER_BYTES = offsetof(packet, data) - offsetof(packet, message);

struct gt_mpi_messages {
    gt_process *process;
    pthread_t thread;
    atomic_bool open;
    pthread_mutex_t lock; /* over the lists */
    packet *moving, *inbox;
    packet *reading;
    int64_t probes;
    _Atomic int64_t echoed;
    double busy_s; /* when a packet last set out or arrived */
};

static void append(packet **list, packet *item) {
    while (*list)
        list = &(*list)->next;
    item->next = NULL;
    *list = item;
}

/* Needs the lock. A synchronous send ends only when it is taken, which lets a run end cleanly. */
static gt_status dispatch(gt_mpi_messages *messages, const gt_message *message) {
    gt_process *process = messages->process;
    gt_error *error = process->engine.error;
    if (message->bytes > INT_MAX - HEADER_BYTES)
        return GT_FAIL(error, GT_ERR_UNSUPPORTED,
                       "a message is over MPI's limit of 2 GiB; use more servers");
    packet *item = malloc(sizeof *item + message->bytes);
    if (!item)
        return GT_FAIL_MEMORY(error);
    *item = (packet){.message = *message};
    if (message->data)
        memcpy(item->data, message->data, message->bytes);
    else
        memset(item->data, 0, message->bytes);
    item->message.peer = process->engine.first_rank; /* to its receiver */
    if (!gt_succeeds(process, MPI_Issend(&item->message, (int)(HEADER_BYTES + message->bytes),
                                         MPI_BYTE, process->world->places[message->peer],
                                         GT_TAG_MESSAGE, process->world->comm, &item->request))) {
        free(item);
        return GT_ERR_RUN;
    }
    append(&messages->moving, item);
    messages->busy_s = gt_wall_s();
    return GT_OK;
}

/* A probe for any sender fails once any process has died, which is how every rank learns of it. */
static gt_status accept_new(gt_mpi_messages *messages) {
    gt_process *process = messages->process;
    for (;;) {
        MPI_Message handle;
        MPI_Status status;
        int found, bytes;
        if (!gt_succeeds(process, MPI_Improbe(MPI_ANY_SOURCE, GT_TAG_MESSAGE, process->world->comm,
                                              &found, &handle, &status)))
            return GT_ERR_RUN;
        if (!found)
            return GT_OK;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        packet *item = malloc(offsetof(packet, message) + (size_t)bytes);
        if (!item)
            return GT_FAIL_MEMORY(process->engine.error);
        item->incoming = true;
        if (!gt_succeeds(process,
                         MPI_Imrecv(&item->message, bytes, MPI_BYTE, &handle, &item->request))) {
            free(item);
            return GT_ERR_RUN;
        }
        append(&messages->moving, item);
        messages->busy_s = gt_wall_s();
    }
}

static gt_status take_in(gt_mpi_messages *messages, packet *item) {
    gt_message message = item->message;
    if (item->incoming && message.kind >= 0) {
        item->message.data = item->data;
        append(&messages->inbox, item);
        return GT_OK;
    }
    bool incoming = item->incoming;
    free(item);
    if (incoming && message.kind == LINK_ECHO)
        messages->echoed = message.numbers[0];
    if (incoming && message.kind == LINK_PROBE)
        return dispatch(messages, &(gt_message){message.peer, LINK_ECHO, {message.numbers[0]}});
    return GT_OK;
}

/* Any thread may call this. Gives the time of the last activity; 0 if nothing is moving. */
static double make_progress(gt_mpi_messages *messages) {
    pthread_mutex_lock(&messages->lock);
    gt_status status = messages->process->failed ? GT_ERR_RUN : accept_new(messages);
    for (packet **link = &messages->moving; status == GT_OK && *link;) {
        packet *item = *link;
        int done;
        if (!gt_succeeds(messages->process, MPI_Test(&item->request, &done, MPI_STATUS_IGNORE)))
            break;
        if (!done) {
            link = &item->next;
            continue;
        }
        *link = item->next;
        status = take_in(messages, item);
    }
    double busy_s = messages->moving ? messages->busy_s : 0;
    pthread_mutex_unlock(&messages->lock);
    if (status != GT_OK && !messages->process->failed)
        gt_fail(messages->process);
    return busy_s;
}

static void *serve(void *context) {
    gt_mpi_messages *messages = context;
    while (messages->open) {
        double busy_s = make_progress(messages);
        if (busy_s > 0)
            gt_idle(messages->process, busy_s);
        else
            gt_nap(POLL_S);
    }
    return NULL;
}

static gt_status send(gt_engine *engine, const gt_message *message) {
    gt_process *process = gt_process_of(engine);
    pthread_mutex_lock(&process->messages->lock);
    gt_status status = dispatch(process->messages, message);
    pthread_mutex_unlock(&process->messages->lock);
    if (message->on_device)
        gt_process_count(process, &process->unreported.sent_bytes, (double)message->bytes);
    return status;
}

static gt_status receive(gt_engine *engine, double timeout_s, gt_message *message) {
    gt_process *process = gt_process_of(engine);
    gt_mpi_messages *messages = process->messages;
    double since_s = gt_wall_s();
    free(messages->reading);
    for (;; gt_idle(process, since_s)) {
        make_progress(messages);
        pthread_mutex_lock(&messages->lock);
        messages->reading = messages->inbox;
        messages->inbox = messages->inbox ? messages->inbox->next : NULL;
        pthread_mutex_unlock(&messages->lock);
        if (messages->reading || gt_wall_s() - since_s >= timeout_s)
            break;
        GT_TRY(gt_check_patience(process, since_s, -1));
    }
    *message = messages->reading ? messages->reading->message : (gt_message){-1};
    gt_mark(&process->streams[GT_STREAM_COMPUTE]);
    return GT_OK;
}

static gt_status time_link(gt_engine *engine, int rank, int peer, double *rate) {
    (void)rank;
    gt_process *process = gt_process_of(engine);
    gt_mpi_messages *messages = process->messages;
    double since_s = gt_wall_s();
    GT_TRY(send(engine, &(gt_message){
                            peer, LINK_PROBE, {++messages->probes}, .bytes = GT_LINK_PROBE_BYTES}));
    while (messages->echoed != messages->probes && !process->failed &&
           gt_wall_s() - since_s < GT_LINK_PROBE_PATIENCE_S) {
        gt_idle(process, since_s);
        make_progress(messages);
    }
    *rate = GT_LINK_PROBE_BYTES / (gt_wall_s() - since_s);
    gt_mark(&process->streams[GT_STREAM_COMPUTE]);
    return GT_OK;
}

gt_status gt_mpi_messages_open(gt_process *process) {
    gt_mpi_messages *messages = calloc(1, sizeof *messages);
    if (!messages)
        return GT_FAIL_MEMORY(process->engine.error);
    messages->process = process;
    messages->open = true;
    pthread_mutex_init(&messages->lock, NULL);
    if (pthread_create(&messages->thread, NULL, serve, messages) != 0) {
        free(messages);
        return GT_FAIL(process->engine.error, GT_ERR_RUN, "cannot start a thread");
    }
    process->messages = messages;
    process->engine.send = send;
    process->engine.receive = receive;
    process->engine.time_link = time_link;
    return GT_OK;
}

gt_status gt_mpi_messages_flush(gt_process *process) {
    for (double since_s = gt_wall_s(); process->messages && make_progress(process->messages) > 0;) {
        GT_TRY(gt_check_patience(process, since_s, -1));
        gt_idle(process, since_s);
    }
    return GT_OK;
}

static void discard(packet *list) {
    for (packet *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

void gt_mpi_messages_close(gt_process *process) {
    gt_mpi_messages *messages = process->messages;
    if (!messages)
        return;
    messages->open = false;
    pthread_join(messages->thread, NULL);
    for (packet *item = messages->moving; item && process->failed; item = item->next)
        gt_abandon(process, 1, &item->request);
    discard(messages->moving);
    discard(messages->inbox);
    free(messages->reading);
    pthread_mutex_destroy(&messages->lock);
    free(messages);
    process->messages = NULL;
}
