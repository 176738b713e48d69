/* Reads model profiles. */
#include "model/profile.h"

#include "formats/builtin.h"

#include "formats/reader.h"

#include <stdlib.h>
#include <string.h>

#define PROFILE(field) offsetof(gt_profile, field)
static const gt_option PROFILE_OPTIONS[] = {
    {"name", GT_OPTION_TEXT, PROFILE(name), .fallback = "model"},
    {"source", GT_OPTION_TEXT, PROFILE(source)},
    {"family", GT_OPTION_CHOICE, PROFILE(family), 0, 0, "transformer", GT_FAMILIES},
    {"sequence", GT_OPTION_INTEGER, PROFILE(sequence), 1, 1e8},
    {"forward_flops", GT_OPTION_NUMBER, PROFILE(forward_flops), 0, 1e24},
    {"backward_flops", GT_OPTION_NUMBER, PROFILE(backward_flops), 0, 1e24},
    {"attention_share", GT_OPTION_SHARE, PROFILE(attention_share), 0, 1},
    {"batch", GT_OPTION_INTEGER, PROFILE(batch), 1, 1e8},
    {"forward", GT_OPTION_TIME, PROFILE(forward_s), 0, 1e6},
    {"backward", GT_OPTION_TIME, PROFILE(backward_s), 0, 1e6},
    {"optimizer_time", GT_OPTION_TIME, PROFILE(optimizer_s), 0, 1e6},
    {"input_time", GT_OPTION_TIME, PROFILE(input_s), 0, 1e6},
    {"input_overlap", GT_OPTION_BOOL, PROFILE(input_overlaps), .fallback = "true"},
    {"peak_memory", GT_OPTION_BYTES, PROFILE(peak_bytes), 0, 1e15},
    {"gpu", GT_OPTION_TEXT, PROFILE(gpu)},
    {"precision", GT_OPTION_CHOICE, PROFILE(precision), .choices = GT_PRECISIONS},
    {0}};

typedef struct tensor_row {
    gt_integers shape;
    gt_tensor_work work;
} tensor_row;

static const gt_option TENSOR_OPTIONS[] = {
    {"shape", GT_OPTION_INTEGERS, offsetof(tensor_row, shape), 1, GT_MAX_PARAMETERS},
    {"forward", GT_OPTION_SHARE, offsetof(tensor_row, work.forward), 0, 1},
    {"backward", GT_OPTION_SHARE, offsetof(tensor_row, work.backward), 0, 1},
    {0}};

bool gt_profile_builtin_at(size_t index, char name[64]) {
    for (const gt_builtin_file *file = gt_builtin_files; file->path; file++)
        if (sscanf(file->path, "models/%63[^.]", name) == 1 && index-- == 0)
            return true;
    return false;
}

static const char *builtin_text(const char *name) {
    char path[GT_TEXT_MAX + 16];
    snprintf(path, sizeof path, "models/%s.yaml", name);
    return gt_builtin_text(path);
}

bool gt_profile_is_builtin(const char *name) {
    return builtin_text(name);
}

gt_status gt_profile_allocate(gt_profile *profile, size_t tensor_count, gt_error *error) {
    profile->tensor_count = tensor_count;
    profile->shapes = calloc(tensor_count, sizeof *profile->shapes);
    profile->work = calloc(tensor_count, sizeof *profile->work);
    return profile->shapes && profile->work ? GT_OK : GT_FAIL_MEMORY(error);
}

void gt_profile_finish(gt_profile *profile) {
    gt_tensor_work sum = {0};
    profile->parameters = 0;
    for (size_t t = 0; t < profile->tensor_count; t++) {
        profile->parameters += profile->shapes[t].rows * profile->shapes[t].columns;
        sum.forward += profile->work[t].forward;
        sum.backward += profile->work[t].backward;
    }
    double even = 1.0 / (double)profile->tensor_count;
    for (gt_tensor_work *work = profile->work; work < profile->work + profile->tensor_count;
         work++) {
        work->forward = sum.forward > 0 ? work->forward / sum.forward : even;
        work->backward = sum.backward > 0 ? work->backward / sum.backward : even;
    }
}

gt_status gt_profile_with_tensors(const gt_profile *like, const gt_shape *shapes, size_t count,
                                  gt_profile *made, gt_error *error) {
    *made = *like;
    GT_TRY(gt_profile_allocate(made, count, error));
    memcpy(made->shapes, shapes, count * sizeof *shapes);
    if (like->tensor_count == count)
        memcpy(made->work, like->work, count * sizeof *made->work);
    gt_profile_finish(made);
    return GT_OK;
}

void gt_profile_free(gt_profile *profile) {
    free(profile->shapes);
    free(profile->work);
}

double gt_profile_length_factor(const gt_profile *profile, int64_t sequence) {
    if (profile->sequence == 0 || sequence == 0)
        return 1;
    double ratio = (double)sequence / (double)profile->sequence;
    return ratio * (1 - profile->attention_share + profile->attention_share * ratio);
}

static gt_status read_tensors(gt_yaml_node *list, gt_profile *profile, gt_error *error) {
    if (list->count < 1 || list->count > GT_MAX_TENSORS)
        return GT_FAIL_IN(error, list->key_at, "a profile needs from 1 to %d tensors",
                          GT_MAX_TENSORS);
    GT_TRY(gt_profile_allocate(profile, (size_t)list->count, error));
    double parameters = 0;
    size_t t = 0;
    for (gt_yaml_node *item = list->first; item; item = item->next, t++) {
        tensor_row row = {0};
        gt_section section = {"a tensor", {{TENSOR_OPTIONS, &row}}, "name", "shape|backward"};
        GT_TRY(gt_read_section(NULL, item, &section, error));
        double rows = row.shape.count ? (double)row.shape.item[0] : 1, columns = 1;
        for (int axis = 1; axis < row.shape.count; axis++)
            columns *= (double)row.shape.item[axis];
        parameters += rows * columns;
        if (parameters > GT_MAX_PARAMETERS)
            return GT_FAIL_IN(error, gt_place_of(item, "shape"),
                              "the model is over the limit of %g parameters", GT_MAX_PARAMETERS);
        profile->shapes[t] = (gt_shape){(size_t)rows, (size_t)columns};
        profile->work[t] = row.work;
    }
    gt_profile_finish(profile);
    return GT_OK;
}

static gt_status read_profile(gt_yaml *yaml, const char *source, gt_profile *profile,
                              gt_error *error) {
    const char *text = builtin_text(source);
    profile->builtin = text;
    GT_TRY(text ? gt_yaml_parse(yaml, source, text, &yaml->root, error)
                : gt_yaml_load(yaml, source, error));
    gt_yaml_node *root = yaml->root, *tensors;
    GT_TRY(gt_read_version(root, GT_PROFILE_VERSION, error));
    profile->timed =
        gt_yaml_get(root, "forward") || gt_yaml_get(root, "backward") || gt_yaml_get(root, "batch");
    profile->states_precision = gt_yaml_get(root, "precision");
    gt_section section = {"a model profile",
                          {{PROFILE_OPTIONS, profile}},
                          "version|tensors",
                          profile->timed ? "tensors|forward|backward"
                                         : "tensors|forward_flops|backward_flops"};
    GT_TRY(gt_read_section(NULL, root, &section, error));
    GT_TRY(gt_read_child(yaml, root, "tensors", GT_YAML_LIST, &tensors, error));
    return read_tensors(tensors, profile, error);
}

gt_status gt_profile_load(const char *source, gt_profile *profile, gt_error *error) {
    gt_yaml yaml = {0};
    gt_status status = read_profile(&yaml, source, profile, error);
    gt_yaml_free(&yaml);
    return status;
}
