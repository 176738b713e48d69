/* An array that grows. */
#ifndef GT_IMPORT_LIST_H
#define GT_IMPORT_LIST_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Start from zero, and free `items`. */
#define GT_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* The items with room for one more, or as they were if memory runs out. */
static inline void *gt_list_grow(void *items, size_t count, size_t *capacity, size_t size) {
    void *grown = count < *capacity ? NULL : realloc(items, (2 * count + 16) * size);
    if (!grown)
        return items;
    *capacity = 2 * count + 16;
    return grown;
}

/* False when memory runs out. */
#define GT_APPEND(list, item)                                                                      \
    ((list).items =                                                                                \
         gt_list_grow((list).items, (list).count, &(list).capacity, sizeof *(list).items),         \
     (list).items && (list).count < (list).capacity &&                                             \
         ((list).items[(list).count++] = (item), true))

static inline int gt_compare(double a, double b) {
    return (a > b) - (a < b);
}

/* What is made of a job's events is often in order already. */
static inline void gt_sort(void *items, size_t count, size_t size,
                           int (*compare)(const void *, const void *)) {
    size_t ordered = 1;
    while (ordered < count &&
           compare((char *)items + (ordered - 1) * size, (char *)items + ordered * size) <= 0)
        ordered++;
    if (ordered < count)
        qsort(items, count, size, compare);
}

#define GT_SORT(list, compare) gt_sort((list).items, (list).count, sizeof *(list).items, compare)

// NOLINTBEGIN(bugprone-macro-parentheses): the item is a name that is declared
#define GT_EACH(item, list)                                                                        \
    for (__typeof__(&*(list).items) item = (list).items;                                           \
         item && item < (list).items + (list).count; item++)
// NOLINTEND(bugprone-macro-parentheses)

#endif
