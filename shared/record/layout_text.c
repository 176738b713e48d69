/* Names the axes that a result uses, and leaves out the rest. */
#include "record/layout_text.h"

#include "base/units.h"
#include "gradtwin/error.h"
#include "record/fields.h"

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

GT_PRINTF(3, 4) static void add_if(gt_layout_words *words, int applies, const char *format, ...) {
    va_list arguments;
    size_t used = strlen(words->text);
    va_start(arguments, format);
    if (applies)
        vsnprintf(words->text + used, sizeof words->text - used, format, arguments);
    va_end(arguments);
}

static void add_experts(gt_layout_words *words, const json_t *layout) {
    const char *dispatcher = gt_field_text(layout, "dispatcher");
    double each = gt_field(layout, "expert_tp");
    add_if(words, gt_field(layout, "ep") > 1, ", ep %.0f", gt_field(layout, "ep"));
    add_if(words, dispatcher[0] && strcmp(dispatcher, "all-to-all") != 0, " by %.20s", dispatcher);
    add_if(words, json_is_true(gt_field_at(layout, "ep_overlap")), " with overlap");
    add_if(words, each > 0 && each != gt_field(layout, "tp"), ", expert tp %.0f", each);
}

static void add_list(gt_layout_words *words, const char *title, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        add_if(words, json_is_string(json_array_get(list, i)), "%s%.20s", i > 0 ? " + " : title,
               json_string_value(json_array_get(list, i)));
}

/* Of a long list, only the start. */
static void add_numbers(gt_layout_words *words, const char *title, const json_t *list) {
    enum { MOST_SHOWN = 8 };
    for (size_t i = 0; i < json_array_size(list) && i < MOST_SHOWN; i++) {
        const json_t *item = json_array_get(list, i);
        add_if(words, 1, "%s", i > 0 ? "/" : title);
        add_if(words, json_is_string(item), "%.20s",
               json_is_string(item) ? json_string_value(item) : "");
        add_if(words, json_is_number(item), "%.0f", json_number_value(item));
    }
    add_if(words, json_array_size(list) > MOST_SHOWN, "/...");
}

/* Each stage's layers, over all its chunks. */
static void add_split(gt_layout_words *words, const json_t *layout) {
    const json_t *chunks = gt_field_at(layout, "layers");
    bool turns_back = strcmp(gt_field_text(layout, "schedule"), "interleaved") != 0;
    size_t count = json_array_size(chunks),
           stages = count / (size_t)fmax(1, gt_field(layout, "vpp"));
    json_t *sums = json_array();
    for (size_t stage = 0; stage < stages; stage++) {
        json_int_t sum = 0;
        for (size_t chunk = stage; chunk < count; chunk += stages)
            sum += json_integer_value(
                json_array_get(chunks, turns_back && chunk >= stages ? count - 1 - stage : chunk));
        json_array_append_new(sums, json_integer(sum));
    }
    add_numbers(words, ", layers ", sums);
    json_decref(sums);
}

gt_layout_words gt_training_text(const json_t *result) {
    gt_layout_words words = {""};
    double rank = gt_field(result, "lora.rank"), frozen = gt_field(result, "frozen_bits");
    double moments = gt_field(result, "moment_bits");
    add_if(&words, !(rank > 0), "every weight");
    add_if(&words, rank > 0, "LoRA of rank %.0f", rank);
    add_list(&words, " on ", gt_field_at(result, "lora.targets"));
    add_if(&words, frozen > 0, ", over weights frozen in %.0f bits", frozen);
    add_if(&words, json_is_false(gt_field_at(result, "master_weights")),
           ", without master weights");
    add_if(&words, moments > 0, ", with moments in %.0f bits", moments);
    return words;
}

gt_layout_words gt_layout_text(const json_t *result) {
    const json_t *layout = gt_field_at(result, "parallel");
    const char *schedule = gt_field_text(layout, "schedule"),
               *recompute = gt_field_text(result, "recompute");
    double dp = gt_field(layout, "dp"), tp = gt_field(layout, "tp"), cp = gt_field(layout, "cp"),
           pp = gt_field(layout, "pp");
    double zero = gt_field(layout, "zero"), shard = gt_field(layout, "shard");
    gt_layout_words words = {""};
    add_if(&words, 1, "dp %.0f", dp);
    add_if(&words, gt_field(result, "outer_steps.islands") < dp, " in %.0f island%s",
           gt_field(result, "outer_steps.islands"),
           gt_field(result, "outer_steps.islands") > 1 ? "s" : "");
    add_if(&words, tp > 1, ", tp %.0f%s", tp,
           json_is_true(gt_field_at(layout, "sequence_parallel")) ? " with sp" : "");
    add_if(&words, cp > 1, ", cp %.0f", cp);
    add_if(&words, strcmp(gt_field_text(layout, "cp_kind"), "ulysses") == 0, " (ulysses)");
    add_experts(&words, layout);
    add_if(&words, pp > 1, ", pp %.0f (%.20s", pp, schedule);
    add_if(&words, strcmp(schedule, "interleaved") == 0, ", vpp %.0f", gt_field(layout, "vpp"));
    add_split(&words, layout);
    add_if(&words, pp > 1, ")");
    add_if(&words, zero > 0, ", ZeRO %.0f", zero);
    add_if(&words, zero > 0 && shard < dp * cp, " over %.0f", shard);
    add_if(&words, !gt_field_at(layout, "batches"), ", batch %.0f", gt_field(result, "batch"));
    add_numbers(&words, ", batches ", gt_field_at(layout, "batches"));
    add_if(&words, recompute[0] && strcmp(recompute, "none") != 0, ", %.20s recomputation",
           recompute);
    double layers = gt_field(result, "recompute_layers");
    const json_t *by_stage = gt_field_at(layout, "recompute_layers");
    add_numbers(&words, " of ", by_stage);
    add_if(&words, layers > 0, " of %.0f", layers);
    add_if(&words, layers > 0 || by_stage, " layer%s%s", layers == 1 ? "" : "s",
           gt_field(layout, "vpp") > 1 ? " a chunk"
           : pp > 1 && !by_stage       ? " a stage"
                                       : "");
    add_list(&words, ", recomputing ", gt_field_at(result, "recompute_modules"));
    add_if(&words, json_is_true(gt_field_at(result, "cuda_graphs")), ", CUDA graphs");
    add_if(&words, strcmp(gt_field_text(result, "loss"), "chunked") == 0, ", a chunked loss");
    add_list(&words, ", offloading ", gt_field_at(result, "offload"));
    return words;
}

json_t *gt_plan_layout_text(const json_t *plan, const json_t *winner) {
    const char *framework = gt_field_text(plan, "framework");
    bool differs = framework[0] && strcmp(framework, gt_field_text(winner, "framework")) != 0;
    double spares = gt_field(plan, "result.job.spares");
    char more[40] = "";
    if (json_is_true(gt_field_at(plan, "variant")) && spares > 0)
        snprintf(more, sizeof more, ", %.0f spare%s", spares, spares == 1 ? "" : "s");
    return json_sprintf("%s%s%s%s", gt_layout_text(gt_field_at(plan, "result")).text, more,
                        differs ? " in " : "", differs ? framework : "");
}

gt_layout_words gt_nodes_text(const json_t *plan, bool is_short) {
    const json_t *used = gt_field_at(plan, "used");
    size_t count = used ? json_array_size(used) : gt_field_at(plan, "offer") != NULL;
    gt_layout_words words = {""};
    for (size_t i = 0; i < count; i++) {
        const json_t *each = used ? json_array_get(used, i) : plan;
        double nodes = gt_field(each, "nodes");
        add_if(&words, i > 0, "%s", is_short ? " + " : i + 1 < count ? ", " : " and ");
        add_if(&words, 1, "%.0f %s%.100s", nodes,
               is_short     ? ""
               : i > 0      ? "of "
               : nodes == 1 ? "node of "
                            : "nodes of ",
               gt_field_text(each, used ? "name" : "offer"));
    }
    return words;
}

json_t *gt_assignment_rows(const json_t *result) {
    const json_t *parts = gt_field_at(result, "assignment");
    json_t *rows = json_pack("[[ssssssss]]", "Nodes", "Of", "GPUs", "Stage", "Layers", "Batch",
                             "In passes", "Memory");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const char *site = gt_field_text(part, "site"), *group = gt_field_text(part, "group");
        bool names_site = site[0] && strcmp(site, group) != 0;
        gt_layout_words layers = {""}, memory = {""};
        add_if(&layers, 1, gt_field_at(part, "layers") ? "%.0f" : "all", gt_field(part, "layers"));
        add_if(&layers, gt_field(part, "recomputed_layers") > 0, " (%.0f recomputed)",
               gt_field(part, "recomputed_layers"));
        add_if(&memory, gt_field_at(part, "needed_bytes") != NULL, "%s of %s",
               gt_show_bytes(gt_field(part, "needed_bytes")).text,
               gt_show_bytes(gt_field(part, "capacity_bytes")).text);
        json_array_append_new(
            rows, json_pack("[soooso os]", gt_field_text(part, "nodes"),
                            json_sprintf("%s%s%s", group, names_site ? " at " : "",
                                         names_site ? site : ""),
                            json_sprintf("%.0f", gt_field(part, "ranks")),
                            json_sprintf("%.0f", gt_field(part, "stage")), layers.text,
                            json_sprintf("%.0f", gt_field(part, "batch")),
                            json_sprintf("%.0f%%", 100 * gt_field(part, "compute_s") /
                                                       gt_field(result, "step_time_s.mean")),
                            memory.text));
    }
    return rows;
}
