/* Bayesian model averaging. A hypothesis says how far the user's software is from the stack, how
 * well the simulator follows it, and how many of the slowest and fastest runs are odd. Each is a
 * linear model with normal errors, so its posterior and its evidence have closed forms. */
#include "calibrate/stack_posterior.h"

#include "formats/reader.h"

#include <math.h>
#include <stdlib.h>

/* Deviations of the logs. They are those between the built-in stacks, widened. */
static const struct {
    const char *names;
    double deviation;
    bool common, of_host; /* it goes with the others; it does not depend on the software */
} PRIORS[] = {
    {"product_rate", 0.04, true},
    {"attention_rate|memory_rate", 0.2, true},
    {"newer_product_rate|blackwell_rate", 0.04, false},
    {"expert_rate|fp8_gain|newer_attention_rate|blackwell_attention_rate", 0.2, false},
    {"collective_rate|launch_time|rank_spread|expert_fp8_gain|dequantize_rate", 0.35, false},
    /* From 0.37 to 3 times the usual in nccl-tests. */
    {"socket_rate", 0.8, false, true}};
static const double OVERHEAD_DEVIATION = 0.8;
/* Software that is slower at one thing tends to be slower at all, by this deviation. */
static const double COMMON_DEVIATION = 0.08;

/* The software is the stack's own, another release of it, or something else. Each chance is that of
 * a dense model, and then of one with experts, whose code differs more between users. */
enum { SAME, OTHER_RELEASE, UNLIKE, SOFTWARES };
static const struct {
    double chance[2], own_scale, common_scale;
} SOFTWARE[SOFTWARES] = {{{0.5, 0.1}, 0.15, 0.15}, {{0.45, 0.6}, 0.7, 1}, {{0.05, 0.3}, 1.5, 3}};

/* Deviations of a run's log time about the right constants. */
enum { NOISES = 2 };
static const struct { double chance, deviation; } NOISE[NOISES] = {{0.6, 0.025}, {0.4, 0.07}};

/* Much can slow a job, such as a bad node or an allocator that runs short, and little can speed it.
 * Half of the odd runs are further off than `median`, in log time. */
typedef struct oddity {
    double chance, median;
} oddity;
static const oddity SLOW = {0.2, 0.3}, FAST = {0.02, 0.05};

typedef double vector[GT_MAX_STACK_CONSTANTS];
typedef vector matrix[GT_MAX_STACK_CONSTANTS];

/* Gauss-Jordan, in place, which needs no pivoting for a covariance. Gives the log determinant. */
static double invert(matrix a, int n) {
    double log_determinant = 0;
    for (int k = 0; k < n; k++) {
        double pivot = a[k][k];
        log_determinant += log(pivot);
        a[k][k] = 1;
        for (int j = 0; j < n; j++)
            a[k][j] /= pivot;
        for (int i = 0; i < n; i++) {
            double factor = i == k ? 0 : a[i][k];
            a[i][k] -= factor;
            for (int j = 0; j < n; j++)
                a[i][j] -= factor * a[k][j];
        }
    }
    return log_determinant;
}

typedef struct prior {
    matrix precision;
    vector variance;
    double log_determinant; /* of the covariance */
} prior;

static void set_prior(prior *p, int software, int n) {
    vector common = {0};
    *p = (prior){0};
    for (int k = 0; k < n; k++) {
        double own_scale = SOFTWARE[software].own_scale, deviation = OVERHEAD_DEVIATION * own_scale;
        for (size_t i = 0; i < sizeof PRIORS / sizeof PRIORS[0]; i++) {
            if (gt_word_in(PRIORS[i].names, gt_stack_constants[k].name)) {
                deviation = PRIORS[i].deviation * (PRIORS[i].of_host ? 1 : own_scale);
                common[k] = PRIORS[i].common * COMMON_DEVIATION * SOFTWARE[software].common_scale;
            }
        }
        p->precision[k][k] = deviation * deviation;
    }
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++)
            p->precision[i][j] += common[i] * common[j];
        p->variance[i] = p->precision[i][i];
    }
    p->log_determinant = invert(p->precision, n);
}

/* The runs from `first` up to `end` are believed, and these are the sums over them. */
typedef struct believed {
    const gt_evidence *runs;
    int count, first, end;
    matrix slope_products;
    vector pull;
    double squares;
} believed;

static void add_up(believed *b, int n) {
    for (const gt_evidence *run = b->runs + b->first; run < b->runs + b->end; run++) {
        b->squares += run->excess * run->excess;
        for (int i = 0; i < n; i++) {
            b->pull[i] += run->excess * run->slopes[i];
            for (int j = 0; j < n; j++)
                b->slope_products[i][j] += run->slopes[i] * run->slopes[j];
        }
    }
}

static double odd_log_density(const oddity *kind, double distance) {
    return distance < 0 ? -INFINITY
                        : log(kind->chance / kind->median) - 2 * log1p(distance / kind->median);
}

/* Fills the posterior of one hypothesis, and gives the log of its evidence. */
static double weigh(const believed *b, const prior *p, double noise, int n, gt_posterior *found) {
    double precision = 1 / (noise * noise);
    matrix covariance;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            covariance[i][j] = p->precision[i][j] + precision * b->slope_products[i][j];
    double log_determinant = invert(covariance, n) + p->log_determinant;
    for (int i = 0; i < n; i++) {
        found->logs[i] = precision * gt_stack_dot(covariance[i], b->pull);
        found->learnt[i] = 1 - covariance[i][i] / p->variance[i];
    }
    double misfit = precision * (b->squares - gt_stack_dot(found->logs, b->pull));
    double each = log((1 - SLOW.chance - FAST.chance) / (noise * sqrt(2 * M_PI)));
    double evidence = (b->end - b->first) * each - (misfit + log_determinant) / 2;
    for (int i = 0; i < b->count; i++) {
        double slower = b->runs[i].excess - gt_stack_dot(b->runs[i].slopes, found->logs);
        evidence += i < b->first  ? odd_log_density(&FAST, -slower)
                    : i >= b->end ? odd_log_density(&SLOW, slower)
                                  : 0;
    }
    return evidence;
}

/* Adds a term to the log of a total weight, and gives the term's share of the new total. */
static double add_weight(double *log_total, double log_weight) {
    double larger = fmax(*log_total, log_weight);
    *log_total = larger + log(exp(*log_total - larger) + exp(log_weight - larger));
    return exp(log_weight - *log_total);
}

/* Weighted means so far. What is learnt is judged as for another release. */
typedef struct average {
    gt_posterior mean;
    double log_total, log_total_of_learnt;
} average;

static void add_hypotheses(average *a, const believed *b, const prior *priors, gt_evidence *runs,
                           int n) {
    bool has_experts = false;
    for (int i = 0; i < b->count; i++)
        has_experts |= runs[i].has_experts;
    for (int h = 0; h < SOFTWARES * NOISES; h++) {
        int software = h / NOISES, noise = h % NOISES;
        gt_posterior one;
        double log_weight = log(SOFTWARE[software].chance[has_experts] * NOISE[noise].chance) +
                            weigh(b, &priors[software], NOISE[noise].deviation, n, &one);
        if (isinf(log_weight))
            continue;
        double share = add_weight(&a->log_total, log_weight);
        double learnt_share =
            software == OTHER_RELEASE ? add_weight(&a->log_total_of_learnt, log_weight) : 0;
        for (int k = 0; k < n; k++) {
            a->mean.logs[k] += share * (one.logs[k] - a->mean.logs[k]);
            a->mean.learnt[k] += learnt_share * (one.learnt[k] - a->mean.learnt[k]);
        }
        for (int i = 0; i < b->count; i++)
            runs[i].odd += share * ((i < b->first || i >= b->end) - runs[i].odd);
    }
}

static int by_residual(const void *a, const void *b) {
    double first = ((const gt_evidence *)a)->residual, second = ((const gt_evidence *)b)->residual;
    return (first > second) - (first < second);
}

/* Every small count of odd runs is tried, and ever fewer of the large ones. */
static int next_count(int count) {
    return count + 1 + count / 4;
}

gt_posterior gt_stack_posterior(gt_evidence *runs, int count) {
    int n = gt_stack_constant_count();
    prior priors[SOFTWARES];
    for (int software = 0; software < SOFTWARES; software++)
        set_prior(&priors[software], software, n);
    qsort(runs, (size_t)count, sizeof *runs, by_residual);
    average a = {.log_total = -INFINITY, .log_total_of_learnt = -INFINITY};
    for (int fast = 0; fast < count; fast = next_count(fast)) {
        for (int slow = 0; fast + slow < count; slow = next_count(slow)) {
            believed b = {runs, count, fast, count - slow};
            add_up(&b, n);
            add_hypotheses(&a, &b, priors, runs, n);
        }
    }
    return a.mean;
}
