/* A result's layout, in a few words. */
#ifndef GT_RECORD_LAYOUT_TEXT_H
#define GT_RECORD_LAYOUT_TEXT_H

#include <jansson.h>
#include <stdbool.h>

typedef struct gt_layout_words {
    char text[400];
} gt_layout_words;

/* Such as "dp 16, tp 8, pp 4 (1f1b), ZeRO 1, batch 2, full recomputation". */
gt_layout_words gt_layout_text(const json_t *result);

/* What learns, and in how many bits: "every weight", or such as "LoRA of rank 16 on q + v". */
gt_layout_words gt_training_text(const json_t *result);

/* A new string: a plan's layout, with its framework where that is not the winner's, and for a
 * variant its spares. */
json_t *gt_plan_layout_text(const json_t *plan, const json_t *winner);

/* A plan's nodes, as "8 nodes of h100 and 16 of a100", or in short "8 h100 + 16 a100". It is empty
 * if the plan had no choice of them. */
gt_layout_words gt_nodes_text(const json_t *plan, bool is_short);

/* A new array of rows of text, the heading first, that says which GPU does what. */
json_t *gt_assignment_rows(const json_t *result);

#endif
