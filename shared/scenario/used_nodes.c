/* Reads and writes ranges of nodes. */
#include "scenario/used_nodes.h"

#include "base/suggest.h"

#include <stdlib.h>
#include <string.h>

/* Takes 3, 3..7 or 3-7, up to a comma or the end. Gives what follows, or NULL. */
static const char *parse_range(const char *text, gt_node_range *range) {
    char *end;
    long first = strtol(text, &end, 10), last = first;
    bool has_number = end > text;
    end += strspn(end, " ");
    if (*end == '-' || strncmp(end, "..", 2) == 0)
        last = strtol(end + strspn(end, ".-"), &end, 10);
    end += strspn(end, " ");
    if (!has_number || (*end && *end != ',') || first < 0 || last < first || last >= INT32_MAX)
        return NULL;
    *range = (gt_node_range){.first = (int)first, .count = (int)(last - first + 1)};
    return end + (*end == ',');
}

/* Of all the cluster's nodes, and room for the ranges. */
typedef struct reading {
    int nodes, count, room;
    bool *is_used;
    gt_node_range *ranges;
} reading;

static gt_status add_range(reading *r, gt_node_range range, gt_yaml_place at, gt_error *error) {
    if (range.first + range.count > r->nodes)
        return GT_FAIL_IN(error, at, "use: the cluster has nodes 0 to %d", r->nodes - 1);
    for (int node = range.first; node < range.first + range.count; node++) {
        if (r->is_used[node])
            return GT_FAIL_IN(error, at, "use: node %d is there twice", node);
        r->is_used[node] = true;
    }
    gt_node_range *next = &r->ranges[r->count];
    if (r->count > 0 && next[-1].first + next[-1].count == range.first)
        next[-1].count += range.count;
    else if (r->count < r->room)
        r->ranges[r->count++] = range;
    else
        return GT_FAIL_IN(error, at, "use: expected at most %d ranges", r->room);
    return GT_OK;
}

static gt_status read_ranges(reading *r, const gt_yaml_node *item, gt_error *error) {
    const char *rest = item->kind == GT_YAML_SCALAR ? item->text : "";
    do {
        gt_node_range range;
        if (!(rest = parse_range(rest, &range)))
            return GT_FAIL_IN(error, item->at,
                              "use: expected nodes or rising ranges of them, as in [8..15, 3]");
        GT_TRY(add_range(r, range, item->at, error));
    } while (*rest);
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
    reading r = {.nodes = nodes, .room = nodes < MOST_RANGES ? nodes : MOST_RANGES};
    r.is_used = calloc((size_t)nodes, sizeof(bool));
    r.ranges = calloc((size_t)r.room, sizeof *r.ranges);
    gt_status status = r.is_used && r.ranges ? GT_OK : GT_FAIL_MEMORY(error);
    bool has_items = list->kind == GT_YAML_LIST && list->first;
    for (const gt_yaml_node *item = has_items ? list->first : list; status == GT_OK && item;
         item = has_items ? item->next : NULL)
        status = read_ranges(&r, item, error);
    free(r.is_used);
    if (status != GT_OK || r.ranges->count == nodes) {
        free(r.ranges);
        return status;
    }
    *ranges = r.ranges;
    *count = r.count;
    return GT_OK;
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
