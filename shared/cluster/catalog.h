/* The GPU catalogue, and the published single-GPU measurements. */
#ifndef GT_CLUSTER_CATALOG_H
#define GT_CLUSTER_CATALOG_H

#include "base/units.h"
#include "formats/yaml_tree.h"
#include "gradtwin/option.h"

#define GT_PRECISIONS "fp32|tf32|fp16|bf16|fp8|mxfp8"
/* The last has a scale for each block of 32 values, which the GPU applies as it multiplies. */
typedef enum gt_precision { GT_FP32, GT_TF32, GT_FP16, GT_BF16, GT_FP8, GT_MXFP8 } gt_precision;

static inline bool gt_is_fp8(int precision) {
    return precision >= GT_FP8;
}

/* Kinds of model, which use a GPU equally well. */
#define GT_FAMILIES "cnn|transformer|rnn"
typedef enum gt_family { GT_FAMILY_CNN, GT_FAMILY_TRANSFORMER, GT_FAMILY_RNN } gt_family;

typedef struct gt_gpu {
    char name[GT_TEXT_MAX], source[GT_TEXT_MAX];
    char measured_as[GT_TEXT_MAX]; /* the GPU whose published throughput holds for this one */
    char like[GT_TEXT_MAX];
    int kernels;        /* a gt_kernel_class */
    int generation;     /* a gt_generation */
    int64_t sms;        /* streaming multiprocessors, or AMD's compute units */
    int64_t mesh_links; /* that `link_rate` is split into, one for each peer; or 0 */
    double memory_bytes, memory_rate, link_rate, host_link_rate;
    double tflops[GT_MXFP8 + 1]; /* by precision; 0 where the GPU lacks it */
} gt_gpu;

#define GT_KERNEL_CLASSES "data-centre|workstation|geforce"
typedef enum gt_kernel_class { GT_DATA_CENTRE, GT_WORKSTATION, GT_GEFORCE } gt_kernel_class;

/* NVIDIA's from oldest to newest, then AMD's. */
#define GT_GENERATIONS "kepler|pascal|volta|turing|ampere|ada|hopper|blackwell|cdna3|cdna4"
typedef enum gt_generation {
    GT_KEPLER,
    GT_PASCAL,
    GT_VOLTA,
    GT_TURING,
    GT_AMPERE,
    GT_ADA,
    GT_HOPPER,
    GT_BLACKWELL,
    GT_CDNA3,
    GT_CDNA4
} gt_generation;

typedef struct gt_measurement {
    char model[GT_TEXT_MAX], gpu[GT_TEXT_MAX], source[GT_TEXT_MAX];
    int precision;
    int64_t batch, sequence;
    double samples_per_s;
} gt_measurement;

/* Start from zero. */
typedef struct gt_catalog {
    gt_yaml yaml;
    gt_yaml_node *gpus, *efficiencies, *machines;
    gt_yaml_node *own_gpus; /* a scenario's `gpu_types`, or NULL */
} gt_catalog;

/* The keys of a GPU. */
extern const gt_option gt_gpu_options[];

gt_status gt_catalog_load(gt_catalog *catalog, gt_error *error);
void gt_catalog_free(gt_catalog *catalog);

/* Checks a list of GPUs that a scenario describes, which then come before the catalogue's. */
gt_status gt_catalog_add_gpus(gt_catalog *catalog, gt_yaml_node *list, gt_error *error);

/* An unknown name is an error, without a position, that suggests the nearest. */
gt_status gt_catalog_gpu(const gt_catalog *catalog, const char *name, gt_gpu *gpu, gt_error *error);

/* The GPU that has the most words of its name, and all of them, in a driver's name such as "NVIDIA
 * A100-SXM4-80GB". NULL if there is none. */
const char *gt_catalog_gpu_of_device(const gt_catalog *catalog, const char *device);

/* A preset of traces/machines.yaml, whose keys are a node group's. Fails as gt_catalog_gpu does. */
gt_status gt_catalog_machine(const gt_catalog *catalog, const char *name,
                             const gt_yaml_node **machine, gt_error *error);

/* The share of peak FLOPs that training reaches. */
gt_status gt_catalog_efficiency(const gt_catalog *catalog, int family, int precision, double *share,
                                gt_error *error);

/* The row for this model, GPU and precision whose sequence and batch are nearest to `wanted`'s.
 * Without one, found->samples_per_s is 0. */
gt_status gt_catalog_measurement(const gt_measurement *wanted, gt_measurement *found,
                                 gt_error *error);

gt_label gt_generation_name(const gt_gpu *gpu);

#endif
