#include "broker/admin/atom/service.h"

#include "broker/admin/atom/elements.h"
#include "broker/admin/atom/path.h"
#include "broker/admin/atom/read.h"
#include "broker/admin/atom/reply.h"
#include "broker/gateway/access.h"
#include "proto/atom/envelope.h"

static void set_name(struct exchange *exchange, enum target_level level, struct bytes name)
{
    exchange->parameters[level].size = 0;
    buffer_put(&exchange->parameters[level], name);
}

/* The Go SDK signs a forwarding target's bare name, whose first segment would pass for a host. */
static void read_bare_scope(struct bytes token, const char *name, struct grant *grant)
{
    struct sas_token parsed;
    struct resource_path signed_text;
    if (sas_parse(token, &parsed, &(struct error){0}) == RB_OK &&
        resource_unescape(parsed.signed_resource, signed_text.text, sizeof signed_text.text) &&
        bytes_equal_ignoring_case(bytes_of_text(signed_text.text), bytes_of_text(name)))
        grant->scope = signed_text;
}

static enum status check_supplement(const struct exchange *exchange, const char *header, const char *name,
                                    struct error *error)
{
    struct grant grant;
    if (exchange_verify(exchange, header, name, &grant, error) != RB_OK)
        return error->code;
    read_bare_scope(http_request_header(exchange->request, header), name, &grant);
    enum status status = exchange_demand(exchange, &grant, name, RIGHT_MANAGE, error);
    grant_free(&grant);
    return status;
}

/* Whoever starts forwarding must be able to manage the other end too. */
static enum status check_forwarding(struct exchange *exchange, const struct target *present, const struct draft *draft,
                                    enum setting_id id, struct error *error)
{
    const char *name = draft->forward_room[id - SETTING_FORWARD_TO].text;
    const char *header =
        id == SETTING_FORWARD_TO ? "ServiceBusSupplementaryAuthorization" : "ServiceBusDlqSupplementaryAuthorization";
    if (name[0] == '\0' ||
        (present != NULL && bytes_equal_ignoring_case(settings_text(present->settings, id), bytes_of_text(name))))
        return RB_OK;
    if (exchange_demand(exchange, &exchange->grant, name, RIGHT_MANAGE, error) != RB_OK &&
        check_supplement(exchange, header, name, error) != RB_OK)
        return error_wrap(error, "%s", SETTING_ELEMENTS[id]);
    const struct name_space *space =
        catalog_namespace(gateway_catalog(exchange->gateway), exchange->grant.namespace_id);
    if (catalog_find_messaging_entity(space, bytes_of_text(name)) == NULL)
        return error_set(error, RB_NOT_FOUND, "%s: there is no queue or topic '%s'", SETTING_ELEMENTS[id], name);
    return RB_OK;
}

/* The Java SDK strips the time to live from every update of a subscription, while .NET leaves it out to mean
 * "infinite". Only the client's name tells the two apart. */
static void keep_stripped_time_to_live(const struct exchange *exchange, const struct xml_element *description,
                                       const struct target *present, struct draft *draft)
{
    static const char java[] = "azsdk-java-";
    struct bytes agent = http_request_header(exchange->request, "User-Agent");
    if (agent.size > 0 && memmem(agent.data, agent.size, java, strlen(java)) != NULL &&
        xml_child(description, SETTING_ELEMENTS[SETTING_TIME_TO_LIVE]) == NULL)
        draft->settings.values[SETTING_TIME_TO_LIVE] = present->settings->values[SETTING_TIME_TO_LIVE];
}

/* `found` is what an update replaces, or the parent of what is created. */
static void change(struct exchange *exchange, const struct xml_element *description, const struct target *found)
{
    enum target_kind kind = exchange->kind;
    const struct target *present = found->kind == kind ? found : NULL;
    struct bytes name = buffer_bytes(&exchange->parameters[TARGET_KINDS[kind].level]);
    struct draft draft;
    draft_init(&draft, NULL);
    struct error error;
    enum status status = atom_read_description(description, kind, present, &draft, &error);
    for (enum setting_id id = SETTING_FORWARD_TO; id <= SETTING_FORWARD_DEAD_LETTERS_TO && status == RB_OK; id++)
        status = check_forwarding(exchange, present, &draft, id, &error);
    if (kind == TARGET_RULE)
        draft.rule.name = name;
    if (kind == TARGET_SUBSCRIPTION && present != NULL)
        keep_stripped_time_to_live(exchange, description, present, &draft);

    if (status == RB_NOT_FOUND) /* a 404 would say that it is this entity which is missing */
        exchange_refuse(exchange, 400, NULL, &error);
    else if (status != RB_OK)
        exchange_fail(exchange, &error);
    else if (present != NULL)
        target_update(exchange->gateway, present, 0, &draft, exchange_then_describe(exchange, atom_reply_updated));
    else
        target_create(exchange->gateway, found, kind, name, &draft,
                      exchange_then_describe(exchange, atom_reply_created));
    draft_free(&draft);
}

static enum status read_condition(const struct http_request *request, bool *updating, struct error *error)
{
    struct bytes condition = http_request_header(request, "If-Match");
    *updating = condition.size > 0;
    if (*updating && !bytes_equal_text(condition, "*") && !bytes_equal_text(condition, "\"*\""))
        return error_set(error, RB_INVALID, "If-Match takes only *, which asks for an update");
    return RB_OK;
}

static void put(struct exchange *exchange, const struct atom_path *path)
{
    bool updating;
    struct xml_element *root = NULL;
    const struct xml_element *description = NULL;
    struct error error;
    if (read_condition(exchange->request, &updating, &error) != RB_OK ||
        xml_parse(exchange->request->body, &root, &error) != RB_OK ||
        atom_find_description(root, &description, &error) != RB_OK ||
        atom_read_kind(description, path->kind, &exchange->kind, &error) != RB_OK) {
        exchange_fail(exchange, &error);
    } else {
        /* The Go SDK may name a rule in the body alone. */
        struct bytes name = xml_token(xml_child(description, "Name"));
        if (path->is_list)
            set_name(exchange, LEVEL_RULE, name.size > 0 ? name : bytes_of_text(RULE_DEFAULT_NAME));
        if (path->is_list && exchange->races_lost == 0)
            audit_detail(&exchange->audit, "rule", buffer_bytes(&exchange->parameters[LEVEL_RULE]));
        struct target found;
        if (exchange_find(exchange, updating ? exchange->kind : TARGET_KINDS[exchange->kind].parent, &found))
            change(exchange, description, &found);
    }
    xml_free(root);
}

static bool method_is(const struct exchange *exchange, const char *method)
{
    return strcmp(exchange->request->method, method) == 0;
}

static void dispatch(struct exchange *exchange, const struct atom_path *path)
{
    bool is_changeable = !path->is_list && path->kind != TARGET_NAMESPACE;
    struct target target;
    if (path->kind == TARGET_ENTITY && !method_is(exchange, "PUT") &&
        exchange_look(exchange, TARGET_RELAY, &target, &(struct error){0}) == RB_OK) {
        exchange_fail(exchange, &(struct error){RB_INVALID, "this is a relay, which only `raftbus relay` administers"});
    } else if (http_request_is_read(exchange->request) && path->is_list) {
        atom_reply_page(exchange, path->whole.text);
    } else if (http_request_is_read(exchange->request)) {
        atom_reply_found(exchange);
    } else if (method_is(exchange, "PUT") && (is_changeable || path->kind == TARGET_RULE)) {
        put(exchange, path);
    } else if (method_is(exchange, "DELETE") && is_changeable) {
        if (exchange_find(exchange, path->kind, &target))
            target_delete(exchange->gateway, &target, exchange_then(exchange, atom_reply_deleted));
    } else {
        exchange_refuse(exchange, 405, is_changeable ? "Allow: GET, PUT, DELETE\r\n" : "Allow: GET\r\n",
                        &(struct error){RB_NOT_ALLOWED, "this path does not take this method"});
    }
}

static unsigned rights_needed(const struct exchange *exchange, const struct atom_path *path)
{
    if (path->kind == TARGET_RULE)
        return RIGHT_LISTEN;
    return http_request_is_read(exchange->request) ? RIGHT_MANAGE | RIGHT_DESCRIBE : RIGHT_MANAGE;
}

void atom_serve(struct exchange *exchange)
{
    struct atom_path path;
    struct error error;
    if (atom_path_parse(exchange->request->path, &path, &error) != RB_OK) {
        exchange_fail(exchange, &error);
        return;
    }
    if (path.whole.text[0] == '\0' && http_request_is_read(exchange->request)) {
        atom_reply_nothing(exchange);
        return;
    }
    /* A node that is behind may not have heard that the key or the role is gone. */
    if (!http_request_is_read(exchange->request) && exchange_awaits_catalog(exchange))
        return;
    if (!exchange_authorize(exchange, path.whole.text, rights_needed(exchange, &path)))
        return;
    enum chore chore = exchange_admin_chore(exchange, TARGET_KINDS[path.kind].level == LEVEL_ENTITY);
    if (exchange_awaits_admission(exchange, exchange->grant.namespace_id, chore))
        return;
    path.names[LEVEL_NAMESPACE] =
        bytes_of_text(catalog_namespace(gateway_catalog(exchange->gateway), exchange->grant.namespace_id)->name);
    for (enum target_level level = 0; level < LEVEL_COUNT; level++)
        set_name(exchange, level, path.names[level]);
    exchange->kind = path.kind;
    exchange->sees_keys = exchange_demand(exchange, &exchange->grant, path.whole.text, RIGHT_MANAGE, &error) == RB_OK;
    dispatch(exchange, &path);
}
