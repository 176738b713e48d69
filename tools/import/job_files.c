/* Gathers settings from JSON, YAML, TOML, Python's constants, a shell's words and Megatron's list
 * of arguments. */
#include "import/job_settings.h"

#include "formats/cell.h"
#include "formats/yaml_tree.h"
#include "record/fields.h"

#include <ctype.h>
#include <stdio.h>

enum { KEY_BYTES = 96, VALUE_BYTES = 8192, MOST_BYTES = 1 << 30 };
static const char NAME[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static void read_tree(gt_job_settings *settings, const gt_yaml_node *map, const char *path) {
    for (const gt_yaml_node *node = map->first; node; node = node->next) {
        char key[2 * KEY_BYTES], text[VALUE_BYTES] = "";
        size_t length = 0;
        if (node->kind == GT_YAML_MAP || (node->first && node->first->kind == GT_YAML_MAP))
            read_tree(settings, node, path);
        for (const gt_yaml_node *item = node->kind == GT_YAML_LIST ? node->first : NULL;
             item && length < sizeof text / 2; item = item->next)
            length += (size_t)snprintf(text + length, sizeof text - length, "%.100s ",
                                       item->text ? item->text : "");
        snprintf(key, sizeof key, "%.90s%s%.90s", map->key ? map->key : "", map->key ? "." : "",
                 node->key ? node->key : "");
        if (node->key && node->kind != GT_YAML_MAP)
            gt_set_setting(settings, key, strlen(key),
                           node->kind == GT_YAML_SCALAR && node->text ? node->text : text, path,
                           node->at.line, true);
    }
}

/* Puts in the values of $NAME, ${NAME} and ${NAME:-default}, and leaves out quotes. */
static void expand(const gt_job_settings *settings, const char *text, size_t length,
                   char value[VALUE_BYTES]) {
    size_t used = 0;
    for (const char *end = text + length; text < end && used + 1 < VALUE_BYTES;) {
        const char *name = text + 1 + (text[1] == '{');
        size_t name_length = *text == '$' ? strspn(name, NAME) : 0;
        const char *close =
            text[1] == '{' ? memchr(text, '}', (size_t)(end - text)) : name + name_length - 1;
        const char *known =
            name_length && close
                ? json_string_value(json_object_getn(settings->variables, name, name_length))
                : NULL;
        if (known || (name_length && close && strncmp(name + name_length, ":-", 2) == 0 &&
                      close > name + name_length)) {
            const char *from = known ? known : name + name_length + 2;
            used += (size_t)snprintf(value + used, VALUE_BYTES - used, "%.*s",
                                     (int)(known ? strlen(known) : (size_t)(close - from)), from);
            used = used < VALUE_BYTES ? used : VALUE_BYTES - 1;
            text = close + 1;
        } else if (!strchr("'\"\\", *text++)) {
            value[used++] = text[-1];
        }
    }
    while (used > 0 && value[used - 1] == ' ')
        used--;
    value[used] = '\0';
}

/* A flag's value is the words up to the next flag. */
static void read_flags(gt_job_settings *settings, const char *text, const char *path, int line) {
    const char *comment = strstr(text, " #");
    for (const char *flag = text; (flag = strstr(flag, "--")) && (!comment || flag < comment);) {
        bool starts_word =
            (flag == text || strchr(" \t\"'(", flag[-1])) && isalpha((unsigned char)flag[2]);
        flag += 2;
        if (!starts_word)
            continue;
        size_t key_length = strcspn(flag, " \t=\"'\\");
        const char *from = flag + key_length + strspn(flag + key_length, "=");
        const char *end = strstr(from, " --");
        end = comment && comment >= from && (!end || comment < end) ? comment
              : end                                                 ? end
                                                                    : from + strlen(from);
        char value[VALUE_BYTES];
        expand(settings, from, (size_t)(end - from), value);
        gt_set_setting(settings, flag, key_length, value + strspn(value, " \t"), path, line, true);
    }
}

/* "  num_layers ........ 32" */
static bool read_listed_argument(gt_job_settings *settings, const char *text, const char *path,
                                 int line) {
    const char *dots = strstr(text, " ."), *key = dots;
    size_t count = dots ? strspn(dots + 1, ".") : 0;
    if (!dots || dots[1 + count] != ' ')
        return false;
    while (key > text && strchr(NAME, key[-1]))
        key--;
    if (key == dots || (key > text && key[-1] != ' '))
        return false;
    gt_set_setting(settings, key, (size_t)(dots - key), dots + 2 + count, path, line, false);
    return true;
}

/* A shell's NAME=value, or Python's or TOML's name = value. */
static void read_assignment(gt_job_settings *settings, const char *text, const char *section,
                            const char *path, int line) {
    text += strncmp(text, "export ", 7) == 0 ? 7 : 0;
    size_t length = strspn(text, NAME);
    const char *equals = strstr(text, " = ");
    char value[VALUE_BYTES], key[2 * KEY_BYTES];
    if (length > 0 && text[length] == '=') {
        const char *from = text + length + 1;
        expand(settings, from, strcspn(from, " \t;"), value);
        json_object_setn_new(settings->variables, text, length, gt_json_text(value));
    } else if (length > 0 && equals && (equals == text + length || text[length] == ':') &&
               (section[0] || isupper((unsigned char)*text))) {
        expand(settings, equals + 3, strcspn(equals + 3, "#"), value);
        snprintf(key, sizeof key, "%s%s%.*s", section, section[0] ? "." : "",
                 (int)(length < 90 ? length : 90), text);
        if (value[0])
            gt_set_setting(settings, key, strlen(key), value, path, line, section[0]);
    }
}

/* Drops colours, and blanks at the end. */
static void clean_line(char *text) {
    char *kept = text, *first = text;
    for (; *text; text++) {
        if (text[0] == '\033' && text[1] == '[' && text[2 + strspn(text + 2, "0123456789;")])
            text += 2 + strspn(text + 2, "0123456789;");
        else
            *kept++ = *text;
    }
    while (kept > first && isspace((unsigned char)kept[-1]))
        kept--;
    *kept = '\0';
}

static bool read_lines(gt_job_settings *settings, char *text, const char *path) {
    char section[KEY_BYTES] = "", close, more;
    bool is_python = strstr(text, "\nimport ");
    for (int line = 1, next = 1; text; line = next) {
        next += text[strcspn(text, "\r\n")] == '\n'; /* progress bars part theirs with \r */
        char *own = strsep(&text, "\r\n");
        clean_line(own);
        own += strspn(own, " \t+");
        if (*own == '#' ||
            (*own == '[' && sscanf(own, "[%90[a-z_]%c %c", section, &close, &more) == 2 &&
             close == ']'))
            continue;
        settings->listed_rows += is_python && strncmp(own, "[\"", 2) == 0;
        if (*own == '[')
            section[0] = '\0';
        if (read_listed_argument(settings, own, path, line))
            continue;
        read_assignment(settings, own, section, path, line);
        if (!is_python)
            read_flags(settings, own, path, line);
        if (!gt_read_log_line(settings, own, path, line))
            return false;
    }
    return true;
}

/* Whether a file is JSON or YAML. One without an extension, as a pipe is, shows by its first key.
 */
static bool is_tree(const char *path, const char *text) {
    const char *dot = strrchr(path, '.');
    if (dot && !strchr(dot, '/'))
        return gt_cell_is(dot, ".json|.yaml|.yml");
    while (*(text += strspn(text, " \t\r\n")) == '#')
        text += strcspn(text, "\r\n");
    if (*text == '{')
        return text[1 + strspn(text + 1, " \t\r\n")] == '"';
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz_");
    return length > 0 && text[length] == ':' && isspace((unsigned char)text[length + 1]);
}

gt_status gt_job_settings_read(gt_job_settings *settings, gt_stream *stream, gt_error *error) {
    char *text;
    GT_TRY(gt_stream_rest(stream, MOST_BYTES, &text, error));
    gt_yaml yaml = {0};
    gt_status status = GT_OK;
    if (is_tree(stream->path, text)) {
        status = gt_yaml_parse(&yaml, stream->path, text, &yaml.root, error);
        if (status == GT_OK && yaml.root)
            read_tree(settings, yaml.root, stream->path);
    } else if (!read_lines(settings, text, stream->path)) {
        status = GT_FAIL_MEMORY(error);
    }
    gt_yaml_free(&yaml);
    free(text);
    return status;
}
