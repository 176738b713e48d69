/* `workload.length_factors`: micro-batches of unequal work, as a real job met them. */
#include "scenario/sections.h"

#include <stdlib.h>

gt_status gt_load_length_factors(gt_conditions *conditions, const gt_yaml_node *workload,
                                 gt_error *error) {
    static const gt_option FACTOR = {"length_factors", GT_OPTION_NUMBER, .min = 1e-3, .max = 1e3};
    const gt_yaml_node *list = gt_yaml_get(workload, FACTOR.name);
    if (!list)
        return GT_OK;
    if (conditions->length_jitter > 0)
        return GT_FAIL_IN(error, list->key_at, "give either 'length_factors' or 'length_jitter'");
    if (list->kind != GT_YAML_LIST || list->count == 0)
        return GT_FAIL_IN(error, list->at, "length_factors: expected a list, such as [0.8, 1.2]");
    if (!(conditions->length_factors = calloc((size_t)list->count, sizeof(double))))
        return GT_FAIL_MEMORY(error);
    double sum = 0;
    for (const gt_yaml_node *item = list->first; item; item = item->next) {
        double *factor = &conditions->length_factors[conditions->length_factor_count++];
        if (item->kind != GT_YAML_SCALAR ||
            gt_option_parse(&FACTOR, item->text, factor, NULL) != GT_OK)
            return GT_FAIL_IN(error, item->at, "length_factors: expected a number from %g to %g",
                              FACTOR.min, FACTOR.max);
        sum += *factor;
    }
    for (int i = 0; i < list->count; i++) /* the workload's time is their mean */
        conditions->length_factors[i] *= list->count / sum;
    return GT_OK;
}
