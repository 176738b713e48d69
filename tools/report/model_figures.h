/* The figures of a language model's result. Each draws nothing where it does not apply. */
#ifndef GT_REPORT_MODEL_FIGURES_H
#define GT_REPORT_MODEL_FIGURES_H

#include <jansson.h>
#include <stdio.h>

void gt_draw_memory(FILE *out, const json_t *summary);
void gt_list_assignment(FILE *out, const json_t *summary);
/* `result` has the spans of a result folder. */
void gt_draw_pipeline(FILE *out, const json_t *result);

#endif
