/* What the Trainer and DeepSpeed share: a model of transformers, with PEFT's adapters. */
#ifndef GT_FRAMEWORKS_HUGGING_FACE_LAUNCH_H
#define GT_FRAMEWORKS_HUGGING_FACE_LAUNCH_H

#include "frameworks/framework.h"

/* As gt_framework_rules has them. */
gt_missing_setting gt_hugging_face_lacks_job(const gt_scenario *scenario);
gt_missing_setting gt_hugging_face_lacks_layers(const gt_scenario *scenario,
                                                const gt_job_shape *shape);

/* Adds a file of JSON, and releases the document. */
gt_status gt_launch_add_json(gt_launch *launch, const char *name, json_t *document,
                             gt_error *error);

/* Adds config.json, model.py and, under LoRA, peft.json. */
gt_status gt_launch_add_model(gt_launch *launch, gt_error *error);

/* Adds trainer.json, those files and train.py. */
gt_status gt_launch_add_trainer(gt_launch *launch, gt_error *error);

#endif
