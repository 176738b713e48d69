/* Reads and writes quantities with units. */
#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* value = number * multiplier / divisor. Dividing keeps "30ms" equal to the literal 0.03. */
typedef struct unit {
    const char *name;
    gt_option_type type;
    double multiplier, divisor;
} unit;

static const unit UNITS[] = {
    {"B", GT_OPTION_BYTES, 1, 1},          {"kB", GT_OPTION_BYTES, 1e3, 1},
    {"KB", GT_OPTION_BYTES, 1e3, 1},       {"MB", GT_OPTION_BYTES, 1e6, 1},
    {"GB", GT_OPTION_BYTES, 1e9, 1},       {"TB", GT_OPTION_BYTES, 1e12, 1},
    {"KiB", GT_OPTION_BYTES, 0x1p10, 1},   {"MiB", GT_OPTION_BYTES, 0x1p20, 1},
    {"GiB", GT_OPTION_BYTES, 0x1p30, 1},   {"TiB", GT_OPTION_BYTES, 0x1p40, 1},
    {"bps", GT_OPTION_RATE, 1, 8},         {"kbps", GT_OPTION_RATE, 1e3, 8},
    {"Kbps", GT_OPTION_RATE, 1e3, 8},      {"Mbps", GT_OPTION_RATE, 1e6, 8},
    {"Gbps", GT_OPTION_RATE, 1e9, 8},      {"Tbps", GT_OPTION_RATE, 1e12, 8},
    {"bit/s", GT_OPTION_RATE, 1, 8},       {"kbit/s", GT_OPTION_RATE, 1e3, 8},
    {"Kbit/s", GT_OPTION_RATE, 1e3, 8},    {"Mbit/s", GT_OPTION_RATE, 1e6, 8},
    {"Gbit/s", GT_OPTION_RATE, 1e9, 8},    {"Tbit/s", GT_OPTION_RATE, 1e12, 8},
    {"b/s", GT_OPTION_RATE, 1, 8},         {"kb/s", GT_OPTION_RATE, 1e3, 8},
    {"Kb/s", GT_OPTION_RATE, 1e3, 8},      {"Mb/s", GT_OPTION_RATE, 1e6, 8},
    {"Gb/s", GT_OPTION_RATE, 1e9, 8},      {"Tb/s", GT_OPTION_RATE, 1e12, 8},
    {"B/s", GT_OPTION_RATE, 1, 1},         {"kB/s", GT_OPTION_RATE, 1e3, 1},
    {"KB/s", GT_OPTION_RATE, 1e3, 1},      {"MB/s", GT_OPTION_RATE, 1e6, 1},
    {"GB/s", GT_OPTION_RATE, 1e9, 1},      {"TB/s", GT_OPTION_RATE, 1e12, 1},
    {"KiB/s", GT_OPTION_RATE, 0x1p10, 1},  {"MiB/s", GT_OPTION_RATE, 0x1p20, 1},
    {"GiB/s", GT_OPTION_RATE, 0x1p30, 1},  {"TiB/s", GT_OPTION_RATE, 0x1p40, 1},
    {"s", GT_OPTION_TIME, 1, 1},           {"ms", GT_OPTION_TIME, 1, 1e3},
    {"us", GT_OPTION_TIME, 1, 1e6},        {"\xc2\xb5s", GT_OPTION_TIME, 1, 1e6},
    {"\xce\xbcs", GT_OPTION_TIME, 1, 1e6}, {"ns", GT_OPTION_TIME, 1, 1e9},
    {"min", GT_OPTION_TIME, 60, 1},        {"h", GT_OPTION_TIME, 3600, 1},
    {"d", GT_OPTION_TIME, 86400, 1},       {"day", GT_OPTION_TIME, 86400, 1},
    {"days", GT_OPTION_TIME, 86400, 1},    {"%", GT_OPTION_SHARE, 1, 100},
    {"", GT_OPTION_SHARE, 1, 1},           {"", GT_OPTION_NUMBER, 1, 1},
    {"", GT_OPTION_INTEGER, 1, 1},
};
static const size_t UNIT_COUNT = sizeof UNITS / sizeof UNITS[0];

/* Other ways to write a unit, in any letter case. They are read, and never written. */
static const unit SPELLINGS[] = {
    {"sec|secs|second|seconds", GT_OPTION_TIME, 1, 1},
    {"msec|msecs|millis|millisecond|milliseconds", GT_OPTION_TIME, 1, 1e3},
    {"usec|usecs|micros|microsecond|microseconds", GT_OPTION_TIME, 1, 1e6},
    {"nsec|nanos|nanosecond|nanoseconds", GT_OPTION_TIME, 1, 1e9},
    {"min|mins|minute|minutes", GT_OPTION_TIME, 60, 1},
    {"h|hr|hrs|hour|hours", GT_OPTION_TIME, 3600, 1},
    {"d|day|days", GT_OPTION_TIME, 86400, 1},
    {"w|wk|wks|week|weeks", GT_OPTION_TIME, 7 * 86400, 1},
    {"y|yr|yrs|year|years", GT_OPTION_TIME, 365 * 86400, 1},
    {"byte|bytes", GT_OPTION_BYTES, 1, 1},
    {"percent", GT_OPTION_SHARE, 1, 100},
    {"thousand", GT_OPTION_NUMBER, 1e3, 1},
    {"million", GT_OPTION_NUMBER, 1e6, 1},
    {"b|bn|billion", GT_OPTION_NUMBER, 1e9, 1},
    {"t|trillion", GT_OPTION_NUMBER, 1e12, 1},
};

static const char *expectation(gt_option_type type) {
    switch (type) {
    case GT_OPTION_BYTES:
        return "a size such as 100MB or 25MiB";
    case GT_OPTION_RATE:
        return "a rate such as 25Gbps (bits) or 300GB/s (bytes)";
    case GT_OPTION_TIME:
        return "a time such as 10us, 30ms, 2s, 5min or 1h";
    case GT_OPTION_SHARE:
        return "a share such as 1% or 0.01";
    case GT_OPTION_INTEGER:
        return "a whole number";
    default:
        return "a number";
    }
}

/* Skips spaces, and the no-break spaces that come with text pasted from a web page. */
static const char *skip_spaces(const char *text) {
    for (;;) {
        if (*text == ' ')
            text += 1;
        else if (strncmp(text, "\xc2\xa0", 2) == 0)
            text += 2;
        else if (strncmp(text, "\xe2\x80\xaf", 3) == 0)
            text += 3;
        else
            return text;
    }
}

static bool is_one_of(const char *words, const char *word) {
    for (size_t length; *words; words += length + (words[length] == '|')) {
        length = strcspn(words, "|");
        if (strlen(word) == length && strncasecmp(words, word, length) == 0)
            return true;
    }
    return false;
}

/* A decimal prefix, then bits or bytes a second as network tools and vendors write them. The case
 * of a lone b tells bits from bytes, so it counts only where the writer mixed cases. */
static bool find_rate(const char *name, unit *found) {
    static const char PREFIXES[] = "kmgt";
    const char *prefix = name[0] ? strchr(PREFIXES, tolower((unsigned char)name[0])) : NULL;
    const char *rest = name + (prefix != NULL);
    bool shouted = true;
    for (const char *c = name; *c; c++)
        shouted &= !islower((unsigned char)*c);
    bool lone_b = is_one_of("bps|b/s|b/sec", rest) && !shouted;
    bool bits = is_one_of("bit|bits|bit/s|bits/s|bit/sec|bits/sec|bitps|be|ige", rest) ||
                (lone_b && rest[0] == 'b') || strcmp(name, "Gb") == 0;
    bool bytes = is_one_of("byte/s|bytes/s|byte/sec|bytes/sec", rest) || (lone_b && rest[0] == 'B');
    *found = (unit){name, GT_OPTION_RATE, prefix ? pow(1e3, (double)(prefix - PREFIXES + 1)) : 1,
                    bits ? 8 : 1};
    return bits || bytes;
}

static bool find_unit(gt_option_type type, const char *name, unit *found) {
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        *found = UNITS[i];
        /* 100mb is a size typed in lower case, and 100Mb may mean bits. */
        bool any_case =
            type == GT_OPTION_BYTES && !(isupper((unsigned char)name[0]) && strchr(name, 'b'));
        if (found->type == type && (any_case ? strcasecmp : strcmp)(name, found->name) == 0)
            return true;
    }
    for (size_t i = 0; i < sizeof SPELLINGS / sizeof SPELLINGS[0]; i++) {
        *found = SPELLINGS[i];
        if (found->type == (type == GT_OPTION_INTEGER ? GT_OPTION_NUMBER : type) &&
            is_one_of(found->name, name))
            return true;
    }
    if (type == GT_OPTION_NUMBER && strcmp(name, "M") == 0) {
        *found = (unit){name, type, 1e6, 1};
        return true;
    }
    return type == GT_OPTION_RATE && find_rate(name, found);
}

/* Says why `name` is not a unit, with the choices where it could mean two things. */
static gt_status refuse_unit(gt_option_type type, const char *text, double number, const char *name,
                             gt_error *error) {
    bool counts = type == GT_OPTION_INTEGER || type == GT_OPTION_NUMBER;
    if (*name == '\0')
        return GT_FAIL(error, GT_ERR_INPUT, "'%.60s' is missing a unit; expected %s", text,
                       expectation(type));
    if (counts && is_one_of("k|m", name)) {
        bool thousands = is_one_of("k", name);
        return GT_FAIL(error, GT_ERR_INPUT, "'%.60s' is ambiguous; write %.15g or %.15g", text,
                       number * (thousands ? 1e3 : 1e6), number * (thousands ? 0x1p10 : 0x1p20));
    }
    if (type == GT_OPTION_TIME && is_one_of("m|mo|month|months", name))
        return GT_FAIL(error, GT_ERR_INPUT,
                       "'%.60s' is ambiguous; write minutes as %gmin, and months in days, as %gd",
                       text, number, 30 * number);
    if (type == GT_OPTION_RATE && is_one_of("m|g|t|mb|gb|tb|mbps|gbps|tbps", name))
        return GT_FAIL(error, GT_ERR_INPUT,
                       "'%.60s' is ambiguous; write %g%cbps for bits or %g%cB/s for bytes", text,
                       number, toupper(name[0]), number, toupper(name[0]));
    return GT_FAIL(error, GT_ERR_INPUT, "unknown unit '%.30s' in '%.60s'; expected %s", name, text,
                   expectation(type));
}

/* Reads a decimal number, whose digits may be grouped by underscores. NULL if there is none. */
static const char *read_number(const char *text, double *number) {
    char digits[400], *end;
    size_t count = 0;
    const char *at = text;
    for (; *at && count + 1 < sizeof digits; at++) {
        if (*at == '_' && at > text && isdigit((unsigned char)at[-1]) &&
            isdigit((unsigned char)at[1]))
            continue;
        if (!strchr("+-.0123456789eE", *at))
            break;
        digits[count++] = *at;
    }
    digits[count] = '\0';
    *number = strtod(digits, &end);
    return end == digits || !isfinite(*number) ? NULL : at - strlen(end);
}

gt_status gt_quantity_parse(gt_option_type type, const char *text, double *value, gt_error *error) {
    const char *start = skip_spaces(text);
    double number;
    const char *end = read_number(start + (type == GT_OPTION_NUMBER && *start == '$'), &number);
    if (!end)
        return GT_FAIL(error, GT_ERR_INPUT, "expected %s, not '%.60s'", expectation(type), text);
    end = skip_spaces(end);
    if (end[0] == ',' && isdigit((unsigned char)end[1]))
        return GT_FAIL(error, GT_ERR_INPUT,
                       "'%.60s' has a comma; use a decimal point and no thousands separator", text);
    char name[32];
    size_t length = 0;
    while (*skip_spaces(end + length))
        length++;
    snprintf(name, sizeof name, "%.*s", (int)(length < sizeof name ? length : sizeof name), end);
    unit found;
    if (!find_unit(type, name, &found))
        return refuse_unit(type, text, number, name, error);
    *value = number * found.multiplier / found.divisor;
    return GT_OK;
}

/* Spells `value` in one unit with as few digits as read back exactly; false if none do. */
static bool spell(const unit *in, double value, gt_label *label) {
    double number = value * in->divisor / in->multiplier;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(label->text, sizeof label->text, "%.*g%s", digits, number, in->name);
        if (strtod(label->text, NULL) * in->multiplier / in->divisor == value)
            return true;
    }
    return false;
}

gt_label gt_quantity_exact(gt_option_type type, double value) {
    gt_label best = {""};
    size_t best_cost = SIZE_MAX;
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        gt_label label;
        const char *name = UNITS[i].name;
        bool alias = strstr(name, "b/s") || strstr(name, "bit") || (unsigned char)name[0] > 127;
        if (UNITS[i].type != type || alias || !spell(&UNITS[i], value, &label))
            continue;
        size_t digits = strlen(label.text) - strlen(name);
        bool awkward =
            (label.text[0] == '0' && value != 0) || (type == GT_OPTION_SHARE && !name[0]);
        size_t cost = digits + (strchr(label.text, 'e') ? 8 : awkward ? 3 : 0);
        if (cost < best_cost) {
            best = label;
            best_cost = cost;
        }
    }
    return best;
}

static gt_label three_digits(double number, const char *name) {
    gt_label label = {"-"};
    double size = fabs(number);
    if (!isfinite(size))
        return label;
    int decimals = size >= 99.95 || size == 0 ? 0 : size >= 9.995 ? 1 : 2;
    snprintf(label.text, sizeof label.text, size < 1e9 ? "%.*f %s" : "%.*g %s", decimals, number,
             name);
    return label;
}

gt_label gt_show_time(double seconds) {
    double size = fabs(seconds);
    if (size >= 2 * 86400)
        return three_digits(seconds / 86400, "days");
    if (size >= 2 * 3600)
        return three_digits(seconds / 3600, "h");
    if (size >= 180)
        return three_digits(seconds / 60, "min");
    if (size >= 0.9995 || size == 0)
        return three_digits(seconds, "s");
    return size >= 0.9995e-3 ? three_digits(seconds * 1e3, "ms")
                             : three_digits(seconds * 1e6, "us");
}

static gt_label decimal_prefix(double number, const char *const names[5]) {
    int prefix = 0;
    for (; prefix < 4 && fabs(number) >= 999.5; prefix++)
        number /= 1000;
    return three_digits(number, names[prefix]);
}

gt_label gt_show_bytes(double bytes) {
    return decimal_prefix(bytes, (const char *const[]){"B", "kB", "MB", "GB", "TB"});
}

gt_label gt_show_rate(double bytes_per_s) {
    return decimal_prefix(8 * bytes_per_s,
                          (const char *const[]){"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"});
}

gt_label gt_show_count(double count) {
    gt_label label = {"-"};
    if (!isfinite(count))
        return label;
    if (count < 99.5 || count >= 1e18) {
        snprintf(label.text, sizeof label.text, "%.3g", count);
        return label;
    }
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%.0f", count);
    for (int i = 0, out = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            label.text[out++] = ',';
        label.text[out++] = digits[i];
    }
    return label;
}

gt_label gt_show_figure(double value) {
    gt_label label = {"-"};
    if (isfinite(value) && fabs(value) >= 100 && fabs(value) < 1e15)
        return gt_show_count(value);
    if (isfinite(value))
        snprintf(label.text, sizeof label.text, "%.3g", value);
    return label;
}

gt_label gt_show_share(double share) {
    gt_label label = {"-"};
    if (isfinite(share))
        snprintf(label.text, sizeof label.text, "%.1f%%", 100 * fmin(fmax(share, -1e9), 1e9));
    return label;
}

gt_label gt_show_estimate(double value) {
    double place = value > 1000 && isfinite(value) ? pow(10, floor(log10(value)) - 2) : 0;
    return gt_show_figure(place > 0 ? round(value / place) * place : value);
}

double gt_round_to_digits(double value, int digits) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, value);
    return strtod(text, NULL);
}
