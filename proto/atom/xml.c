#include "proto/atom/xml.h"

#include <expat.h>

#include "proto/utf8.h"

struct builder {
    XML_Parser parser;
    struct xml_element *root, *open;
    size_t depth, count;
    struct error refusal;
};

static const char *local_name(const char *name)
{
    const char *colon = strrchr(name, ':');
    return colon != NULL ? colon + 1 : name;
}

static const char *find_type(const char **attributes)
{
    for (; attributes[0] != NULL; attributes += 2)
        if (strcmp(local_name(attributes[0]), "type") == 0 && strcmp(attributes[0], "xmlns:type") != 0)
            return local_name(attributes[1]);
    return "";
}

static void refuse(struct builder *builder, const char *what, int limit)
{
    error_set(&builder->refusal, RB_INVALID, "it has more than %d %s", limit, what);
    XML_StopParser(builder->parser, XML_FALSE);
}

static void on_start(void *argument, const char *name, const char **attributes)
{
    struct builder *builder = argument;
    struct xml_element *element = NEW(struct xml_element), *parent = builder->open;
    element->name = text_copy(local_name(name));
    element->type = text_copy(find_type(attributes));
    element->parent = parent;
    if (parent == NULL) {
        builder->root = element;
    } else {
        *(parent->last_child != NULL ? &parent->last_child->next : &parent->first_child) = element;
        parent->last_child = element;
    }
    builder->open = element;
    if (++builder->depth > XML_DEPTH_MAX)
        refuse(builder, "levels of elements", XML_DEPTH_MAX);
    else if (++builder->count > XML_ELEMENTS_MAX)
        refuse(builder, "elements", XML_ELEMENTS_MAX);
}

static void on_end(void *argument, const char *name)
{
    (void)name;
    struct builder *builder = argument;
    builder->open = builder->open->parent;
    builder->depth--;
}

static void on_text(void *argument, const char *text, int size)
{
    struct builder *builder = argument;
    buffer_put(&builder->open->text, bytes_of(text, (size_t)size));
}

/* Only a DOCTYPE can declare entities, which could expand without bound or name a file. */
static void on_doctype(void *argument, const char *name, const char *system_id, const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    struct builder *builder = argument;
    error_set(&builder->refusal, RB_INVALID, "a DOCTYPE is not allowed");
    XML_StopParser(builder->parser, XML_FALSE);
}

enum status xml_parse(struct bytes document, struct xml_element **root, struct error *error)
{
    if (document.size > XML_BYTES_MAX)
        return error_set(error, RB_INVALID, "the XML is larger than %d bytes", XML_BYTES_MAX);
    struct builder builder = {.parser = XML_ParserCreate(NULL)};
    XML_Parser parser = builder.parser;
    CHECK(parser != NULL);
    XML_SetUserData(parser, &builder);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);
    enum status status = RB_OK;
    if (XML_Parse(parser, (const char *)document.data, (int)document.size, XML_TRUE) == XML_STATUS_OK) {
        *root = builder.root;
    } else {
        status =
            error_set(error, RB_INVALID, "the XML cannot be read at line %lu, column %lu: %s",
                      XML_GetCurrentLineNumber(parser), XML_GetCurrentColumnNumber(parser) + 1,
                      builder.refusal.code != RB_OK ? builder.refusal.text : XML_ErrorString(XML_GetErrorCode(parser)));
        xml_free(builder.root);
    }
    XML_ParserFree(parser);
    return status;
}

void xml_free(struct xml_element *root)
{
    for (struct xml_element *next; root != NULL; root = next) {
        next = root->next;
        xml_free(root->first_child);
        free(root->name);
        free(root->type);
        buffer_free(&root->text);
        free(root);
    }
}

static const struct xml_element *find_from(const struct xml_element *element, const char *name)
{
    while (element != NULL && strcmp(element->name, name) != 0)
        element = element->next;
    return element;
}

const struct xml_element *xml_child(const struct xml_element *parent, const char *name)
{
    return parent != NULL ? find_from(parent->first_child, name) : NULL;
}

const struct xml_element *xml_next(const struct xml_element *element)
{
    return element != NULL ? find_from(element->next, element->name) : NULL;
}

struct bytes xml_text(const struct xml_element *element)
{
    return element != NULL ? buffer_bytes(&element->text) : (struct bytes){0};
}

struct bytes xml_token(const struct xml_element *element)
{
    /* Below the space, XML holds nothing but white space. */
    struct bytes text = xml_text(element);
    while (text.size > 0 && text.data[0] <= ' ')
        text = bytes_after(text, 1);
    while (text.size > 0 && text.data[text.size - 1] <= ' ')
        text.size--;
    return text;
}

/* NULL for a character that stands for itself. */
static const char *escape_of(int32_t character)
{
    switch (character) {
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '&':
        return "&amp;";
    case '"':
        return "&quot;";
    case '\r': /* a reader would turn it into a line feed */
        return "&#13;";
    case '\t':
    case '\n':
        return NULL;
    default:
        return character < ' ' || character == 0xfffe || character == 0xffff ? UTF8_REPLACEMENT : NULL;
    }
}

void xml_put_escaped(struct buffer *out, struct bytes text)
{
    while (text.size > 0) {
        int32_t character;
        struct bytes encoded = utf8_take(&text, &character);
        const char *escape = escape_of(character);
        buffer_put(out, escape != NULL ? bytes_of_text(escape) : encoded);
    }
}

void xml_put_bytes(struct buffer *out, const char *name, struct bytes text)
{
    buffer_put_format(out, "<%s>", name);
    xml_put_escaped(out, text);
    buffer_put_format(out, "</%s>", name);
}

void xml_put_text(struct buffer *out, const char *name, const char *text)
{
    xml_put_bytes(out, name, bytes_of_text(text));
}

void xml_put_number(struct buffer *out, const char *name, uint64_t number)
{
    buffer_put_format(out, "<%s>%" PRIu64 "</%s>", name, number, name);
}
