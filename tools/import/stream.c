/* A buffered reader over zlib, and a forgiving JSON tokenizer on it. */
#include "import/stream.h"

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { UTF16_MAX_BYTES = 256 << 20 };

static bool refill(gt_stream *stream) {
    int bytes = gzread(stream->file, stream->buffer, GT_STREAM_BUFFER), code = Z_OK;
    gzerror(stream->file, &code);
    stream->damaged |= bytes < 0 || code != Z_OK;
    stream->at = 0;
    stream->filled = bytes > 0 ? bytes : 0;
    stream->buffer[stream->filled] = '\0';
    return bytes > 0;
}

static inline int peek(gt_stream *stream) {
    return stream->at < stream->filled || refill(stream) ? stream->buffer[stream->at] : EOF;
}

static inline int take(gt_stream *stream) {
    int c = peek(stream);
    stream->at += c != EOF;
    stream->line += c == '\n' && stream->line < INT_MAX;
    return c;
}

static void start(gt_stream *stream) {
    stream->line = 1;
    refill(stream);
    if (strncmp((const char *)stream->buffer, "\xef\xbb\xbf", 3) == 0)
        stream->at = 3;
}

/* PowerShell's redirection writes UTF-16. The stream then reads the text from a file in memory. */
static gt_status reopen_as_text(gt_stream *stream, gt_error *error) {
    char *text;
    size_t bytes;
    GT_TRY(gt_file_read_text(stream->path, UTF16_MAX_BYTES, &text, &bytes, error));
    int copy = memfd_create("text", MFD_CLOEXEC);
    bool written = copy >= 0 && pwrite(copy, text, bytes, 0) == (ssize_t)bytes;
    free(text);
    gzclose(stream->file);
    stream->file = written ? gzdopen(copy, "rb") : NULL;
    if (!stream->file) {
        if (copy >= 0)
            close(copy);
        return GT_FAIL_MEMORY(error);
    }
    start(stream);
    return GT_OK;
}

gt_status gt_stream_open(const char *path, gt_stream **stream, gt_error *error) {
    *stream = calloc(1, sizeof **stream);
    if (!*stream)
        return GT_FAIL_MEMORY(error);
    (*stream)->path = path;
    (*stream)->file = gzopen(path, "rb");
    if (!(*stream)->file)
        return GT_FAIL_AT(error, path, 1, 1, "cannot open the file: %s", strerror(errno));
    start(*stream);
    if (memcmp((*stream)->buffer, "\xff\xfe", 2) == 0)
        GT_TRY(reopen_as_text(*stream, error));
    int code;
    if ((*stream)->filled == 0)
        return GT_FAIL_AT(error, path, 1, 1, "%s",
                          (*stream)->damaged ? gzerror((*stream)->file, &code)
                                             : "the file is empty");
    return GT_OK;
}

gt_status gt_stream_rewind(gt_stream *stream, gt_error *error) {
    if (gzrewind(stream->file) != 0)
        return GT_FAIL_AT(error, stream->path, 1, 1, "cannot read the file a second time");
    start(stream);
    return GT_OK;
}

void gt_stream_close(gt_stream *stream) {
    if (stream && stream->file)
        gzclose(stream->file);
    free(stream);
}

static inline void keep(gt_stream *stream, size_t *length, int c) {
    if (*length + 1 < GT_TOKEN_MAX)
        stream->text[(*length)++] = (char)c;
}

bool gt_stream_line(gt_stream *stream) {
    if (peek(stream) == EOF)
        return false;
    size_t length = 0;
    int c;
    while ((c = take(stream)) != EOF && c != '\n' && c != '\r')
        keep(stream, &length, c);
    if (c == '\r' && peek(stream) == '\n')
        take(stream);
    else if (c != '\n' && stream->line < INT_MAX)
        stream->line++;
    stream->text[length] = '\0';
    return true;
}

gt_status gt_stream_rest(gt_stream *stream, size_t limit_bytes, char **text, gt_error *error) {
    size_t bytes = 0, total = 0;
    FILE *copy = open_memstream(text, &bytes);
    if (!copy)
        return GT_FAIL_MEMORY(error);
    for (; total <= limit_bytes && peek(stream) != EOF; stream->at = stream->filled)
        total +=
            fwrite(stream->buffer + stream->at, 1, (size_t)(stream->filled - stream->at), copy);
    if (fclose(copy) != 0 || total > limit_bytes) {
        free(*text);
        return GT_FAIL_AT(error, stream->path, 1, 1,
                          "the file is over the limit of %zu MiB; give its first part",
                          limit_bytes >> 20);
    }
    for (char *at = *text; (at = memchr(at, 0, bytes - (size_t)(at - *text)));)
        *at = ' ';
    return GT_OK;
}

static inline bool is_punctuation(int c) {
    return c == ',' || c == ':' || c == '{' || c == '}' || c == '[' || c == ']';
}

/* Up to the next character that needs a look, or the buffer's end. */
static inline void take_plain_text(gt_stream *stream, size_t *length) {
    const char *text = (const char *)stream->buffer + stream->at;
    size_t count = strcspn(text, "\"\\\n"), room = GT_TOKEN_MAX - 1 - *length;
    memcpy(stream->text + *length, text, count < room ? count : room);
    *length += count < room ? count : room;
    stream->at += (int)count;
}

static gt_token read_string(gt_stream *stream) {
    size_t length = 0;
    for (int c; take_plain_text(stream, &length), (c = take(stream)) != EOF;) {
        if (c == '"') {
            while (peek(stream) == ' ' || peek(stream) == '\t')
                take(stream);
            int next = peek(stream);
            if (next < ' ' || next == ',' || next == ':' || next == '}' || next == ']') {
                stream->text[length] = '\0';
                return next == ':' ? GT_TOKEN_KEY : GT_TOKEN_VALUE;
            }
        }
        keep(stream, &length, c == '\\' ? take(stream) : c);
    }
    return GT_TOKEN_END;
}

gt_token gt_stream_token(gt_stream *stream) {
    const unsigned char *next = stream->buffer + stream->at;
    while (*next == ' ' || *next == ',' || *next == ':')
        next++;
    stream->at = (int)(next - stream->buffer);
    int c;
    do
        c = take(stream);
    while (c != EOF && (c <= ' ' || c == ',' || c == ':'));
    if (c == EOF)
        return GT_TOKEN_END;
    if (c == '"')
        return read_string(stream);
    if (is_punctuation(c))
        return c == '{' || c == '[' ? GT_TOKEN_OPEN : GT_TOKEN_CLOSE;
    size_t length = 0;
    keep(stream, &length, c);
    while ((c = peek(stream)) > ' ' && !is_punctuation(c))
        keep(stream, &length, take(stream));
    stream->text[length] = '\0';
    return GT_TOKEN_VALUE;
}

bool gt_stream_skip(gt_stream *stream) {
    for (size_t depth = 1; depth > 0;) {
        gt_token token = gt_stream_token(stream);
        if (token == GT_TOKEN_END)
            return false;
        depth += token == GT_TOKEN_OPEN;
        depth -= token == GT_TOKEN_CLOSE;
    }
    return true;
}
