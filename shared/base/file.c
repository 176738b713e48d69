/* Reads whole files within a limit, and writes files that appear whole or not at all. */
#include "base/file.h"

#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <iconv.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static gt_status read_stream(FILE *stream, const char *path, size_t limit_bytes, char **data,
                             size_t *bytes, gt_error *error) {
    struct stat info;
    size_t known = fstat(fileno(stream), &info) == 0 && info.st_size > 0 ? (size_t)info.st_size : 0;
    for (size_t capacity = known + 4096; known <= limit_bytes; capacity *= 2) {
        char *grown = realloc(*data, capacity + 1);
        if (!grown)
            return GT_FAIL_MEMORY(error);
        *data = grown;
        known = *bytes += fread(grown + *bytes, 1, capacity - *bytes, stream);
        grown[*bytes] = '\0';
        if (ferror(stream))
            return GT_FAIL_AT(error, path, 1, 1, "cannot read the file: %s", strerror(errno));
        if (feof(stream) && known <= limit_bytes)
            return GT_OK;
    }
    return GT_FAIL_AT(error, path, 1, 1, "the file is over the limit of %s",
                      gt_quantity_exact(GT_OPTION_BYTES, (double)limit_bytes).text);
}

gt_status gt_file_read(const char *path, size_t limit_bytes, char **data, size_t *bytes,
                       gt_error *error) {
    *data = NULL;
    *bytes = 0;
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return GT_FAIL_AT(error, path, 1, 1, "cannot open the file: %s", strerror(errno));
    gt_status status = read_stream(stream, path, limit_bytes, data, bytes, error);
    fclose(stream);
    if (status != GT_OK) {
        free(*data);
        *data = NULL;
    }
    return status;
}

/* Windows PowerShell's redirection and Excel's "Unicode text" write UTF-16. */
static bool convert_utf16(char **text, size_t *bytes) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    size_t in_left = *bytes, out_left = 2 * *bytes;
    char *converted = malloc(out_left + 1), *in = *text, *out = converted;
    bool done = converted && iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    iconv_close(converter);
    free(done ? *text : converted);
    if (done) {
        *text = converted;
        *bytes = (size_t)(out - converted);
        *out = '\0';
    }
    return done;
}

gt_status gt_file_read_text(const char *path, size_t limit_bytes, char **text, size_t *bytes,
                            gt_error *error) {
    GT_TRY(gt_file_read(path, limit_bytes, text, bytes, error));
    bool utf16 = strncmp(*text, "\xff\xfe", 2) == 0 || strncmp(*text, "\xfe\xff", 2) == 0;
    bool readable = !utf16 || convert_utf16(text, bytes);
    char *data = *text;
    size_t out = 0;
    int line = 1;
    for (size_t in = strncmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; readable && in < *bytes; in++) {
        if (data[in] == '\r' && data[in + 1] == '\n')
            continue;
        data[out] = data[in] == '\r' ? '\n' : data[in];
        line += data[out] == '\n';
        readable = data[out++] != '\0';
    }
    if (!readable) {
        free(data);
        *text = NULL;
        return GT_FAIL_AT(error, path, line, 1, "this is not a text file; save it as UTF-8");
    }
    data[ *bytes = out] = '\0';
    return GT_OK;
}

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

gt_status gt_path_resolve(const char *base, const char *path, char resolved[GT_TEXT_MAX],
                          gt_error *error) {
    char here[GT_TEXT_MAX] = "", joined[GT_TEXT_MAX];
    if (path[0] == '/')
        base = "";
    else if (base[0] != '/' && !getcwd(here, sizeof here))
        return GT_FAIL(error, GT_ERR_INPUT, "cannot find the current folder: %s", strerror(errno));
    int length = snprintf(joined, sizeof joined, "%s%s%.*s%s", here, here[0] ? "/" : "",
                          folder_length(base), base, path);
    if (length >= GT_TEXT_MAX)
        return GT_FAIL(error, GT_ERR_INPUT, "the path is over the limit of %d bytes",
                       GT_TEXT_MAX - 1);
    memcpy(resolved, joined, (size_t)length + 1);
    return GT_OK;
}

/* Without links and dots, and with a slash at its end. */
static gt_status real_folder_of(const char *file, char folder[PATH_MAX + 1], gt_error *error) {
    char typed[GT_TEXT_MAX];
    GT_TRY(gt_path_resolve(file, ".", typed, error));
    if (!realpath(typed, folder))
        return GT_FAIL_AT(error, file, 0, 0, "cannot find its folder: %s", strerror(errno));
    if (folder[1])
        memcpy(folder + strlen(folder), "/", sizeof "/");
    return GT_OK;
}

gt_status gt_path_relative(const char *base, const char *path, char relative[GT_TEXT_MAX],
                           gt_error *error) {
    char from[PATH_MAX + 1], to[PATH_MAX + 1];
    GT_TRY(real_folder_of(base, from, error));
    GT_TRY(real_folder_of(path, to, error));
    size_t shared = 0, length = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    for (const char *up = from + shared; (up = strchr(up, '/')) && length < GT_TEXT_MAX; up++)
        length += (size_t)snprintf(relative + length, GT_TEXT_MAX - length, "../");
    if (length < GT_TEXT_MAX)
        length += (size_t)snprintf(relative + length, GT_TEXT_MAX - length, "%s%s%s",
                                   length > 0 ? "" : "./", to + shared, path + folder_length(path));
    if (length >= GT_TEXT_MAX)
        return GT_FAIL(error, GT_ERR_INPUT, "the path is over the limit of %d bytes",
                       GT_TEXT_MAX - 1);
    return GT_OK;
}

void gt_pattern_in_folder(const char *folder, const char *names, char pattern[GT_PATTERN_BYTES]) {
    size_t length = 0;
    for (const char *c = folder; *c && c < folder + GT_TEXT_MAX; c++) {
        if (strchr("*?[{\\", *c))
            pattern[length++] = '\\';
        pattern[length++] = *c;
    }
    snprintf(pattern + length, GT_PATTERN_BYTES - length, "/%s", names);
}

gt_status gt_folder_create(const char *path, gt_error *error) {
    char part[GT_TEXT_MAX];
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof part)
        return GT_FAIL(error, GT_ERR_INPUT, "a folder name needs 1 to %d bytes", GT_TEXT_MAX - 1);
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        if (mkdir(part, 0777) != 0 && errno != EEXIST)
            return GT_FAIL(error, GT_ERR_IO, "cannot create %.600s: %s", part, strerror(errno));
    }
    return GT_OK;
}

gt_status gt_scratch_folder_create(const char *parent, char path[GT_TEXT_MAX], gt_error *error) {
    parent = parent ? parent : getenv("TMPDIR");
    snprintf(path, GT_TEXT_MAX, "%.900s/gradtwin-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(path))
        return GT_FAIL(error, GT_ERR_IO, "cannot make %.500s: %s", path, strerror(errno));
    return GT_OK;
}

static int remove_entry(const char *name, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(name);
}

void gt_scratch_folder_remove(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static gt_status write_failure(const gt_output *output, gt_error *error) {
    return GT_FAIL(error, GT_ERR_IO, "cannot write %.600s: %s", output->path, strerror(errno));
}

gt_status gt_output_open(gt_output *output, const char *path, gt_error *error) {
    *output = (gt_output){0};
    if (strlen(path) >= sizeof output->path)
        return GT_FAIL(error, GT_ERR_INPUT, "a path is limited to %d bytes", GT_TEXT_MAX - 1);
    snprintf(output->path, sizeof output->path, "%s", path);
    struct stat info;
    char target[PATH_MAX];
    bool special = stat(path, &info) == 0 && !S_ISREG(info.st_mode);
    bool linked = !special && lstat(path, &info) == 0 && S_ISLNK(info.st_mode);
    if (linked && realpath(path, target))
        return gt_output_open(output, target, error);
    if (special || linked) { /* renaming would replace a pipe, a device or a link */
        output->stream = fopen(path, "wb");
        return output->stream ? GT_OK : write_failure(output, error);
    }
    int split = folder_length(path);
    char folder[GT_TEXT_MAX + 2];
    snprintf(folder, sizeof folder, "%.*s.", split, path);
    snprintf(output->staging, sizeof output->staging, "%.*s.%s.%ld.part", split, path, path + split,
             (long)getpid());
    int descriptor = -1;
    if (access("/proc/self/fd", X_OK) == 0)
        descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    output->unnamed = descriptor >= 0;
    output->stream = output->unnamed ? fdopen(descriptor, "wb") : fopen(output->staging, "wb");
    return output->stream ? GT_OK : write_failure(output, error);
}

gt_status gt_output_flush(gt_output *output, gt_error *error) {
    bool failed = fflush(output->stream) != 0 || ferror(output->stream) ||
                  (output->staging[0] && fsync(fileno(output->stream)) != 0);
    return failed ? write_failure(output, error) : GT_OK;
}

static gt_status publish(gt_output *output, gt_error *error) {
    GT_TRY(gt_output_flush(output, error));
    if (output->unnamed) {
        char self[64];
        snprintf(self, sizeof self, "/proc/self/fd/%d", fileno(output->stream));
        unlink(output->staging);
        if (linkat(AT_FDCWD, self, AT_FDCWD, output->staging, AT_SYMLINK_FOLLOW) != 0)
            return write_failure(output, error);
    }
    if (output->staging[0] && rename(output->staging, output->path) != 0)
        return write_failure(output, error);
    return GT_OK;
}

gt_status gt_output_commit(gt_output *output, gt_error *error) {
    gt_status status = publish(output, error);
    gt_output_discard(output);
    return status;
}

void gt_output_discard(gt_output *output) {
    if (!output->stream)
        return;
    fclose(output->stream);
    output->stream = NULL;
    if (output->staging[0])
        unlink(output->staging);
}

gt_status gt_file_write(const char *path, const void *data, size_t bytes, gt_error *error) {
    gt_output output;
    GT_TRY(gt_output_open(&output, path, error));
    fwrite(data, 1, bytes, output.stream);
    return gt_output_commit(&output, error);
}
