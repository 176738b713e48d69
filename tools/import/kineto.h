/* Streams the events of a PyTorch profiler trace. */
#ifndef GT_IMPORT_KINETO_H
#define GT_IMPORT_KINETO_H

#include "import/stream.h"

#include <stdint.h>
#include <string.h>

/* A tensor as a matrix: its first axis, and the product of the others. Zero rows if unknown. */
typedef struct gt_dims {
    double rows, columns;
} gt_dims;

/* What recent profilers say of a collective. Zero, or -1, where they do not. */
typedef struct gt_collective_facts {
    char name[32];
    uint64_t group; /* a hash of its group's name and ranks */
    int members;
    int peer;            /* of a send or receive; or -1 */
    bool peer_is_global; /* otherwise it is a place in the group */
    double sequence;     /* the same on every member; or -1 */
} gt_collective_facts;

/* An event with a duration. */
typedef struct gt_span {
    char name[GT_TOKEN_MAX], category[32];
    double start_us, end_us;
    double correlation; /* joins a launch to its kernel; -1 without one */
    uint64_t thread;    /* or a kernel's stream, as a hash */
    gt_collective_facts collective;
    gt_dims input[2];
    double elements;   /* of a collective, where it says so itself; else 0 */
    int element_bytes; /* of the first input; 0 if unknown */
} gt_span;

typedef struct gt_trace_facts {
    char device[96];
    int rank, ranks;
    bool has_events, cut_off;
} gt_trace_facts;

static inline bool gt_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool gt_is_device_work(const gt_span *span);
bool gt_is_collective_kernel(const gt_span *span);
/* A call of CUDA's or HIP's that has a correlation number. */
bool gt_is_launch(const gt_span *span);
/* An operator or annotation of the host's own, and no launch. */
bool gt_is_host_work(const gt_span *span);
bool gt_is_backward(const gt_span *span);

typedef gt_status gt_span_visitor(void *context, const gt_span *span);

/* Reads from the stream's position to its end. */
gt_status gt_kineto_scan(gt_stream *stream, gt_trace_facts *facts, gt_span_visitor *visit,
                         void *context);

#endif
