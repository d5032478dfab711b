#include "broker/cli/drill/report.h"

#include "base/quantity.h"
#include "broker/cli/terminal.h"
#include "proto/atom/xml.h"

static const int LEFT = 50, WIDTH = 760, TOP = 24, HEIGHT = 130, BOTTOM = 24;

static const struct figure {
    const char *key, *title, *objective, *meaning;
} FIGURES[] = {
    {"acknowledged", "Acknowledged", NULL, "Messages that the broker accepted"},
    {"lost", "Lost", NULL, "Acknowledged, and never received"},
    {"duplicated", "Duplicated", NULL, "Received more than once, as when a completion did not reach the new primary"},
    {"recovered", "Recovered", NULL, "Missing on the new primary, until the old one returned"},
    {"refused", "Refused", NULL, "Sends that failed with an error"},
    {"unanswered", "Unanswered", NULL, "Sends whose connection was lost first"},
    {"recovery_point_ms", "Recovery point", "rpo_ms", "The stretch of acknowledged sends that the new primary lacked"},
    {"unavailable_ms", "Time unavailable", "rto_ms",
     "The longest time in which no send was acknowledged, or nothing was received"},
    {"max_lag_ms", "Greatest lag", NULL, "Of the secondary, sampled between the promotions"},
};

/* For the caller to free. */
static char *format_figure(const json_object *result, const struct figure *figure)
{
    if (json_member(result, figure->key, json_type_int) == NULL)
        return text_copy("unknown");
    uint64_t value = json_member_number(result, figure->key);
    if (figure->objective != NULL && json_member(result, figure->objective, json_type_int) != NULL)
        return text_format("%" PRIu64 " ms, of %" PRIu64 " ms allowed", value,
                           json_member_number(result, figure->objective));
    return text_format("%" PRIu64 "%s", value, strstr(figure->key, "_ms") != NULL ? " ms" : "");
}

static const char *verdict_of(const json_object *result)
{
    return json_member_flag(result, "passed") ? "passed" : "failed";
}

void drill_report_print(const json_object *result)
{
    struct table table = {.columns = 2};
    for (const struct figure *figure = FIGURES; figure < FIGURES + ARRAY_LENGTH(FIGURES); figure++) {
        char *text = format_figure(result, figure);
        table_add(&table, "%s", figure->title);
        table_add(&table, "%s", text);
        free(text);
    }
    table_print(&table, stdout);
    terminal_line(stdout, "The drill %s. Its report is %s", verdict_of(result), json_member_text(result, "report"));
}

static void put_row(struct buffer *page, const char *heading, const char *value, const char *remark)
{
    buffer_put_format(page, "<tr>");
    xml_put_text(page, "th", heading);
    xml_put_text(page, "td", value);
    if (remark != NULL)
        xml_put_text(page, "td", remark);
    buffer_put_format(page, "</tr>\n");
}

static double x_of(const json_object *result, const json_object *item, const char *key)
{
    return LEFT +
           WIDTH * (double)json_member_number(item, key) / (double)MAX(json_member_number(result, "duration_ms"), 1);
}

/* The outages and the steps, which lie behind each chart's lines. */
static void begin_chart(struct buffer *page, const json_object *result, const char *title, uint64_t top)
{
    buffer_put_format(page, "<h3>%s</h3>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"A timeline\">", title,
                      LEFT + WIDTH + 12, TOP + HEIGHT + BOTTOM);
    for (size_t i = 0; i < json_member_length(result, "outages"); i++) {
        const json_object *outage = json_member_element(result, "outages", i);
        double x = x_of(result, outage, "from_ms");
        buffer_put_format(page, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>", x, TOP,
                          x_of(result, outage, "to_ms") - x, HEIGHT);
    }
    double label_x = 0;
    for (size_t i = 0; i < json_member_length(result, "steps"); i++) {
        double x = x_of(result, json_member_element(result, "steps", i), "at_ms");
        label_x = MAX(x, label_x + 12);
        buffer_put_format(
            page, "<path d=\"M%.1f %dL%.1f %dv%d\"/><text x=\"%.1f\" y=\"12\" text-anchor=\"middle\">%zu</text>",
            label_x, TOP - 8, x, TOP, HEIGHT, label_x, i + 1);
    }
    buffer_put_format(page,
                      "<path d=\"M%d %dh%d\"/><g text-anchor=\"end\"><text x=\"%d\" y=\"%d\">%" PRIu64 "</text>"
                      "<text x=\"%d\" y=\"%d\">0</text><text x=\"%d\" y=\"%d\">%.1f s</text></g>",
                      LEFT, TOP + HEIGHT, WIDTH, LEFT - 8, TOP + 8, top, LEFT - 8, TOP + HEIGHT, LEFT + WIDTH,
                      TOP + HEIGHT + 18, (double)json_member_number(result, "duration_ms") / 1e3);
}

static uint64_t greatest(const json_object *owner, const char *series)
{
    uint64_t top = 1;
    for (size_t i = 0; i < json_member_length(owner, series); i++)
        top = MAX(top, json_member_number(json_member_element(owner, series, i), "value"));
    return top;
}

static void put_line(struct buffer *page, const json_object *result, const json_object *owner, const char *series,
                     uint64_t top)
{
    buffer_put_format(page, "<polyline class=\"%s\" points=\"", series);
    for (size_t i = 0; i < json_member_length(owner, series); i++) {
        const json_object *point = json_member_element(owner, series, i);
        buffer_put_format(page, "%.1f,%.1f ", x_of(result, point, "at_ms"),
                          TOP + HEIGHT * (1 - (double)json_member_number(point, "value") / (double)top));
    }
    buffer_put_format(page, "\"/>");
}

static void put_timeline(struct buffer *page, const json_object *result)
{
    const json_object *rates = json_member(result, "rates", json_type_object);
    uint64_t top = MAX(greatest(rates, "acknowledged"), greatest(rates, "received"));
    buffer_put_format(
        page, "<h2>Timeline</h2>\n<p>Shaded: 100 ms or more without an acknowledgement, or without a receipt.</p>\n");
    begin_chart(page, result,
                "Messages a second: <b class=\"acknowledged\">acknowledged</b> and <b class=\"received\">received</b>",
                top);
    put_line(page, result, rates, "received", top);
    put_line(page, result, rates, "acknowledged", top);
    buffer_put_format(page, "</svg>\n");
    begin_chart(page, result, "Lag of the secondary, in ms", greatest(result, "lags"));
    put_line(page, result, result, "lags", greatest(result, "lags"));
    buffer_put_format(page, "</svg>\n<table>\n");
    for (size_t i = 0; i < json_member_length(result, "steps"); i++) {
        const json_object *step = json_member_element(result, "steps", i);
        char *number = text_format("Step %zu", i + 1),
             *time = text_format("%.2f s", (double)json_member_number(step, "at_ms") / 1e3);
        put_row(page, number, time, json_member_text(step, "text"));
        free(number);
        free(time);
    }
    buffer_put_format(page, "</table>\n");
}

static void put_setting(struct buffer *page, const json_object *result)
{
    static const char *const rows[][2] = {{"Scenario", "scenario"},
                                          {"Mode", "mode"},
                                          {"Namespace", "namespace"},
                                          {"Primary's endpoint", "primary"},
                                          {"Secondary's endpoint", "secondary"},
                                          {"Release of the command", "release"}};
    buffer_put_format(page, "<h2>Setting</h2>\n<table>\n");
    put_row(page, "Started", date_format(json_member_number(result, "started_ms")).text, NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
        put_row(page, rows[i][0], json_member_text(result, rows[i][1]), NULL);
    put_row(page, "Promoted",
            json_member_flag(result, "live") ? "The real namespace"
                                             : "A temporary namespace, paired over the same two clusters",
            NULL);
    buffer_put_format(
        page,
        "</table>\n<p>An AMQP client sent up to 100 messages a second to each of two queues, through the applications' "
        "endpoint. It received from one all the time, and from the other only after each promotion. It sent no message "
        "twice. "
        "The promotions were started by the drill, so the time to notice a disaster and to decide is not "
        "included.</p>\n");
}

void drill_report_write_page(struct buffer *page, const json_object *result)
{
    buffer_put_format(
        page,
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>Geo-recovery drill</title>\n<style>\n"
        "body{font:15px/1.45 system-ui,sans-serif;color:#1a2029;max-width:840px;margin:32px auto;padding:0 16px}\n"
        "table{border-collapse:collapse;width:100%%}th,td{border-top:1px solid #dfe3e8;padding:5px 14px 5px "
        "0;text-align:left}\n"
        "h1+p::first-letter{text-transform:uppercase}\n"
        "th,td:nth-child(2){white-space:nowrap}td:nth-child(3){width:100%%;color:#4b5563}h3{font-size:15px;margin-"
        "bottom:0}\n"
        ".passed{color:#166f37}.failed{color:#b91c1c}.acknowledged,.lags{color:#0f766e}.received{color:#7c3aed}\n"
        "polyline{fill:none;stroke:currentColor;stroke-width:1.5}rect{fill:#b91c1c;opacity:.13}\n"
        "path{fill:none;stroke:#aab2bc}text{font-size:12px;fill:#4b5563}\n</style>\n"
        "<h1>Geo-recovery drill: <span class=\"%s\">%s</span></h1>\n",
        verdict_of(result), verdict_of(result));
    if (!json_member_flag(result, "passed"))
        xml_put_text(page, "p", json_member_text(result, "failure"));
    buffer_put_format(page, "<table>\n");
    for (const struct figure *figure = FIGURES; figure < FIGURES + ARRAY_LENGTH(FIGURES); figure++) {
        char *text = format_figure(result, figure);
        put_row(page, figure->title, text, figure->meaning);
        free(text);
    }
    buffer_put_format(page, "</table>\n");
    put_timeline(page, result);
    put_setting(page, result);
    if (strcmp(json_member_text(result, "scenario"), "planned") != 0)
        xml_put_text(page, "p",
                     "After the forced promotion the drill turned the client to the other region's endpoint, so the "
                     "time for a load balancer or DNS to follow is not included either.");
}
