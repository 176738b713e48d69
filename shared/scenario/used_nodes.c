/* Reads and writes ranges of nodes. */
#include "scenario/used_nodes.h"

#include "base/suggest.h"

#include <stdlib.h>
#include <string.h>

/* Takes 3, 3..7 or 3-7. */
static bool parse_range(const char *text, gt_node_range *range) {
    char *end;
    long first = strtol(text, &end, 10), last = first;
    size_t separator = strspn(end, " .-");
    bool has_number = end > text;
    if (has_number && separator > 0 && (strstr(end, "..") || strchr(end, '-')))
        last = strtol(end + separator, &end, 10);
    if (!has_number || *end || first < 0 || last < first || last >= INT32_MAX)
        return false;
    *range = (gt_node_range){.first = (int)first, .count = (int)(last - first + 1)};
    return true;
}

static gt_status read_range(const gt_yaml_node *item, int nodes, bool *is_used,
                            gt_node_range *range, gt_error *error) {
    if (item->kind != GT_YAML_SCALAR || !parse_range(item->text, range))
        return GT_FAIL_IN(error, item->at,
                          "use: expected a node or a rising range of them, as in [8..15, 3]");
    if (range->first + range->count > nodes)
        return GT_FAIL_IN(error, item->at, "use: the cluster has nodes 0 to %d", nodes - 1);
    for (int node = range->first; node < range->first + range->count; node++) {
        if (is_used[node])
            return GT_FAIL_IN(error, item->at, "use: node %d is there twice", node);
        is_used[node] = true;
    }
    return GT_OK;
}

gt_status gt_read_used_nodes(const gt_yaml_node *map, int nodes, gt_node_range **ranges, int *count,
                             gt_error *error) {
    enum { MOST_RANGES = 16384 };
    const gt_yaml_node *list = gt_yaml_get(map, "use");
    *ranges = NULL;
    *count = 0;
    if (!list || (list->kind == GT_YAML_SCALAR && gt_same_name(list->text, "all")))
        return GT_OK;
    bool is_list = list->kind == GT_YAML_LIST;
    if (is_list && (list->count < 1 || list->count > MOST_RANGES))
        return GT_FAIL_IN(error, list->at, "use: expected from 1 to %d ranges", MOST_RANGES);
    bool *is_used = calloc((size_t)nodes, sizeof(bool));
    gt_node_range *read = *ranges = calloc((size_t)list->count + 1, sizeof *read);
    gt_status status = is_used && read ? GT_OK : GT_FAIL_MEMORY(error);
    for (const gt_yaml_node *item = is_list ? list->first : list; status == GT_OK && item;
         item = is_list ? item->next : NULL) {
        status = read_range(item, nodes, is_used, &read[*count], error);
        if (*count > 0 && read[*count - 1].first + read[*count - 1].count == read[*count].first)
            read[*count - 1].count += read[*count].count;
        else
            ++*count;
    }
    free(is_used);
    if (status == GT_OK && read->count == nodes) {
        free(read);
        *ranges = NULL;
    }
    return status;
}

void gt_append_node_range(json_t *list, gt_node_range range) {
    size_t last = json_array_size(list) - 1;
    const char *text = json_string_value(json_array_get(list, last));
    gt_node_range before;
    if (text && parse_range(text, &before) && before.first + before.count == range.first) {
        range = (gt_node_range){.first = before.first, .count = before.count + range.count};
        json_array_remove(list, last);
    }
    json_array_append_new(list, json_sprintf(range.count > 1 ? "%d..%d" : "%d", range.first,
                                             range.first + range.count - 1));
}
