/* Walks Chrome's trace format, keeping the few fields of each event that an import needs. */
#include "import/kineto.h"

#include "base/hash.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef enum field {
    OTHER,
    NAME,
    CATEGORY,
    PHASE,
    START,
    DURATION,
    ARGUMENTS,
    CORRELATION,
    DIMS,
    TYPES,
    ELEMENTS,
    RANK,
    RANKS,
    THREAD,
    COLLECTIVE,
    GROUP,
    GROUP_SIZE,
    PEER,
    SEQUENCE,
    SCALARS
} field;

static field field_of(const char *key) {
    static const struct {
        const char *key;
        field is;
    } KEYS[] = {{"name", NAME},
                {"cat", CATEGORY},
                {"ph", PHASE},
                {"ts", START},
                {"dur", DURATION},
                {"args", ARGUMENTS},
                {"Input Dims", DIMS},
                {"Input dims", DIMS},
                {"correlation", CORRELATION},
                {"Input type", TYPES},
                {"dtype", TYPES},
                {"In msg nelems", ELEMENTS},
                {"rank", RANK},
                {"world_size", RANKS},
                {"tid", THREAD},
                {"Collective name", COLLECTIVE},
                {"Process Group Name", GROUP},
                {"Process Group Ranks", GROUP},
                {"Group size", GROUP_SIZE},
                {"Dst Rank", PEER},
                {"Src Rank", PEER},
                {"Seq", SEQUENCE},
                {"Concrete Inputs", SCALARS}};
    for (size_t k = 0; k < sizeof KEYS / sizeof KEYS[0]; k++)
        if (key[0] == KEYS[k].key[0] && strcmp(key, KEYS[k].key) == 0)
            return KEYS[k].is;
    return OTHER;
}

static double number_in(const gt_stream *stream) {
    double value = strtod(stream->text, NULL);
    return fabs(value) < 1e18 ? value : 0;
}

static int count_in(const gt_stream *stream) {
    return (int)fmax(0, fmin(number_in(stream), 1e9));
}

static uint64_t hash_of(const gt_stream *stream) {
    return gt_hash_bytes(1, stream->text, strlen(stream->text));
}

static int bytes_of_type(const char *type) {
    if (strcasestr(type, "half") || strcasestr(type, "float16"))
        return 2;
    if (strcasecmp(type, "float") == 0 || strcasecmp(type, "int") == 0)
        return 4;
    return strcasecmp(type, "double") == 0 || strncasecmp(type, "long", 4) == 0 ? 8 : 0;
}

/* [[1000, 512], []], or [[[9600], [20]], []] for a list of tensors, which counts as one vector. */
static void read_dims(gt_stream *stream, gt_span *span) {
    gt_dims tensor = {0};
    size_t input = 0;
    for (size_t depth = 1; depth > 0;) {
        gt_token token = gt_stream_token(stream);
        if (token == GT_TOKEN_END)
            return;
        if (token == GT_TOKEN_OPEN) {
            depth++;
        } else if (token != GT_TOKEN_CLOSE) {
            double size = fmax(0, floor(number_in(stream)));
            tensor = tensor.columns == 0 && tensor.rows == 0
                         ? (gt_dims){size, 1}
                         : (gt_dims){tensor.rows, fmin(tensor.columns * size, 1e18)};
        } else {
            gt_dims *whole = input < 2 ? &span->input[input] : NULL;
            if (whole && tensor.rows * tensor.columns > 0)
                *whole =
                    depth == 2 ? tensor : (gt_dims){whole->rows + tensor.rows * tensor.columns, 1};
            tensor = (gt_dims){0};
            input += depth-- == 2;
        }
    }
}

static void read_types(gt_stream *stream, gt_span *span) {
    gt_token first = gt_stream_token(stream);
    if (first == GT_TOKEN_VALUE && span->element_bytes == 0)
        span->element_bytes = bytes_of_type(stream->text);
    if (first == GT_TOKEN_OPEN)
        gt_stream_skip(stream);
    if (first != GT_TOKEN_CLOSE)
        gt_stream_skip(stream);
}

/* The third input of c10d's send and receive is the peer. */
static void read_scalars(gt_stream *stream, gt_span *span) {
    for (int input = 0;; input++) {
        gt_token token = gt_stream_token(stream);
        if (token == GT_TOKEN_END || token == GT_TOKEN_CLOSE)
            return;
        if (token == GT_TOKEN_OPEN)
            gt_stream_skip(stream);
        else if (input == 2 && stream->text[0] && gt_starts_with(span->name, "c10d::"))
            span->collective.peer = count_in(stream);
    }
}

static void read_argument(const gt_stream *stream, field key, gt_span *span) {
    gt_collective_facts *facts = &span->collective;
    if (key == CORRELATION)
        span->correlation = number_in(stream);
    else if (key == ELEMENTS)
        span->elements = fmax(0, floor(number_in(stream)));
    else if (key == TYPES)
        span->element_bytes = bytes_of_type(stream->text);
    else if (key == COLLECTIVE)
        snprintf(facts->name, sizeof facts->name, "%.31s", stream->text);
    else if (key == GROUP)
        facts->group += hash_of(stream);
    else if (key == GROUP_SIZE)
        facts->members = count_in(stream);
    else if (key == PEER)
        facts->peer = count_in(stream), facts->peer_is_global = true;
    else if (key == SEQUENCE)
        facts->sequence = number_in(stream);
}

/* False for an event with no duration, or one that the file's end cuts. */
static bool read_event(gt_stream *stream, gt_span *span) {
    span->name[0] = span->category[0] = '\0';
    span->input[0] = span->input[1] = (gt_dims){0};
    span->start_us = span->elements = span->element_bytes = 0;
    span->correlation = -1;
    span->thread = 0;
    span->collective = (gt_collective_facts){.peer = -1, .sequence = -1};
    double duration_us = -1;
    bool complete = false, in_arguments = false;
    for (field key = OTHER;;) {
        gt_token token = gt_stream_token(stream);
        if (token == GT_TOKEN_END)
            return false;
        if (token == GT_TOKEN_KEY) {
            key = field_of(stream->text);
            continue;
        }
        if (token == GT_TOKEN_CLOSE && !in_arguments)
            break;
        if (token == GT_TOKEN_CLOSE ||
            (token == GT_TOKEN_OPEN && key == ARGUMENTS && !in_arguments))
            in_arguments = !in_arguments;
        else if (token == GT_TOKEN_OPEN && key == DIMS)
            read_dims(stream, span);
        else if (token == GT_TOKEN_OPEN && key == TYPES)
            read_types(stream, span);
        else if (token == GT_TOKEN_OPEN && key == SCALARS)
            read_scalars(stream, span);
        else if (token == GT_TOKEN_OPEN)
            gt_stream_skip(stream);
        else if (in_arguments)
            read_argument(stream, key, span);
        else if (key == NAME)
            memcpy(span->name, stream->text, sizeof span->name);
        else if (key == CATEGORY)
            *stpncpy(span->category, stream->text, sizeof span->category - 1) = '\0';
        else if (key == THREAD)
            span->thread = hash_of(stream);
        else if (key == PHASE)
            complete = stream->text[0] == 'X';
        else if (key == START)
            span->start_us = number_in(stream);
        else if (key == DURATION)
            duration_us = number_in(stream);
        key = OTHER;
    }
    span->end_us = span->start_us + duration_us;
    return complete && duration_us >= 0;
}

static gt_status read_events(gt_stream *stream, gt_trace_facts *facts, gt_span_visitor *visit,
                             void *context) {
    facts->has_events = true;
    gt_span span;
    for (gt_token token; (token = gt_stream_token(stream)) != GT_TOKEN_END;) {
        if (token == GT_TOKEN_CLOSE)
            return GT_OK;
        if (token == GT_TOKEN_OPEN && read_event(stream, &span))
            GT_TRY(visit(context, &span));
    }
    facts->cut_off = true;
    return GT_OK;
}

/* The first name in "deviceProperties", or the rank and world size in "distributedInfo". */
static void read_facts(gt_stream *stream, bool devices, gt_trace_facts *facts) {
    field key = OTHER;
    for (size_t depth = 1; depth > 0;) {
        gt_token token = gt_stream_token(stream);
        if (token == GT_TOKEN_END)
            return;
        depth += token == GT_TOKEN_OPEN;
        depth -= token == GT_TOKEN_CLOSE;
        if (token == GT_TOKEN_VALUE && devices && key == NAME && !facts->device[0])
            snprintf(facts->device, sizeof facts->device, "%.95s", stream->text);
        if (token == GT_TOKEN_VALUE && !devices && depth == 1 && (key == RANK || key == RANKS))
            *(key == RANK ? &facts->rank : &facts->ranks) = count_in(stream);
        key = token == GT_TOKEN_KEY ? field_of(stream->text) : OTHER;
    }
}

gt_status gt_kineto_scan(gt_stream *stream, gt_trace_facts *facts, gt_span_visitor *visit,
                         void *context) {
    *facts = (gt_trace_facts){.rank = -1};
    const char *text = (const char *)stream->buffer + stream->at;
    bool bare_list = text[strspn(text, " \t\r\n")] == '['; /* as the older profiler wrote */
    gt_stream_token(stream);
    if (bare_list)
        return read_events(stream, facts, visit, context);
    char key[GT_TOKEN_MAX] = "";
    for (gt_token token; (token = gt_stream_token(stream)) != GT_TOKEN_END;) {
        if (token == GT_TOKEN_KEY)
            memcpy(key, stream->text, sizeof key);
        if (token != GT_TOKEN_OPEN)
            continue;
        bool devices = strcmp(key, "deviceProperties") == 0;
        if (strcmp(key, "traceEvents") == 0)
            GT_TRY(read_events(stream, facts, visit, context));
        else if (devices || strcmp(key, "distributedInfo") == 0)
            read_facts(stream, devices, facts);
        else
            gt_stream_skip(stream);
    }
    return GT_OK;
}

bool gt_is_device_work(const gt_span *span) {
    const char *category = span->category + (gt_starts_with(span->category, "gpu_") ? 4 : 0);
    return strcasecmp(category, "kernel") == 0 || strncasecmp(category, "mem", 3) == 0;
}

bool gt_is_collective_kernel(const gt_span *span) {
    return strstr(span->name, "nccl") || gt_starts_with(span->name, "rccl") ||
           gt_starts_with(span->name, "mscclKernel");
}

bool gt_is_launch(const gt_span *span) {
    return span->correlation >= 0 &&
           (strcasestr(span->category, "runtime") || strcasestr(span->category, "driver"));
}

bool gt_is_host_work(const gt_span *span) {
    return !gt_starts_with(span->category, "gpu_") && !gt_starts_with(span->category, "python") &&
           !gt_starts_with(span->category, "cuda_sync") && strcmp(span->category, "Trace") != 0 &&
           !gt_is_launch(span);
}

bool gt_is_backward(const gt_span *span) {
    return gt_starts_with(span->name, "autograd::engine::evaluate_function") ||
           (strstr(span->name, "Backward") && !strchr(span->name, ' '));
}
