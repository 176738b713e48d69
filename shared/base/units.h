/* Reads and writes quantities with units. */
#ifndef GT_BASE_UNITS_H
#define GT_BASE_UNITS_H

#include "gradtwin/option.h"

/* `type` is one of the types that fill a double, or GT_OPTION_INTEGER. */
gt_status gt_quantity_parse(gt_option_type type, const char *text, double *value, gt_error *error);

/* A short piece of text returned by value, for use inside a printf call. */
typedef struct gt_label {
    char text[48];
} gt_label;

/* The shortest spelling that parses back to exactly `value`. */
gt_label gt_quantity_exact(gt_option_type type, double value);

/* Three significant digits, for people: "156 ms", "1.20 GB", "25.0 Gbit/s". These and the rest give
 * "-" for what is not finite. */
gt_label gt_show_time(double seconds);
gt_label gt_show_bytes(double bytes);
gt_label gt_show_rate(double bytes_per_s);

/* A count with thousands separators: "13,128". */
gt_label gt_show_count(double count);

/* The same from 100 up, and three significant digits below. */
gt_label gt_show_figure(double value);
/* The same to three digits, for what is not known better: "1,260,000". */
gt_label gt_show_estimate(double value);

/* "58.3%" */
gt_label gt_show_share(double share);

/* The value as it reads when printed with so many significant digits. */
double gt_round_to_digits(double value, int digits);

#endif
