/* Keeps a job's settings by key, and notes which have been asked for. */
#include "import/job_settings.h"

#include "formats/cell.h"
#include "record/fields.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

enum { KEY_BYTES = 96, MOST_SETTINGS = 100000 };
gt_job_settings gt_job_settings_new(void) {
    return (gt_job_settings){json_object(), json_object()};
}

void gt_job_settings_free(gt_job_settings *settings) {
    json_decref(settings->values);
    json_decref(settings->variables);
    free(settings->seconds.items);
    free(settings->clock_s.items);
    free(settings->tokens_per_s.items);
    free(settings->samples_per_s.items);
}

bool gt_is_of_a_framework(const char *text) {
    static const char *const PHRASES[] = {
        "torchrun ",     "accelerate launch",  "deepspeed ",           "[titan]",
        "[Primus",       "--num-layers",       "using world size",     "time per iteration",
        "SamplesPerSec", "train_batch_size",   "micro_batch_size",     "zero_optimization",
        "log_history",   "from torchtitan",    "[parallelism]",        "distributed_type",
        "lora_alpha",    "model_name_or_path", "gradtwin simulated it"};
    for (size_t i = 0; i < sizeof PHRASES / sizeof PHRASES[0]; i++)
        if (strstr(text, PHRASES[i]))
            return true;
    return false;
}

void gt_set_setting(gt_job_settings *settings, const char *key, size_t key_length, const char *text,
                    const char *path, int line, bool is_own) {
    char name[KEY_BYTES];
    if (key_length == 0 || key_length >= sizeof name ||
        json_object_size(settings->values) > MOST_SETTINGS)
        return;
    for (size_t i = 0; i < key_length; i++)
        name[i] = (char)(key[i] == '-'                                     ? '_'
                         : isalnum((unsigned char)key[i]) || key[i] == '.' ? tolower(key[i])
                                                                           : '_');
    name[key_length] = '\0';
    const char *last = strrchr(name, '.');
    json_t *value =
        json_pack("{so so si so*}", "text", gt_json_text(text), "file", gt_json_text(path), "line",
                  line, "unread", is_own ? json_string(name) : NULL);
    json_object_del(json_object_get(settings->values, name), "unread");
    json_object_set(settings->values, name, value);
    if (last)
        json_object_set(settings->values, last + 1, value);
    json_decref(value);
}

/* With a `word`, a value that lacks it stays unread, so that an unknown one is listed as ignored.
 */
static json_t *find(gt_job_settings *settings, const char *keys, const char *word) {
    json_t *found = NULL;
    for (size_t length; *keys; keys += length + (keys[length] == '|')) {
        json_t *value = json_object_getn(settings->values, keys, length = strcspn(keys, "|"));
        const char *text = gt_field_text(value, "text");
        bool is_unset = gt_cell_is(text, "none|null|auto");
        if (is_unset || !word || strcasestr(text, word))
            json_object_del(value, "unread");
        if (!found && value && !is_unset)
            found = value;
    }
    return found;
}

const char *gt_setting(gt_job_settings *settings, const char *keys) {
    return json_string_value(json_object_get(find(settings, keys, NULL), "text"));
}

double gt_setting_number(gt_job_settings *settings, const char *keys, double otherwise) {
    const json_t *value = find(settings, keys, NULL);
    const char *text = gt_field_text(value, "text");
    char *end;
    double number = strtod(text, &end);
    if (value && end > text && (!*end || *end == ' ') && fabs(number) < 1e15)
        return number;
    if (value && !settings->fault.message[0])
        (void)GT_FAIL_AT(
            &settings->fault, gt_field_text(value, "file"), (int)gt_field(value, "line"), 1,
            "%.*s: '%.60s' is not a number%s", (int)strcspn(keys, "|"), keys, text,
            strchr(text, '$')
                ? ", and the script is not run; put the value there, or give the job's log"
                : "");
    return otherwise;
}

bool gt_setting_is_off(gt_job_settings *settings, const char *keys) {
    const char *text = gt_setting(settings, keys);
    return text && gt_cell_is(text, "false|0|no|0.0");
}

bool gt_setting_is_on(gt_job_settings *settings, const char *keys) {
    return gt_setting(settings, keys) && !gt_setting_is_off(settings, keys);
}

bool gt_setting_has(gt_job_settings *settings, const char *keys, const char *word) {
    return strcasestr(gt_field_text(find(settings, keys, word), "text"), word);
}
