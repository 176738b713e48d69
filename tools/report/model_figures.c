/* Memory by part, and the passes of a pipeline's stages. */
#include "report/model_figures.h"

#include "base/units.h"
#include "record/fields.h"
#include "record/formats.h"
#include "record/layout_text.h"
#include "report/chart.h"

#include <math.h>
#include <string.h>

enum { ROW = 22, LEFT = 70 };

void gt_draw_memory(FILE *out, const json_t *summary) {
    static const char *const PARTS[] = {"weights",     "gradients", "optimizer",
                                        "activations", "buffers",   "allocator and CUDA"};
    enum { COUNT = sizeof PARTS / sizeof PARTS[0] };
    const json_t *memory = gt_field_at(summary, "memory");
    double needed = gt_field(memory, "needed_bytes"), capacity = gt_field(memory, "capacity_bytes"),
           bytes[COUNT];
    if (!json_is_true(gt_field_at(memory, "counts_activations")))
        return;
    gt_html_element(out, "h2",
                    gt_field(summary, "parallel.pp") > 1
                        ? "Memory of the fullest GPU, on stage %.0f"
                        : "Memory of a GPU",
                    gt_field(memory, "stage"));
    for (int part = 0; part < COUNT; part++) {
        char key[80];
        bytes[part] = part + 1 < COUNT ? gt_field(gt_field_at(memory, "parts_bytes"), PARTS[part])
                                       : needed - gt_field(memory, "peak_bytes");
        snprintf(key, sizeof key, "%s %s", PARTS[part], gt_show_bytes(bytes[part]).text);
        if (bytes[part] > 1e-3 * capacity)
            gt_html_key(out, part + 1 < COUNT ? part : 7, key);
    }
    fputs("<div class=bar style='outline:1px solid var(--rule)'>", out);
    for (int part = 0; part < COUNT; part++)
        fprintf(out, "<span class=c%d style='width:%.2f%%' title='%s'></span>",
                part + 1 < COUNT ? part : 7, 100 * bytes[part] / fmax(needed, capacity),
                PARTS[part]);
    fputs("</div>\n", out);
    gt_html_element(out, needed <= capacity ? "p class=note" : "p class=warning",
                    needed <= capacity ? "It needs %s of %s, which leaves %s."
                                       : "It needs %s of %s, and is %s short.",
                    gt_show_bytes(needed).text, gt_show_bytes(capacity).text,
                    gt_show_bytes(fabs(capacity - needed)).text);
}

static const struct {
    const char *name;
    int colour;
} PASSES[] = {{"forward", 0},
              {"backward", 2},
              {"input gradient", 2},
              {"weight gradient", 1},
              {"optimiser", 4}};
enum { PASS_COUNT = sizeof PASSES / sizeof PASSES[0] };

/* A stage's row, and the bar that is still growing on it. */
typedef struct stage_row {
    double process, stage, from_s, until_s;
    int pass;
} stage_row;

static int pass_of(const json_t *span) {
    int pass = 0;
    while (pass < PASS_COUNT && strcmp(gt_field_text(span, "name"), PASSES[pass].name) != 0)
        pass++;
    return pass;
}

/* One rank of each traced stage, in the order of the stages. Gives how many there are. */
static int choose_rows(const json_t *result, stage_row rows[GT_TIMELINE_MAX_RANKS]) {
    const json_t *spans = gt_field_at(result, "spans");
    double stage_ranks =
        gt_field(result, "summary.ranks") / gt_field(result, "summary.parallel.pp");
    int count = 0;
    for (size_t i = 0; i < json_array_size(spans) && count < GT_TIMELINE_MAX_RANKS; i++) {
        double process = gt_field(json_array_get(spans, i), "pid"),
               stage = floor((process - 1) / stage_ranks);
        int place = 0;
        while (place < count && rows[place].stage < stage)
            place++;
        if (place < count && rows[place].stage == stage)
            continue;
        memmove(rows + place + 1, rows + place, (size_t)(count++ - place) * sizeof *rows);
        rows[place] = (stage_row){.process = process, .stage = stage, .pass = PASS_COUNT};
    }
    return count;
}

static void draw_bar(FILE *out, const gt_axis *axis, const stage_row *row, int place) {
    double width = GT_CHART_RIGHT - LEFT;
    if (row->pass == PASS_COUNT)
        return;
    fprintf(out, "<rect class=c%d x=%.2f y=%d width=%.2f height=%d>", PASSES[row->pass].colour,
            LEFT + width * gt_axis_share(axis, row->from_s), place * ROW + 6,
            width * gt_axis_share(axis, row->until_s - row->from_s), ROW - 4);
    gt_html_element(out, "title", "%s: %s", PASSES[row->pass].name,
                    gt_show_time(row->until_s - row->from_s).text);
    fputs("</rect>", out);
}

/* A pass is many spans. Those of one kind are joined where less than half a pixel parts them. */
static void draw_bars(FILE *out, const gt_axis *axis, const json_t *spans, double start_s,
                      stage_row *rows, int count) {
    double close_s = axis->high / (2 * GT_CHART_WIDTH);
    for (int place = 0; place < count; place++) {
        stage_row *row = &rows[place];
        fprintf(out, "<text x=%d y=%d text-anchor=end>stage %.0f</text>\n", LEFT - 6,
                place * ROW + 19, row->stage);
        for (size_t i = 0; i < json_array_size(spans); i++) {
            const json_t *span = json_array_get(spans, i);
            if (gt_field(span, "pid") != row->process || pass_of(span) == PASS_COUNT)
                continue;
            double from_s = gt_field(span, "ts") / 1e6 - start_s;
            if (pass_of(span) != row->pass || from_s > row->until_s + close_s) {
                draw_bar(out, axis, row, place);
                row->pass = pass_of(span);
                row->from_s = from_s;
            }
            row->until_s = from_s + gt_field(span, "dur") / 1e6;
        }
        draw_bar(out, axis, row, place);
    }
}

void gt_draw_pipeline(FILE *out, const json_t *result) {
    const json_t *spans = gt_field_at(result, "spans");
    double start_s = INFINITY, end_s = 0, stages = gt_field(result, "summary.parallel.pp");
    bool seen[PASS_COUNT + 1] = {0};
    for (size_t i = 0; i < json_array_size(spans); i++) {
        const json_t *span = json_array_get(spans, i);
        start_s = fmin(start_s, gt_field(span, "ts") / 1e6);
        end_s = fmax(end_s, (gt_field(span, "ts") + gt_field(span, "dur")) / 1e6);
        seen[pass_of(span)] = true;
    }
    if (!(stages > 1 && end_s > start_s))
        return;
    stage_row rows[GT_TIMELINE_MAX_RANKS];
    int count = choose_rows(result, rows);
    gt_axis axis = {.name = "time into the step", .is_time = true};
    gt_axis_fit(&axis, 0, end_s - start_s);
    gt_html_element(out, "h2", "The pipeline in one step of %s", gt_field_text(result, "label"));
    for (int pass = 0; pass < PASS_COUNT; pass++)
        if (seen[pass])
            gt_html_key(out, PASSES[pass].colour, PASSES[pass].name);
    fprintf(out, "<div class=wide><svg viewBox='0 0 %d %d'>\n", GT_CHART_WIDTH, count * ROW + 50);
    gt_draw_x_axis(out, &axis, LEFT, 4, count * ROW + 6);
    draw_bars(out, &axis, spans, start_s, rows, count);
    fputs("</svg></div>\n", out);
    gt_html_element(out, "p class=note",
                    count < stages ? "A stage idles in the gaps. These are %d of the %.0f stages."
                                   : "A stage idles in the gaps.",
                    count, stages);
}

void gt_list_assignment(FILE *out, const json_t *summary) {
    if (json_array_size(gt_field_at(summary, "assignment")) < 2)
        return;
    json_t *rows = gt_assignment_rows(summary);
    gt_html_element(out, "h2", "Which GPU does what");
    gt_html_words_table(out, rows);
    gt_html_element(out, "p class=note",
                    "Nodes are numbered as the scenario lists them, and stand in the order of "
                    "their ranks. \"In passes\" is a share of the step.");
    json_decref(rows);
}
