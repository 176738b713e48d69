/* Architectures from YAML: by their sizes, or built in by name. */
#ifndef GT_MODEL_FAMILIES_H
#define GT_MODEL_FAMILIES_H

#include "formats/yaml_tree.h"
#include "model/architecture.h"

/* Reads a mapping of gt_architecture_options. Its key `family` names the family that gives the keys
 * left out: `llama` by default, or `gpt2` for an MLP without a gate. */
gt_status gt_architecture_read(gt_yaml_node *map, gt_architecture *architecture, gt_error *error);

/* The row of `family`, for references and schemas. */
extern const gt_option gt_family_options[];

/* An unknown name is an error, without a position, that suggests the nearest. */
gt_status gt_architecture_builtin(const char *name, gt_architecture *architecture, gt_error *error);
bool gt_architecture_is_builtin(const char *name);
/* Parses traces/architectures.yaml into `yaml`, and gives its mapping of names to sizes. */
gt_status gt_architectures_load(gt_yaml *yaml, gt_yaml_node **builtins, gt_error *error);

/* Parses traces/families.yaml into `yaml`, and gives its list of families. */
gt_status gt_families_load(gt_yaml *yaml, gt_yaml_node **families, gt_error *error);
/* The row for a Hugging Face model type, or NULL. */
gt_yaml_node *gt_family_find(const gt_yaml_node *families, const char *type);
/* Clears `architecture`, and gives it the family's traits. */
gt_status gt_family_start(const gt_yaml_node *family, gt_architecture *architecture,
                          gt_error *error);

#endif
