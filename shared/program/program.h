/* A program: what each rank does in a step. Ranks that do the same have one role, which is a list
 * of operations on streams.
 *
 * A stream runs its operations in order, each once those that it waits for are done. An operation
 * waits only for earlier ones, so the list itself is one order in which they can run. */
#ifndef GT_PROGRAM_PROGRAM_H
#define GT_PROGRAM_PROGRAM_H

#include "collective/collective.h"
#include "program/mesh.h"

typedef enum gt_op_kind {
    GT_OP_COMPUTE, /* a pass: it follows the rank's speed, jitter, slowdowns and batch */
    GT_OP_UPDATE,  /* follows its speed and slowdowns */
    GT_OP_ENCODE,
    GT_OP_DECODE,
    GT_OP_INPUT, /* the wait for data */
    GT_OP_HOST,  /* moves values, and takes no modelled time */
    GT_OP_COPY,  /* between the device and the host, beside the passes */
    GT_OP_COLLECTIVE,
    GT_OP_SEND,
    GT_OP_RECEIVE
} gt_op_kind;

/* What an operation does to the model, which is what its bindings go by. */
typedef enum gt_task {
    GT_TASK_NONE,
    GT_TASK_FORWARD,
    GT_TASK_BACKWARD,
    GT_TASK_INPUT_GRADIENT,  /* the part of a backward pass that the stage before waits for */
    GT_TASK_WEIGHT_GRADIENT, /* and the rest */
    GT_TASK_EXCHANGE,   /* of activations or their gradients, within a layer or between stages */
    GT_TASK_GATHER,     /* of a bucket's weights */
    GT_TASK_REDUCE,     /* a part of the reduction of a bucket's gradient */
    GT_TASK_SUM,        /* of gradients on an axis that no compressor works on */
    GT_TASK_ACCUMULATE, /* a micro-batch's reduced gradient joins the step's */
    GT_TASK_NORM,       /* of a sharded gradient, for clipping */
    GT_TASK_UPDATE,
    GT_TASK_OUTER_GRADIENT, /* how far the weights moved in the local steps */
    GT_TASK_OUTER_UPDATE,
    GT_TASK_OUTER_COPY,   /* of the mean outer gradient, to an island's other blocks */
    GT_TASK_OUTER_GATHER, /* of the new weights, from the ranks that each updated a part */
    GT_TASK_REJOIN,       /* a part of bringing an island up to date */
    GT_TASK_PUSH          /* a part of sending a gradient to a parameter server */
} gt_task;

typedef enum gt_memory_part {
    GT_MEMORY_WEIGHTS,
    GT_MEMORY_GRADIENTS,
    GT_MEMORY_OPTIMIZER,
    GT_MEMORY_ACTIVATIONS,
    GT_MEMORY_BUFFERS,
    GT_MEMORY_PARTS
} gt_memory_part;

/* It lives from the first operation that uses it to the last, unless a flag says more. */
typedef struct gt_buffer {
    const char *label;
    double bytes;
    gt_memory_part part;
    bool persistent; /* through the whole step */
    bool kept;       /* to the end of the step */
    bool on_host;
} gt_buffer;

typedef struct gt_use {
    unsigned buffer : 31, writes : 1;
} gt_use;

enum { GT_MAX_WAITS = 6, GT_MAX_USES = 8, GT_MAX_OPS = 1 << 22, GT_NO_OP = -1, GT_NO_BUFFER = -1 };

/* A step may have millions, so the small fields are packed. */
typedef struct gt_op {
    gt_op_kind kind : 8;
    gt_task task : 8;
    int stream : 8;
    bool starts_pass : 1; /* the first operation of a micro-batch's forward or backward pass */
    bool completes_buckets : 1; /* their gradient, or its reduction, is there after it */
    bool paired : 1;     /* until its exchanges are added: it interleaves with the next pass */
    bool prefetched : 1; /* GT_OP_INPUT: the loader began when the step did */
    bool is_piece : 1;   /* of a layer's pass, after the operation that opens it */
    bool in_fused : 1;   /* as a piece or an opening: its `part` counts the fused segments */
    int step;            /* from 0, in a program that spans several */
    const char *label;
    int micro_batch;
    int bucket, bucket_count; /* the buckets that it works on, if any */
    int part, index;          /* which part of its task it is, and which repeat of that part */
    int weights;              /* the gt_weight_group that its buckets belong to */
    int layer;                /* the first that it works on */
    int fused; /* how many more like it it stands for; its time and wire bytes count them all */

    double seconds; /* on the first kind of GPU, at the scenario's batch */
    double flops, memory_traffic_bytes;
    double scratch_bytes; /* activations that live only while it runs */

    int group : 8; /* in the mesh's table */
    gt_collective_kind collective : 8;
    gt_algorithm algorithm : 8;
    bool untimed; /* as a gt_collective's */
    int root;
    double bytes;      /* the whole buffer's, or for payloads one payload's */
    double wire_bytes; /* that a member sends, on average */

    int waits[GT_MAX_WAITS];
    gt_use uses[GT_MAX_USES];
    uint8_t wait_count, use_count;

    /* gt_program_finish fills these. */
    bool awaited;
    int next;   /* on its stream; past the last operation if there is none */
    int launch; /* how many operations before it communicate */
} gt_op;

typedef struct gt_role {
    const gt_mesh *mesh;
    gt_op *ops;
    gt_buffer *buffers;
    int count, buffer_count;
    double *other_seconds;     /* [count][gpu_count - 1] each operation's time on the other GPUs */
    int first[GT_MAX_STREAMS]; /* as gt_op.next */
    int last[GT_MAX_STREAMS];  /* GT_NO_OP for an empty stream */
    uint32_t used_groups;      /* a bit for each */
    double payload_bytes, raw_bytes; /* of the step's gradient: encoded, and as it is */

    int expected_count; /* optional: room for so many operations is taken at once */
    gt_status status;   /* the first failure of this build */
    int capacity, buffer_capacity;
    gt_op *previous; /* during a pass: the operations before it */
    int previous_capacity;
} gt_role;

/* Start from zero, and do not move it. Building it again reuses its memory. */
typedef struct gt_program {
    gt_mesh mesh;
    gt_role *roles;    /* [mesh.role_count] */
    uint64_t revision; /* counts its builds */
    bool valid;        /* gt_program_validate has passed this build */
    bool traced;       /* it is a real job's, and no scenario built it */
} gt_program;

static inline const gt_role *gt_role_for(const gt_program *program, int rank) {
    return &program->roles[gt_role_of(&program->mesh, rank)];
}

/* `gpu` is a gt_node_group's `gpu_kind`. */
static inline double gt_op_seconds(const gt_role *role, const gt_op *op, int gpu) {
    return gpu == 0 || !role->other_seconds
               ? op->seconds
               : role->other_seconds[(op - role->ops) * (role->mesh->gpu_count - 1) + gpu - 1];
}

static inline bool gt_op_communicates(const gt_op *op) {
    return op->kind >= GT_OP_COLLECTIVE;
}

/* Of one that communicates, when no rank is left out. */
static inline int gt_op_members(const gt_mesh *mesh, const gt_op *op) {
    return op->kind == GT_OP_COLLECTIVE ? mesh->groups[op->group].ranks.size : 2;
}

/* The one bucket that it works on, or -1. */
static inline int gt_op_bucket(const gt_op *op) {
    return op->bucket_count == 1 ? op->bucket : -1;
}

/* Building: begin; for each role add operations, rewrite them by any passes, and finish; validate.
 * A failure of memory shows only at the finish. Every build has as many roles as the first. */
gt_status gt_program_begin(gt_program *program, const gt_mesh *mesh, gt_error *error);
gt_status gt_role_finish(gt_role *role, gt_error *error);
void gt_program_free(gt_program *program);
gt_status gt_fail_too_many_ops(gt_error *error);

/* For a rank, on average over the roles: its gradient as encoded, and as it is. */
double gt_program_payload_bytes(const gt_program *program);
double gt_program_raw_bytes(const gt_program *program);

/* Gives the operation's index. One that communicates goes on its group's stream. */
int gt_role_add(gt_role *role, gt_op op);
int gt_role_add_buffer(gt_role *role, gt_buffer buffer);
/* Makes room for `other_seconds`, once the operations are all there. NULL without memory. */
double *gt_role_add_times(gt_role *role);
/* These do nothing for GT_NO_OP and GT_NO_BUFFER. */
void gt_op_waits(gt_role *role, int op, int earlier);
void gt_op_reads(gt_role *role, int op, int buffer);
void gt_op_writes(gt_role *role, int op, int buffer);

/* A pass takes the operations out, and keeps each in turn, with its own in between. */
typedef struct gt_ops {
    gt_op *items;
    int count;
} gt_ops;
gt_ops gt_role_take_ops(gt_role *role);
/* Gives the operation's new index. */
int gt_role_keep(gt_role *role, gt_op *op);

/* Adds a finished role as step number `step` of this one. It starts once the compute stream has
 * reached it, and the compute stream goes on once it has ended. Persistent buffers are not copied.
 */
void gt_role_add_step(gt_role *role, const gt_role *added, int step);
void gt_role_add_persistent_buffers(gt_role *role, const gt_role *from);

/* Frees the room that passes work in, where many roles are held at once. */
void gt_role_trim(gt_role *role);

#endif
