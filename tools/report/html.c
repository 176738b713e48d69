/* The page's frame, its style, and escaped text. */
#include "report/html.h"

#include <stdarg.h>
#include <string.h>

/* The series colours are Okabe and Ito's, which stay apart for colour-blind readers. */
static const char STYLE[] =
    ":root{color-scheme:light dark;--ink:#1c2128;--soft:#57606a;--page:#fff;--rule:#d8dee4}"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6edf3;--soft:#9da7b3;--page:#14181e;--rule:#"
    "333b45}}"
    ".c0{--c:#2f86c9}.c1{--c:#e69f00}.c2{--c:#009e73}.c3{--c:#d55e00}"
    ".c4{--c:#cc79a7}.c5{--c:#56b4e9}.c6{--c:#a99d1b}.c7{--c:#8b949e}"
    "body{font:15px/1.5 "
    "system-ui,sans-serif;color:var(--ink);background:var(--page);max-width:880px;"
    "margin:2em auto;padding:0 1em;overflow-wrap:anywhere}"
    "h1{font-size:1.6em;margin-bottom:.4em}h2{font-size:1.1em;margin:2em 0 .4em}"
    ".answer{font-size:1.15em;margin:.4em 0}.note{color:var(--soft);font-size:.9em;margin:.3em 0}"
    ".warning{border-left:3px solid #e69f00;padding-left:.7em;font-size:.9em}"
    ".wide{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums;margin:"
    ".8em 0}"
    "th,td{padding:.25em .7em;text-align:right;border-bottom:1px solid "
    "var(--rule);overflow-wrap:normal}"
    "th{color:var(--soft);font-weight:500}td:first-child,th:first-child{text-align:left}"
    ".key{margin-right:1.2em;font-size:.9em;display:inline-block}"
    ".key:before{content:'';display:inline-block;width:.8em;height:.8em;margin-right:.35em;"
    "background:var(--c)}"
    ".bar{display:flex;height:26px;margin:.1em 0 .6em}.bar span{background:var(--c)}"
    ".words{font-size:.88em}.words td,.words th{text-align:left}.words "
    "td{white-space:nowrap}.words "
    "td:nth-child(2){white-space:normal;min-width:15em}"
    ".words td:last-child{white-space:normal;min-width:11em}.hollow "
    "circle{fill:var(--page);stroke:var(--c);stroke-width:1.5}"
    "svg{width:100%;font-size:12px}.wide svg{min-width:700px}.small{display:none;max-width:480px}"
    "svg text{fill:var(--soft)}.grid{stroke:var(--rule)}"
    "path{fill:none;stroke:var(--c);stroke-width:2}circle,rect{fill:var(--c)}"
    ".quiet{fill-opacity:0}circle:hover,rect:hover{fill-opacity:1;stroke:var(--ink)}"
    ".band,.band:hover{fill-opacity:.13}.mark{stroke:var(--ink);stroke-dasharray:3 3;opacity:.55}"
    "@media(max-width:720px){.large,.words th{display:none}.small{display:block}"
    ".words tr{display:block;padding:.3em 0;border-bottom:1px solid var(--rule)}"
    ".words td{display:inline-block;border:0;padding:0 1em 0 0}"
    ".words td:first-child{font-weight:600}}";

static void write_escaped(FILE *out, const char *format, va_list arguments) {
    char text[2048];
    vsnprintf(text, sizeof text, format, arguments);
    for (const char *c = text; *c; c++) {
        if (strchr("<>&\"'", *c))
            fprintf(out, "&#%d;", *c);
        else
            fputc(*c, out);
    }
}

void gt_html_text(FILE *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_escaped(out, format, arguments);
    va_end(arguments);
}

void gt_html_element(FILE *out, const char *tag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(out, "<%s>", tag);
    write_escaped(out, format, arguments);
    fprintf(out, "</%.*s>\n", (int)strcspn(tag, " "), tag);
    va_end(arguments);
}

void gt_html_begin(FILE *out, const char *title) {
    fputs("<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
          "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
          "<meta http-equiv=Content-Security-Policy content=\"default-src 'none';style-src "
          "'unsafe-inline'\">\n",
          out);
    gt_html_element(out, "title", "%s", title);
    fprintf(out, "<style>%s</style>\n", STYLE);
    gt_html_element(out, "h1", "%s", title);
}

void gt_html_end(FILE *out) {
    fputs("<p class=note><br>Made by gradtwin. Hover over a mark for its value.</p></html>\n", out);
}

void gt_html_words_table(FILE *out, const json_t *rows) {
    fputs("<div class=words>", out);
    gt_html_table(out, rows);
    fputs("</div>\n", out);
}

void gt_html_table(FILE *out, const json_t *rows) {
    fputs("<div class=wide><table>\n", out);
    for (size_t r = 0; r < json_array_size(rows); r++) {
        const json_t *row = json_array_get(rows, r);
        fputs("<tr>", out);
        for (size_t c = 0; c < json_array_size(row); c++)
            gt_html_element(out, r ? "td" : "th", "%s", json_string_value(json_array_get(row, c)));
    }
    fputs("</table></div>\n", out);
}

void gt_html_key(FILE *out, int colour, const char *name) {
    char tag[32];
    snprintf(tag, sizeof tag, "span class='key c%d'", colour % GT_COLOURS);
    gt_html_element(out, tag, "%s", name);
}
