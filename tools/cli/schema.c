/* The schema gives editors keys, choices and help. Only `gradtwin check` knows which keys go
 * together. */
#include "schema.h"

#include "record/fields.h"
#include "scenario/load.h"

#include <string.h>

static const char QUANTITY[] = "^\\s*[-+.0-9][-+.0-9eE]*\\s*\\S+\\s*$";

static json_t *words_of(const char *choices) {
    json_t *words = json_array();
    for (size_t length; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        json_array_append_new(words, json_stringn(choices, length));
        json_t *number = json_loadb(choices, length, JSON_DECODE_ANY, NULL);
        if (number)
            json_array_append_new(words, number);
    }
    return words;
}

/* YAML 1.1 editors read 1e9 as text, so numbers may be strings too. */
static json_t *value_schema(const gt_option *option) {
    switch (option->type) {
    case GT_OPTION_BOOL:
        return json_pack("{ss}", "type", "boolean");
    case GT_OPTION_CHOICE:
        return json_pack("{so}", "enum", words_of(option->choices));
    case GT_OPTION_TEXT:
    case GT_OPTION_PATH:
        return json_pack("{s[ss]}", "type", "string", "number");
    case GT_OPTION_INTEGERS:
        return json_pack("{s[sss]}", "type", "array", "integer", "string");
    case GT_OPTION_CHOICES:
        return json_pack("{s[ss] s{so}}", "type", "array", "string", "items", "enum",
                         words_of(option->choices));
    case GT_OPTION_BYTES:
    case GT_OPTION_RATE:
    case GT_OPTION_TIME:
        return json_pack("{ss ss}", "type", "string", "pattern", QUANTITY);
    default:
        return json_pack("{s[ss] sf sf}", "type",
                         option->type == GT_OPTION_INTEGER ? "integer" : "number", "string",
                         "minimum", option->min, "maximum", option->max);
    }
}

/* Where several kinds have a key of one name, any of their forms will do. */
static void add_options(json_t *object, const gt_option *table) {
    json_t *properties = gt_field_at(object, "properties");
    for (const gt_option *option = table; option && option->name; option++) {
        json_t *schema = value_schema(option), *known = json_object_get(properties, option->name);
        json_object_set_new(schema, "description", json_string(option->help));
        json_object_set_new(schema, "default", json_string(option->fallback));
        if (known && !json_equal(known, schema))
            schema = json_pack("{s[Oo]}", "anyOf", known, schema);
        json_object_set_new(properties, option->name, schema);
    }
}

static json_t *new_object(void) {
    return json_pack("{ss sb s{s{}}}", "type", "object", "additionalProperties", false,
                     "properties", "<<");
}

/* Finds or makes the object at a path such as "cluster.nodes[]". */
static json_t *object_at(json_t *object, const char *path) {
    if (!*path)
        return object;
    size_t length = strcspn(path, ".[");
    bool is_list = path[length] == '[';
    json_t *properties = gt_field_at(object, "properties"),
           *child = json_object_getn(properties, path, length);
    if (!child) {
        child =
            is_list ? json_pack("{ss so}", "type", "array", "items", new_object()) : new_object();
        json_object_setn_new(properties, path, length, child);
    }
    path += length + strspn(path + length, "[].");
    return object_at(is_list ? gt_field_at(child, "items") : child, path);
}

/* A list of numbers that is too long for an option table's row. */
static void add_list(json_t *root, const char *path, const char *key, const char *help) {
    json_object_set_new(gt_field_at(object_at(root, path), "properties"), key,
                        json_pack("{ss ss}", "type", "array", "description", help));
}

/* A library may bring any kind and any keys, so both are only suggested where one is named. */
static void offer_kinds(json_t *object, json_t *kinds) {
    json_object_set_new(gt_field_at(object, "properties.kind"), "examples", kinds);
    json_t *names = json_array(), *schema;
    const char *name;
    json_object_foreach(gt_field_at(object, "properties"), name, schema) {
        json_array_append_new(names, json_string(name));
    }
    json_object_del(object, "additionalProperties");
    json_object_update_new(object, json_pack("{s{s[s]} s{s{so} s{s{sO}}}}", "if", "required",
                                             "library", "else", "propertyNames", "enum", names,
                                             "properties", "kind", "enum", kinds));
}

json_t *cli_scenario_schema(void) {
    json_t *root = json_pack("{ss ss s[ss]}", "$schema", "http://json-schema.org/draft-07/schema#",
                             "title", "gradtwin scenario", "required", "cluster", "workload");
    json_object_update_new(root, new_object());
    gt_scenario_part part;
    for (size_t i = 0; gt_scenario_part_at(i, &part); i++)
        add_options(object_at(root, part.path), part.options);
    json_object_set_new(gt_field_at(object_at(root, "sweep"), "properties"), "vary",
                        json_pack("{ss ss}", "type", "object", "description",
                                  "Lists or ranges of values, by key."));
    add_list(root, "parallel", "layers", "The layers of each stage, or of each chunk.");
    add_list(
        root, "parallel", "recompute_layers",
        "With `recompute: full`: the layers that each stage recomputes, in each of its chunks.");
    add_list(root, "parallel", "batches",
             "Each replica's micro-batch. 8x3 stands for eight replicas with a batch of 3.");
    json_object_set_new(gt_field_at(object_at(root, "cluster"), "properties"), "use",
                        json_pack("{s[sss] ss}", "type", "array", "string", "integer",
                                  "description",
                                  "The nodes that the job takes, in the order of its ranks."));
    add_list(root, "workload", "length_factors",
             "The relative compute of each micro-batch in turn, in place of `length_jitter`.");
    json_t *kinds[2] = {json_array(), json_array()};
    for (size_t i = 0; gt_compressor_at(i); i++) {
        add_options(object_at(root, "compressor"), gt_compressor_at(i)->options);
        json_array_append_new(kinds[0], json_string(gt_compressor_at(i)->name));
    }
    for (size_t i = 0; gt_policy_at(i); i++) {
        add_options(object_at(root, "policies[]"), gt_policy_at(i)->options);
        json_array_append_new(kinds[1], json_string(gt_policy_at(i)->name));
    }
    offer_kinds(object_at(root, "compressor"), kinds[0]);
    offer_kinds(object_at(root, "policies[]"), kinds[1]);
    return root;
}
