/* Writes a YAML tree as text or as JSON. */
#include "formats/yaml_tree.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void write_scalar(FILE *stream, const char *text) {
    bool plain =
        isalnum((unsigned char)text[0]) || text[0] == '/' || (text[0] == '.' && strchr(text, '/'));
    for (const char *c = text; *c; c++)
        plain = plain && (isalnum((unsigned char)*c) || strchr("._-+/%", *c));
    if (plain) {
        fputs(text, stream);
        return;
    }
    json_t *quoted = json_string_nocheck(text); /* a JSON string is a YAML string */
    json_dumpf(quoted, stream, JSON_ENCODE_ANY);
    json_decref(quoted);
}

static bool is_list_of_scalars(const gt_yaml_node *node) {
    const gt_yaml_node *item = node->first;
    while (item && item->kind == GT_YAML_SCALAR)
        item = item->next;
    return node->kind == GT_YAML_LIST && !item;
}

static void write_row(FILE *stream, const gt_yaml_node *list) {
    fputc('[', stream);
    for (const gt_yaml_node *item = list->first; item; item = item->next) {
        write_scalar(stream, item->text);
        fputs(item->next ? ", " : "", stream);
    }
    fputc(']', stream);
}

/* The cursor is already at column `indent` when `continues` is set. */
static void write_block(FILE *stream, const gt_yaml_node *parent, int indent, bool continues) {
    for (const gt_yaml_node *node = parent->first; node; node = node->next, continues = false) {
        fprintf(stream, "%*s", continues ? 0 : indent, "");
        if (parent->kind == GT_YAML_MAP)
            write_scalar(stream, node->key);
        fputc(parent->kind == GT_YAML_MAP ? ':' : '-', stream);
        if (node->first && !is_list_of_scalars(node)) {
            fputc(parent->kind == GT_YAML_MAP ? '\n' : ' ', stream);
            write_block(stream, node, indent + 2, parent->kind == GT_YAML_LIST);
            continue;
        }
        fputc(' ', stream);
        if (node->kind == GT_YAML_SCALAR)
            write_scalar(stream, node->text);
        else if (node->kind == GT_YAML_MAP)
            fputs("{}", stream);
        else
            write_row(stream, node);
        fputc('\n', stream);
    }
}

char *gt_yaml_to_text(const gt_yaml_node *node) {
    char *text = NULL;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return NULL;
    write_block(stream, node, 0, false);
    fclose(stream);
    return text;
}

json_t *gt_yaml_to_json(const gt_yaml_node *node) {
    if (node->kind == GT_YAML_SCALAR) {
        json_t *bare = node->bare ? json_loads(node->text, JSON_DECODE_ANY, NULL) : NULL;
        return bare ? bare : json_string(node->text);
    }
    json_t *parent = node->kind == GT_YAML_MAP ? json_object() : json_array();
    for (const gt_yaml_node *child = node->first; child; child = child->next) {
        if (node->kind == GT_YAML_MAP)
            json_object_set_new(parent, child->key, gt_yaml_to_json(child));
        else
            json_array_append_new(parent, gt_yaml_to_json(child));
    }
    return parent;
}
