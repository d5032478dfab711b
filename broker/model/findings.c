/*     findings   count | (severity: 1 | node | sized code | sized cause | sized remedy)... */
#include "broker/model/findings.h"

static bool has_finding(const struct findings *findings, uint32_t node, const char *code)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->list[i].node == node && strcmp(findings->list[i].code, code) == 0)
            return true;
    return false;
}

static bool comes_after(const struct finding *finding, enum severity severity, uint32_t node)
{
    return finding->severity != severity ? finding->severity < severity : finding->node > node;
}

void findings_add(struct findings *findings, enum severity severity, uint32_t node, const char *code, char *cause,
                  char *remedy)
{
    if (has_finding(findings, node, code)) {
        free(cause);
        free(remedy);
        return;
    }
    findings->list = memory_resize(findings->list, findings->count + 1, sizeof *findings->list);
    size_t at = findings->count++;
    for (; at > 0 && comes_after(&findings->list[at - 1], severity, node); at--)
        findings->list[at] = findings->list[at - 1];
    findings->list[at] =
        (struct finding){severity, node, text_copy(code), cause, remedy != NULL ? remedy : text_copy("")};
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free(findings->list[i].code);
        free(findings->list[i].cause);
        free(findings->list[i].remedy);
    }
    free(findings->list);
    *findings = (struct findings){0};
}

void findings_write(struct buffer *buffer, const struct findings *findings)
{
    buffer_put_varint(buffer, findings->count);
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->list[i];
        buffer_put_u8(buffer, (uint8_t)finding->severity);
        buffer_put_varint(buffer, finding->node);
        buffer_put_sized(buffer, bytes_of_text(finding->code));
        buffer_put_sized(buffer, bytes_of_text(finding->cause));
        buffer_put_sized(buffer, bytes_of_text(finding->remedy));
    }
}

void findings_read(struct reader *reader, struct findings *findings)
{
    for (uint64_t count = reader_varint(reader); count > 0; count--) {
        uint8_t severity = reader_u8(reader);
        uint32_t node = reader_varint32(reader);
        struct bytes code = reader_sized(reader), cause = reader_sized(reader), remedy = reader_sized(reader);
        if (reader->failed)
            return;
        char *code_text = bytes_to_text(code);
        findings_add(findings, MIN(severity, (uint8_t)SEVERITY_FAULT), node, code_text, bytes_to_text(cause),
                     bytes_to_text(remedy));
        free(code_text);
    }
}

const char *severity_name(enum severity severity)
{
    static const char *const names[] = {"note", "warning", "fault"};
    return names[severity];
}
