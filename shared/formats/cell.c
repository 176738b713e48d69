/* Parses numbers and dates without the C library's locale. */
#include "formats/cell.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { CELL_BYTES_MAX = 100 };
static const double VALUE_MAX = 1e100; /* keeps a series' variance finite */

bool gt_cell_is(const char *text, const char *words) {
    size_t length = strlen(text);
    for (const char *end; *words; words = end + (*end == '|')) {
        end = strchrnul(words, '|');
        if ((size_t)(end - words) == length && strncasecmp(words, text, length) == 0)
            return true;
    }
    return false;
}

static bool skip(const char **text, const char *prefix) {
    size_t length = strlen(prefix);
    bool found = strncmp(*text, prefix, length) == 0;
    *text += found ? length : 0;
    return found;
}

static bool skip_space(const char **text) {
    return skip(text, " ") || skip(text, "\u00a0") || skip(text, "\u202f");
}

static size_t copy_digits(const char **text, char **out) {
    size_t count = strspn(*text, DIGITS);
    memcpy(*out, *text, count);
    *text += count;
    *out += count;
    return count;
}

static size_t copy_whole_part(const char **text, char mark, char **out) {
    bool leading_zero = **text == '0';
    size_t count = copy_digits(text, out);
    if (count == 0 || count > 3 || leading_zero)
        return count;
    for (const char *next = *text; skip(&next, mark == '.' ? "," : ".") || skip_space(&next) ||
                                   skip(&next, "'") || skip(&next, "\u2019");) {
        if (strspn(next, DIGITS) != 3)
            break;
        count += copy_digits(&next, out);
        *text = next;
    }
    return count;
}

bool gt_cell_number(const char *text, char mark, double *value) {
    if (strlen(text) > CELL_BYTES_MAX)
        return false;
    /* The digits and a power of ten, which strtod reads alike in every locale. */
    char plain[CELL_BYTES_MAX + 32], *out = plain;
    if (skip(&text, "-") || skip(&text, "\u2212"))
        *out++ = '-';
    else
        skip(&text, "+");
    size_t whole = copy_whole_part(&text, mark, &out), fraction = 0;
    if (*text == mark) {
        text++;
        fraction = copy_digits(&text, &out);
    }
    long power = -(long)fraction;
    if (*text == 'e' || *text == 'E') {
        const char *digits = text + 1 + (text[1] == '-' || text[1] == '+');
        size_t count = strspn(digits, DIGITS);
        if (count == 0 || count > 4)
            return false;
        power += strtol(text + 1, NULL, 10);
        text = digits + count;
    }
    skip_space(&text);
    if (skip(&text, "%"))
        power -= 2;
    out = stpcpy(out, power < 0 ? "e-" : "e");
    for (long place = 10000; place > 0; place /= 10) /* snprintf would take longer than strtod */
        *out++ = DIGITS[labs(power) / place % 10];
    *out = '\0';
    *value = strtod(plain, NULL);
    return whole + fraction > 0 && !*text && fabs(*value) <= VALUE_MAX;
}

size_t gt_cell_number_length(const char *text) {
    const char *next = text, *end = text;
    skip(&next, "\u2212");
    next += strspn(next, "+-.,");
    for (size_t digits; (digits = strspn(next, DIGITS)) > 0;) {
        end = next += digits;
        if (skip(&next, "e") || skip(&next, "E"))
            next += *next == '+' || *next == '-';
        else if (!skip_space(&next) && !skip(&next, "\u2019"))
            next += *next && strchr(".,'", *next);
    }
    return (size_t)(end - text) + (end > text && *end == '.');
}

typedef struct date_parts {
    long number[3];
    size_t digits[3];
    int count, named_month; /* the month from 1, or 0 */
    double clock_s;
} date_parts;

/* From 1, or 0 if the word is not an English month or the start of one. */
static int month_named(const char *word, size_t length) {
    static const char NAMES[][10] = {"january",   "february", "march",    "april",
                                     "may",       "june",     "july",     "august",
                                     "september", "october",  "november", "december"};
    for (int i = 0; length >= 3 && i < 12; i++)
        if (strncasecmp(word, NAMES[i], length) == 0)
            return i + 1;
    return 0;
}

/* Reads at most `limit` digits. */
static long read_integer(const char **text, size_t limit) {
    long value = 0;
    for (; limit > 0 && **text >= '0' && **text <= '9'; limit--)
        value = 10 * value + *(*text)++ - '0';
    return value;
}

/* Reads H:MM[:SS[.fff]] [AM|PM] [+HH[:MM]] as seconds from midnight UTC. */
static double read_clock(const char **text) {
    long hours = read_integer(text, 2);
    double time_s = skip(text, ":") ? 60 * (double)read_integer(text, 2) : 0;
    if (skip(text, ":")) {
        time_s += (double)read_integer(text, 2);
        if (skip(text, ".") || skip(text, ",")) {
            size_t count = strspn(*text, DIGITS);
            for (size_t i = 1; i <= count; i++)
                time_s += (double)read_integer(text, 1) * pow(10, -(double)i);
        }
    }
    skip_space(text);
    bool afternoon = strncasecmp(*text, "pm", 2) == 0;
    if (afternoon || strncasecmp(*text, "am", 2) == 0) {
        hours = hours % 12 + (afternoon ? 12 : 0);
        *text += 2;
    }
    *text += strspn(*text, " " LETTERS);
    int sign = skip(text, "+") ? 1 : -(int)skip(text, "-");
    if (sign) {
        hours -= sign * read_integer(text, 2);
        skip(text, ":");
        time_s -= 60.0 * sign * (double)read_integer(text, 2);
    }
    return 3600 * (double)hours + time_s;
}

static bool split_date(const char *text, date_parts *parts) {
    while (*text) {
        size_t digits = strspn(text, DIGITS), letters = strspn(text, LETTERS);
        if (digits && digits <= 2 && text[digits] == ':') {
            parts->clock_s = read_clock(&text);
        } else if (digits) {
            if (digits > 4 || parts->count == 3)
                return false;
            parts->digits[parts->count] = digits;
            parts->number[parts->count++] = read_integer(&text, digits);
        } else {
            if (!parts->named_month)
                parts->named_month = month_named(text, letters);
            text += letters ? letters : 1;
        }
    }
    return true;
}

/* A number, perhaps with a unit: "2024.5 ms" is not May of that year. */
static bool is_quantity(const char *text) {
    char start[CELL_BYTES_MAX + 1];
    size_t length = gt_cell_number_length(text);
    double number;
    if (strpbrk(text + length, DIGITS))
        return false;
    snprintf(start, sizeof start, "%.*s", (int)length, text);
    return gt_cell_number(start, '.', &number) || gt_cell_number(start, ',', &number);
}

bool gt_cell_date(const char *text, gt_date_order order, double *time_s) {
    date_parts parts = {.number = {1, 1, 1}};
    if (strlen(text) > CELL_BYTES_MAX || !split_date(text, &parts))
        return false;
    /* A month and a year of four digits are a date too. */
    int fields = parts.count + (parts.named_month > 0), last = parts.count - 1;
    if (fields > 3 || fields < 2 ||
        (fields == 2 && parts.digits[0] != 4 && parts.digits[last] != 4))
        return false;
    if (!parts.named_month && is_quantity(text))
        return false;
    bool year_first = parts.digits[0] == 4 || (order == GT_YEAR_FIRST && parts.digits[last] != 4);
    const long *rest = parts.number + year_first;
    long year = parts.number[year_first ? 0 : last], month = rest[0], day = 1;
    if (parts.named_month) {
        month = parts.named_month;
        day = fields == 3 ? rest[0] : 1;
    } else if (fields == 3) {
        bool month_first = year_first || order == GT_MONTH_FIRST;
        month = rest[!month_first];
        day = rest[month_first];
    }
    if (year < 100) /* as POSIX's strptime */
        year += year < 69 ? 2000 : 1900;
    struct tm date = {.tm_year = (int)year - 1900, .tm_mon = (int)month - 1, .tm_mday = (int)day};
    *time_s = (double)timegm(&date) + parts.clock_s;
    return date.tm_mon == month - 1 && date.tm_mday == day;
}
