#include "proto/atom/envelope.h"

#include "proto/atom/schema.h"

#define ATOM_NAMESPACE "http://www.w3.org/2005/Atom"
#define DESCRIPTION_NAMESPACE "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"
#define INSTANCE_NAMESPACE "http://www.w3.org/2001/XMLSchema-instance"

enum status atom_find_description(const struct xml_element *root, const struct xml_element **description,
                                  struct error *error)
{
    if (strcmp(root->name, "entry") != 0)
        return error_set(error, RB_INVALID, "the XML's root must be an Atom <entry>, not <%s>", root->name);
    const struct xml_element *content = xml_child(root, "content");
    if (content == NULL || xml_next(content) != NULL || content->first_child == NULL ||
        content->first_child != content->last_child)
        return error_set(error, RB_INVALID, "the <entry> must have one <content>, with one description in it");
    *description = content->first_child;
    return RB_OK;
}

void atom_put_time(struct buffer *out, const char *name, uint64_t unix_ms)
{
    xml_put_text(out, name, schema_format_time(unix_ms != 0 ? (int64_t)unix_ms : SCHEMA_NEVER_MS).text);
}

static void put_link(struct buffer *out, const char *relation, const char *url)
{
    buffer_put_format(out, "<link rel=\"%s\" href=\"", relation);
    xml_put_escaped(out, bytes_of_text(url));
    buffer_put_format(out, "\"/>");
}

static void begin(struct buffer *out, const char *element, const char *url, struct bytes title, uint64_t updated_ms)
{
    buffer_put_format(out, "<%s xmlns=\"" ATOM_NAMESPACE "\">", element);
    xml_put_text(out, "id", url);
    buffer_put_format(out, "<title type=\"text\">");
    xml_put_escaped(out, title);
    buffer_put_format(out, "</title>");
    atom_put_time(out, "updated", updated_ms);
    put_link(out, "self", url);
}

void atom_begin_entry(struct buffer *out, const struct atom_entry *entry)
{
    begin(out, "entry", entry->url, entry->title, entry->updated_ms);
    atom_put_time(out, "published", entry->published_ms);
    buffer_put_format(out, "<author>");
    xml_put_text(out, "name", entry->author);
    buffer_put_format(out,
                      "</author><content type=\"application/xml\">"
                      "<%s xmlns=\"" DESCRIPTION_NAMESPACE "\" xmlns:i=\"" INSTANCE_NAMESPACE "\">",
                      entry->description);
}

void atom_end_entry(struct buffer *out, const struct atom_entry *entry)
{
    buffer_put_format(out, "</%s></content></entry>", entry->description);
}

void atom_begin_feed(struct buffer *out, const struct atom_feed *feed)
{
    begin(out, "feed", feed->url, bytes_of_text(feed->title), feed->updated_ms);
    /* The Python SDK takes the second of exactly two links. */
    if (feed->next_url != NULL)
        put_link(out, "next", feed->next_url);
}

void atom_end_feed(struct buffer *out)
{
    buffer_put_format(out, "</feed>");
}

void atom_put_error(struct buffer *out, unsigned status, unsigned subcode, const char *text)
{
    buffer_put_format(out, "<Error><Code>%u</Code><Detail>SubCode=%u. ", status, subcode);
    xml_put_escaped(out, bytes_of_text(text));
    buffer_put_format(out, "</Detail></Error>");
}
