/* Reads whole files within a limit, and writes files that appear whole or not at all. */
#ifndef GT_BASE_FILE_H
#define GT_BASE_FILE_H

#include "gradtwin/option.h"

#include <stdio.h>

/* `*data` is the caller's to free, and has a terminator after its `*bytes`. */
gt_status gt_file_read(const char *path, size_t limit_bytes, char **data, size_t *bytes,
                       gt_error *error);

/* As gt_file_read, but gives UTF-8 with \n line ends: drops a byte-order mark, converts UTF-16,
 * CRLF and CR. A NUL byte is an error. */
gt_status gt_file_read_text(const char *path, size_t limit_bytes, char **text, size_t *bytes,
                            gt_error *error);

/* `path` as seen from the folder of the file `base`, made absolute. */
gt_status gt_path_resolve(const char *base, const char *path, char resolved[GT_TEXT_MAX],
                          gt_error *error);

/* The way from the folder of the file `base` to the file `path`. Both folders must exist. */
gt_status gt_path_relative(const char *base, const char *path, char relative[GT_TEXT_MAX],
                           gt_error *error);

enum { GT_PATTERN_BYTES = 2 * GT_TEXT_MAX + 32 };
/* A pattern for glob of the files in `folder` that match `names`, which is short. */
void gt_pattern_in_folder(const char *folder, const char *names, char pattern[GT_PATTERN_BYTES]);

/* Creates the folder and its parents. */
gt_status gt_folder_create(const char *path, gt_error *error);
/* Creates one with a new name in `parent`, or in the temporary folder if that is NULL. */
gt_status gt_scratch_folder_create(const char *parent, char path[GT_TEXT_MAX], gt_error *error);
/* With all that it holds. */
void gt_scratch_folder_remove(const char *path);

/* A file being written. It has no name until it is committed, so a process that is killed leaves
 * nothing behind. File systems without O_TMPFILE get a hidden name instead. */
typedef struct gt_output {
    FILE *stream;
    bool unnamed;
    char path[GT_TEXT_MAX], staging[GT_TEXT_MAX + 40];
} gt_output;

gt_status gt_output_open(gt_output *output, const char *path, gt_error *error);
/* Reports any earlier failed write. Flush every file of a set before committing the first. */
gt_status gt_output_flush(gt_output *output, gt_error *error);
/* Flushes, replaces `path` atomically and closes, whatever the status. */
gt_status gt_output_commit(gt_output *output, gt_error *error);
/* Closes without touching `path`. Safe on a zeroed or committed output. */
void gt_output_discard(gt_output *output);

/* Opens, writes and commits. */
gt_status gt_file_write(const char *path, const void *data, size_t bytes, gt_error *error);

#endif
