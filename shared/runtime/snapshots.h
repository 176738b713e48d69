/* What a process keeps in memory after each round, so that the job can go on from there when
 * another process dies. It outlasts the step loop and the engine, which both start again. */
#ifndef GT_RUNTIME_SNAPSHOTS_H
#define GT_RUNTIME_SNAPSHOTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What all members hold alike comes first in `data`, and the rank's own state follows. */
typedef struct gt_snapshot {
    int64_t round, step;
    char *data; /* NULL for none */
    size_t bytes, common_bytes;
} gt_snapshot;

typedef enum gt_fate { GT_DIED, GT_SURVIVED, GT_HAS_SNAPSHOT } gt_fate;

typedef struct gt_snapshots {
    /* Members are at most a round apart, so all have one of any member's last two. */
    gt_snapshot newest, older;
    /* After a death: the common part of the snapshot that the survivors chose, and each rank's
     * fate. A rank that has that snapshot finds it in `newest`. */
    char *chosen;
    gt_fate *fates;
} gt_snapshots;

#endif
