/* Reads traces/gpus.yaml, traces/machines.yaml and traces/measured.yaml. */
#include "cluster/catalog.h"

#include "base/suggest.h"
#include "formats/builtin.h"

#include "formats/reader.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define GPU(field) offsetof(gt_gpu, field)
const gt_option gt_gpu_options[] = {
    {"name", GT_OPTION_TEXT, GPU(name), .help = "What a node group's `gpu` calls it."},
    {"like", GT_OPTION_TEXT, GPU(like),
     .help = "A GPU from `gradtwin list gpus`, which gives the keys left out."},
    {"generation", GT_OPTION_CHOICE, GPU(generation), .choices = GT_GENERATIONS,
     .help = "Chooses its kernels' constants."},
    {"kernels", GT_OPTION_CHOICE, GPU(kernels), .choices = GT_KERNEL_CLASSES,
     .help = "Workstation and GeForce cards run Ada's kernels whatever their generation, and "
             "GeForce cards come nearer their peak."},
    {"sms", GT_OPTION_INTEGER, GPU(sms), 1, 1e6,
     .help = "Streaming multiprocessors, or compute units."},
    {"memory", GT_OPTION_BYTES, GPU(memory_bytes), 1, 1e15, .help = "As nvidia-smi shows it."},
    {"memory_bandwidth", GT_OPTION_RATE, GPU(memory_rate), 1, 1e15, .help = "Its peak."},
    {"gpu_link", GT_OPTION_RATE, GPU(link_rate), 1, 1e15,
     .help = "To the node's other GPUs, in each direction; its link to the host by default."},
    {"host_link", GT_OPTION_RATE, GPU(host_link_rate), 1, 1e15,
     .help = "The peak of its link to the host, in each direction; PCIe x16 of its generation by "
             "default."},
    {"mesh_links", GT_OPTION_INTEGER, GPU(mesh_links), 0, 1024,
     .help = "Without a switch: the links, one to each peer, that `gpu_link` is the sum of."},
    {"fp32_tflops", GT_OPTION_NUMBER, GPU(tflops[GT_FP32]), 0, 1e9,
     .help = "Its dense peak, or 0 if it lacks the precision."},
    {"tf32_tflops", GT_OPTION_NUMBER, GPU(tflops[GT_TF32]), 0, 1e9, .help = "Likewise."},
    {"fp16_tflops", GT_OPTION_NUMBER, GPU(tflops[GT_FP16]), 0, 1e9,
     .help = "Likewise, with sums in float32."},
    {"bf16_tflops", GT_OPTION_NUMBER, GPU(tflops[GT_BF16]), 0, 1e9, .help = "Likewise."},
    {"fp8_tflops", GT_OPTION_NUMBER, GPU(tflops[GT_FP8]), 0, 1e9, .help = "Likewise."},
    {0}};

/* What only the catalogue's own rows have. */
static const gt_option LISTED_OPTIONS[] = {{"source", GT_OPTION_TEXT, GPU(source)},
                                           {"measured_as", GT_OPTION_TEXT, GPU(measured_as)},
                                           {0}};

enum { MOST_OWN_GPUS = 64 };

typedef struct efficiency {
    int family, precision;
    double share;
} efficiency;

static const gt_option EFFICIENCY_OPTIONS[] = {
    {"family", GT_OPTION_CHOICE, offsetof(efficiency, family), .choices = GT_FAMILIES},
    {"precision", GT_OPTION_CHOICE, offsetof(efficiency, precision), .choices = GT_PRECISIONS},
    {"share", GT_OPTION_SHARE, offsetof(efficiency, share), 1e-6, 1},
    {0}};

static const gt_option MEASUREMENT_OPTIONS[] = {
    {"model", GT_OPTION_TEXT, offsetof(gt_measurement, model)},
    {"gpu", GT_OPTION_TEXT, offsetof(gt_measurement, gpu)},
    {"source", GT_OPTION_TEXT, offsetof(gt_measurement, source)},
    {"precision", GT_OPTION_CHOICE, offsetof(gt_measurement, precision), .choices = GT_PRECISIONS},
    {"batch", GT_OPTION_INTEGER, offsetof(gt_measurement, batch), 1, 1e9},
    {"sequence", GT_OPTION_INTEGER, offsetof(gt_measurement, sequence), 0, 1e9, "0"},
    {"samples_per_s", GT_OPTION_NUMBER, offsetof(gt_measurement, samples_per_s), 1e-9, 1e12},
    {0}};

gt_status gt_catalog_load(gt_catalog *catalog, gt_error *error) {
    gt_yaml *yaml = &catalog->yaml;
    gt_yaml_node *presets;
    GT_TRY(gt_yaml_parse(yaml, "traces/machines.yaml", gt_builtin_text("machines.yaml"), &presets,
                         error));
    GT_TRY(gt_read_child(yaml, presets, "machines", GT_YAML_LIST, &catalog->machines, error));
    GT_TRY(
        gt_yaml_parse(yaml, "traces/gpus.yaml", gt_builtin_text("gpus.yaml"), &yaml->root, error));
    GT_TRY(gt_read_child(yaml, yaml->root, "gpus", GT_YAML_LIST, &catalog->gpus, error));
    return gt_read_child(yaml, yaml->root, "efficiencies", GT_YAML_LIST, &catalog->efficiencies,
                         error);
}

void gt_catalog_free(gt_catalog *catalog) {
    gt_yaml_free(&catalog->yaml);
}

/* `advice` ends the error for a name that is not there. */
static gt_yaml_node *find_named(const gt_yaml_node *list, const char *what, const char *advice,
                                const char *name, gt_error *error) {
    gt_suggest suggest = {.typed = name};
    for (gt_yaml_node *item = list->first; item; item = item->next) {
        const char *candidate = gt_yaml_get(item, "name")->text;
        const gt_yaml_node *other = gt_yaml_get(item, "also");
        if (gt_same_name(candidate, name) || (other && gt_same_name(other->text, name)))
            return item;
        gt_suggest_offer(&suggest, candidate);
    }
    (void)GT_FAIL(error, GT_ERR_INPUT, "unknown %s '%.60s'; %s%s", what, name,
                  gt_suggest_hint(&suggest), advice);
    return NULL;
}

static gt_status read_listed(const gt_catalog *catalog, const char *name, gt_gpu *gpu,
                             gt_error *error) {
    gt_yaml_node *item = find_named(catalog->gpus, "GPU",
                                    " (cluster.gpu_types can describe any other)", name, error);
    gt_section section = {"a GPU", {{gt_gpu_options, gpu}, {LISTED_OPTIONS, gpu}}, "also"};
    return item ? gt_read_section(NULL, item, &section, error) : GT_ERR_INPUT;
}

static gt_status read_own(const gt_catalog *catalog, gt_yaml_node *item, gt_gpu *gpu,
                          gt_error *error) {
    const gt_yaml_node *like = gt_yaml_get(item, "like");
    if (like)
        GT_TRY(gt_blame_key(read_listed(catalog, like->text, gpu, error), item, "like", error));
    gpu->measured_as[0] = 0;
    gt_section section = {
        "a GPU",
        {{gt_gpu_options, gpu}},
        .required = like ? "name" : "name|generation|sms|memory|memory_bandwidth|bf16_tflops"};
    GT_TRY(gt_read_section(NULL, item, &section, error));
    if (gt_yaml_get(item, "bf16_tflops") && !gt_yaml_get(item, "fp16_tflops") &&
        gpu->tflops[GT_BF16] > 0)
        gpu->tflops[GT_FP16] = gpu->tflops[GT_BF16];
    return GT_OK;
}

gt_status gt_catalog_add_gpus(gt_catalog *catalog, gt_yaml_node *list, gt_error *error) {
    if (list->kind != GT_YAML_LIST || list->count > MOST_OWN_GPUS)
        return GT_FAIL_IN(
            error, list->key_at,
            "gpu_types is a list of at most %d, as in - {name: mine, like: rtx4090, memory: 48GB}",
            MOST_OWN_GPUS);
    for (gt_yaml_node *item = list->first; item; item = item->next) {
        gt_gpu gpu = {0};
        GT_TRY(read_own(catalog, item, &gpu, error));
        if (find_named(list, "GPU", "", gpu.name, NULL) != item)
            return GT_FAIL_IN(error, gt_place_of(item, "name"), "two GPUs are called %.60s",
                              gpu.name);
    }
    catalog->own_gpus = list;
    return GT_OK;
}

gt_status gt_catalog_gpu(const gt_catalog *catalog, const char *name, gt_gpu *gpu,
                         gt_error *error) {
    gt_yaml_node *own =
        catalog->own_gpus ? find_named(catalog->own_gpus, "GPU", "", name, NULL) : NULL;
    *gpu = (gt_gpu){0};
    GT_TRY(own ? read_own(catalog, own, gpu, error) : read_listed(catalog, name, gpu, error));
    bool scales_blocks = gpu->generation == GT_BLACKWELL || gpu->generation == GT_CDNA4;
    gpu->tflops[GT_MXFP8] = scales_blocks ? gpu->tflops[GT_FP8] : 0;
    if (gpu->host_link_rate == 0) /* PCIe 3, 4 and 5 */
        gpu->host_link_rate = gpu->generation < GT_AMPERE   ? 16e9
                              : gpu->generation < GT_HOPPER ? 32e9
                                                            : 63e9;
    gpu->link_rate = gpu->link_rate > 0 ? gpu->link_rate : gpu->host_link_rate;
    if (!gpu->measured_as[0])
        memcpy(gpu->measured_as, gpu->name, sizeof gpu->measured_as);
    return GT_OK;
}

static bool has_word(const char *text, const char *word, size_t length) {
    for (const char *at = text; *at; at++)
        if ((at == text || !isalnum((unsigned char)at[-1])) && strncasecmp(at, word, length) == 0 &&
            !isalnum((unsigned char)at[length]))
            return true;
    return false;
}

const char *gt_catalog_gpu_of_device(const gt_catalog *catalog, const char *device) {
    char text[GT_TEXT_MAX];
    const char *rtx = strstr(device, "RTX "), *best = NULL;
    snprintf(text, sizeof text, "%.500s rtx%.100s", device, rtx ? rtx + strlen("RTX ") : "");
    for (const gt_yaml_node *item = catalog->gpus->first; item; item = item->next) {
        const char *name = gt_yaml_get(item, "name")->text, *word = name;
        for (size_t length; *word && has_word(text, word, length = strcspn(word, "-"));)
            word += length + (word[length] == '-');
        if (!*word && (!best || strlen(name) > strlen(best)))
            best = name;
    }
    return best;
}

gt_status gt_catalog_machine(const gt_catalog *catalog, const char *name,
                             const gt_yaml_node **machine, gt_error *error) {
    *machine = find_named(catalog->machines, "machine", "", name, error);
    return *machine ? GT_OK : GT_ERR_INPUT;
}

gt_status gt_catalog_efficiency(const gt_catalog *catalog, int family, int precision, double *share,
                                gt_error *error) {
    efficiency row = {0};
    gt_section section = {"an efficiency", {{EFFICIENCY_OPTIONS, &row}}, "source"};
    for (gt_yaml_node *item = catalog->efficiencies->first; item; item = item->next) {
        GT_TRY(gt_read_section(NULL, item, &section, error));
        *share = row.share;
        if (row.family == family && row.precision == precision)
            return GT_OK;
    }
    return GT_FAIL(error, GT_ERR_INPUT, "the catalogue has no efficiency for this precision");
}

/* Tensor cores run fp16 and bf16 equally fast. */
static bool same_speed(int a, int b) {
    return a == b || (a + b == GT_FP16 + GT_BF16 && (a == GT_FP16 || b == GT_FP16));
}

static double log_distance(int64_t a, int64_t b) {
    return a > 0 && b > 0 ? fabs(log((double)a / (double)b)) : 0;
}

static gt_status find_nearest(gt_yaml *yaml, const gt_measurement *wanted, gt_measurement *found,
                              gt_error *error) {
    gt_yaml_node *rows;
    GT_TRY(gt_yaml_parse(yaml, "traces/measured.yaml", gt_builtin_text("measured.yaml"),
                         &yaml->root, error));
    GT_TRY(gt_read_child(yaml, yaml->root, "measurements", GT_YAML_LIST, &rows, error));
    gt_measurement row = {0};
    gt_section section = {"a measurement", {{MEASUREMENT_OPTIONS, &row}}};
    double nearest = INFINITY;
    for (gt_yaml_node *item = rows->first; item; item = item->next) {
        GT_TRY(gt_read_section(NULL, item, &section, error));
        double distance = 2 * log_distance(row.sequence, wanted->sequence) +
                          log_distance(row.batch, wanted->batch);
        if (strcmp(row.model, wanted->model) == 0 && strcmp(row.gpu, wanted->gpu) == 0 &&
            same_speed(row.precision, wanted->precision) && distance < nearest) {
            nearest = distance;
            *found = row;
        }
    }
    return GT_OK;
}

gt_status gt_catalog_measurement(const gt_measurement *wanted, gt_measurement *found,
                                 gt_error *error) {
    gt_yaml yaml = {0};
    found->samples_per_s = 0;
    gt_status status = find_nearest(&yaml, wanted, found, error);
    gt_yaml_free(&yaml);
    return status;
}

gt_label gt_generation_name(const gt_gpu *gpu) {
    gt_label name;
    gt_option_format(gt_option_find(gt_gpu_options, "generation"), gpu, name.text,
                     sizeof name.text);
    return name;
}
