#include "broker/cli/init/plan.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/quantity.h"
#include "broker/model/names.h"

enum { PLAN_FORMAT = 1, HOST_LENGTH_MAX = 253, LABEL_LENGTH_MAX = 63, LIFETIME_MS_MIN = 1000 };

bool host_is_address(const char *host)
{
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

/* RFC 1123, which Java holds certificates to. A last label of digits alone is a mistyped address. */
static bool is_host_name(const char *host)
{
    for (const char *label = host;; label++) {
        size_t length = 0;
        while (isalnum((uint8_t)label[length]) || label[length] == '-')
            length++;
        if (length == 0 || length > LABEL_LENGTH_MAX || label[0] == '-' || label[length - 1] == '-')
            return false;
        if (label[length] != '.')
            return label[length] == '\0' && strspn(label, "0123456789") < length && strlen(host) <= HOST_LENGTH_MAX;
        label += length;
    }
}

static enum status check_host(const char *host, bool wildcard_allowed, struct error *error)
{
    if (host_is_address(host) || is_host_name(wildcard_allowed && strncmp(host, "*.", 2) == 0 ? host + 2 : host))
        return RB_OK;
    return error_set(error, RB_INVALID, "'%s' is not a host name or an IP address%s", host,
                     strchr(host, ':') != NULL ? ": write it without a scheme, port or brackets" : "");
}

static enum status take_texts(json_object *file, const char *key, struct texts *texts, struct error *error)
{
    json_object *array;
    if (json_optional(file, key, json_type_array, &array, error) != RB_OK)
        return error->code;
    texts->list = memory_zeroed(json_member_length(file, key) + 1, sizeof *texts->list);
    for (; texts->count < json_member_length(file, key); texts->count++) {
        json_object *element = json_member_element(file, key, texts->count);
        if (!json_object_is_type(element, json_type_string))
            return error_set(error, RB_INVALID, "'%s' must list JSON strings", key);
        texts->list[texts->count] = json_object_get_string(element);
    }
    return RB_OK;
}

static enum status take_port(const struct plan *plan, json_object *value, uint16_t *port, struct error *error)
{
    uint64_t number;
    if (number_parse(value != NULL ? json_object_get_string(value) : "", 1, UINT16_MAX, &number, error) != RB_OK)
        return error_wrap(error, "a port");
    for (size_t i = 0; i < plan->port_count; i++)
        if (plan->ports[i] == number)
            return error_set(error, RB_INVALID, "the port %" PRIu64 " is used twice", number);
    *port = (uint16_t)number;
    return RB_OK;
}

static enum status take_ports(struct plan *plan, struct error *error)
{
    size_t count = json_member_length(plan->file, "ports");
    if (count == 0 || count > ARRAY_LENGTH(plan->ports))
        return error_set(error, RB_INVALID, "a node has from 1 to %zu ports for clients", ARRAY_LENGTH(plan->ports));
    for (; plan->port_count < count; plan->port_count++)
        if (take_port(plan, json_member_element(plan->file, "ports", plan->port_count), &plan->ports[plan->port_count],
                      error) != RB_OK)
            return error->code;
    return take_port(plan, json_object_object_get(plan->file, "peer_port"), &plan->peer_port, error);
}

static enum status take_node(struct plan *plan, json_object *entry, struct error *error)
{
    uint64_t id = json_member_number(entry, "id");
    const char *host = json_member_text(entry, "host");
    if (id > NODES_MAX || id <= (plan->node_count > 0 ? plan->nodes[plan->node_count - 1].id : 0))
        return error_set(error, RB_INVALID, "the nodes' ids must rise from 1 to at most %d", NODES_MAX);
    if (json_check_keys(entry, (const char *[]){"id", "host", "zone", NULL}, error) != RB_OK ||
        check_host(host, false, error) != RB_OK)
        return error->code;
    plan->nodes[plan->node_count++] = (struct planned_node){(uint32_t)id, host, json_member_text(entry, "zone")};
    return RB_OK;
}

static enum status take_names(struct plan *plan, struct error *error)
{
    if (take_texts(plan->file, "public_names", &plan->public_names, error) != RB_OK ||
        take_texts(plan->file, "listen", &plan->addresses, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < plan->public_names.count; i++)
        if (check_host(plan->public_names.list[i], true, error) != RB_OK)
            return error_wrap(error, "a public name");
    for (size_t i = 0; i < plan->addresses.count; i++)
        if (!host_is_address(plan->addresses.list[i]))
            return error_set(error, RB_INVALID, "cannot listen on '%s': it is no IP address", plan->addresses.list[i]);
    for (size_t i = 0; i < json_member_length(plan->file, "nodes"); i++)
        if (take_node(plan, json_member_element(plan->file, "nodes", i), error) != RB_OK)
            return error->code;
    return RB_OK;
}

enum status plan_set_lifetime(struct plan *plan, const char *duration, struct error *error)
{
    if (duration_parse(duration, &plan->lifetime_ms, error) != RB_OK)
        return error_wrap(error, "the certificates' lifetime");
    if (plan->lifetime_ms < LIFETIME_MS_MIN)
        return error_set(error, RB_INVALID, "the certificates' lifetime is less than a second");
    return RB_OK;
}

/* Options and a file that someone has edited get the same checks. */
static enum status take_file(struct plan *plan, struct error *error)
{
    static const char *const keys[] = {"format",   "cluster",      "nodes",    "public_names", "listen",
                                       "ports",    "peer_port",    "data_dir", "settings",     "valid_for",
                                       "operator", "token_sha256", NULL};
    if (json_member_number(plan->file, "format") != PLAN_FORMAT)
        return error_set(error, RB_UNSUPPORTED, "it is not from this version of `raftbus init`");
    plan->cluster = json_member_text(plan->file, "cluster");
    plan->data_dir = json_member_text(plan->file, "data_dir");
    plan->operator_name = json_member_text(plan->file, "operator");
    plan->token_sha256 = json_member_text(plan->file, "token_sha256");
    if (cluster_id_check(plan->cluster, error) != RB_OK)
        return error_wrap(error, "the cluster's id");
    if (json_check_keys(plan->file, keys, error) != RB_OK ||
        operator_name_check(bytes_of_text(plan->operator_name), error) != RB_OK || take_names(plan, error) != RB_OK ||
        take_ports(plan, error) != RB_OK || take_texts(plan->file, "settings", &plan->settings, error) != RB_OK)
        return error->code;
    return plan_set_lifetime(plan, json_member_text(plan->file, "valid_for"), error);
}

enum status plan_read(struct plan *plan, const char *path, struct error *error)
{
    if (json_read_file(path, &plan->file, error) != RB_OK)
        return error->code;
    return take_file(plan, error) == RB_OK ? RB_OK : error_wrap(error, "%s", path);
}

enum status plan_add_node(struct plan *plan, const char *host, const char *zone, struct error *error)
{
    json_object *entry = json_append_object(json_member(plan->file, "nodes", json_type_array));
    json_set_number(entry, "id", plan->node_count > 0 ? plan->nodes[plan->node_count - 1].id + 1 : 1);
    json_set_text(entry, "host", host);
    json_set_text(entry, "zone", zone);
    return take_node(plan, entry, error);
}

/* Each use of the option may hold several values, with one of the separators between. */
static void set_list(json_object *file, const char *key, const struct texts *uses, const char *separators)
{
    json_object *array = json_set_array(file, key);
    for (size_t i = 0; i < uses->count; i++) {
        char *copy = text_copy(uses->list[i]), *rest = copy;
        while (rest != NULL)
            json_object_array_add(array, json_object_new_string(strsep(&rest, separators)));
        free(copy);
    }
}

static enum status add_hosts(struct plan *plan, const struct invocation *invocation, struct error *error)
{
    const char **hosts = invocation->words.list + 1;
    size_t count = invocation->words.count - 1;
    json_object *given = json_object_new_object();
    set_list(given, "zones", &invocation->options[OPTION_ZONE], ",");
    size_t zone_count = json_member_length(given, "zones");
    enum status status =
        zone_count == 0 || zone_count == count
            ? RB_OK
            : error_set(error, RB_INVALID, "--zone names %zu for %zu hosts: give one for each, in order", zone_count,
                        count);
    for (size_t i = 0; i < count && status == RB_OK; i++) {
        const char *zone = zone_count > 0 ? json_object_get_string(json_member_element(given, "zones", i)) : "";
        status = plan_add_node(plan, hosts[i], zone, error);
        for (size_t earlier = 0; earlier < i && status == RB_OK; earlier++)
            if (strcasecmp(hosts[earlier], hosts[i]) == 0)
                status = error_set(error, RB_INVALID, "the host %s is named twice", hosts[i]);
    }
    json_object_put(given);
    return status;
}

enum status plan_make(struct plan *plan, const struct invocation *invocation, const char *cluster,
                      const char *token_sha256, struct error *error)
{
    const struct texts *options = invocation->options, standard_ports = {(const char *[]){"5671,443"}, 1};
    json_object *file = plan->file = json_object_new_object();
    json_set_number(file, "format", PLAN_FORMAT);
    json_set_text(file, "cluster", cluster);
    json_set_array(file, "nodes");
    set_list(file, "public_names", &options[OPTION_PUBLIC_NAME], ",");
    set_list(file, "listen", &options[OPTION_LISTEN], ",");
    set_list(file, "ports", invocation_has(invocation, OPTION_PORTS) ? &options[OPTION_PORTS] : &standard_ports, ",");
    json_set_text(file, "peer_port", invocation_value(invocation, OPTION_PEER_PORT, "7671"));
    json_set_text(file, "data_dir", invocation_value(invocation, OPTION_DATA_DIR, "/var/lib/raftbus"));
    set_list(file, "settings", &options[OPTION_SET], "");
    json_set_text(file, "valid_for", invocation_value(invocation, OPTION_VALID_FOR, "730d"));
    json_set_text(file, "operator", invocation_value(invocation, OPTION_OPERATOR, "admin"));
    json_set_text(file, "token_sha256", token_sha256);
    return take_file(plan, error) == RB_OK ? add_hosts(plan, invocation, error) : error->code;
}

void plan_free(struct plan *plan)
{
    json_object_put(plan->file);
    free(plan->public_names.list);
    free(plan->addresses.list);
    free(plan->settings.list);
}
