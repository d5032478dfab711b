/* Renewing a kit's certificates, and replacing its CA in three steps. Each step that is cut short can be run again. */
#include <errno.h>
#include <unistd.h>

#include "broker/cli/commands.h"
#include "broker/cli/init/furnish.h"
#include "broker/cli/terminal.h"

typedef enum status kit_step(struct kit *kit, const struct invocation *invocation, struct error *error);

static enum status reissue(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    if (kit_load_server(kit, invocation, error) != RB_OK || kit_save_server(kit, error) != RB_OK ||
        furnish_trust(kit, error) != RB_OK)
        return error->code;
    for (const struct planned_node *node = kit->plan.nodes; node < kit->plan.nodes + kit->plan.node_count; node++)
        if (kit_has(kit, node->id, "") && furnish_certificates(kit, node, error) != RB_OK)
            return error->code;
    return RB_OK;
}

static enum status renew(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    const char *lifetime = invocation_value(invocation, OPTION_VALID_FOR, NULL);
    if ((lifetime != NULL && plan_set_lifetime(&kit->plan, lifetime, error) != RB_OK) ||
        kit_load_authorities(kit, KIT_AUTHORITY, error) != RB_OK || reissue(kit, invocation, error) != RB_OK)
        return error->code;
    return invocation_has(invocation, OPTION_CERTIFICATE) ? furnish_context(kit, NULL, error) : RB_OK;
}

static bool same_key(const X509 *a, const X509 *b)
{
    return EVP_PKEY_eq(X509_get0_pubkey(a), X509_get0_pubkey(b)) == 1;
}

/* The CA in force may have expired, so only its certificate is read. */
static enum status make_next_authority(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    if (kit_choose_authority(kit, invocation, &kit->authority, error) != RB_OK ||
        tls_certificates_read(kit_path(kit, 0, KIT_AUTHORITY).text, &kit->other, error) != RB_OK ||
        furnish_try_authority(kit, error) != RB_OK)
        return error->code;
    if (same_key(tls_identity_certificate(&kit->authority->identity), sk_X509_value(kit->other, 0)))
        return error_set(error, RB_INVALID, "the new CA has the same key as the old one");
    struct folder_path path = kit_path(kit, 0, KIT_NEXT_AUTHORITY);
    return tls_identity_write(&kit->authority->identity, path.text, path.text, error);
}

static enum status add_authority(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    bool added = kit_has(kit, 0, KIT_NEXT_AUTHORITY);
    if (!added && kit_has(kit, 0, KIT_OLD_AUTHORITY))
        return error_set(error, RB_NOT_ALLOWED, "the last rotation is not finished: run `raftbus ca drop` first");
    if (added && invocation_has(invocation, OPTION_CA))
        return error_set(error, RB_EXISTS, "a new CA has been added already: to take another, delete %s",
                         kit_path(kit, 0, KIT_NEXT_AUTHORITY).text);
    if (kit_load_server(kit, invocation, error) != RB_OK ||
        (added ? kit_load_authorities(kit, KIT_NEXT_AUTHORITY, error) : make_next_authority(kit, invocation, error)) !=
            RB_OK)
        return error->code;
    return furnish_trust(kit, error);
}

/* Every node's certificates, from the cluster that the kit's context or --context leads to. */
static enum status take_stock(const struct kit *kit, const struct invocation *invocation, json_object **stock,
                              struct error *error)
{
    struct folder_path own = kit_path(kit, 0, KIT_CONTEXT);
    const char *path = command_context_path(invocation);
    struct context context;
    if (context_load(path != NULL && path[0] != '\0' ? path : own.text, &context, error) != RB_OK)
        return error->code;
    struct api_client *client = api_client_new(&context);
    enum status status = certificate_list(invocation, client, stock, error);
    api_client_free(client);
    context_free(&context);
    if (status == RB_OK && json_member_length(*stock, "unreachable") > 0)
        return error_set(error, RB_BUSY, "node %d is unreachable",
                         json_object_get_int(json_member_element(*stock, "unreachable", 0)));
    return status;
}

/* Whether the node has a certificate in that use with this value. */
static bool node_has(const json_object *stock, uint64_t node, const char *use, const char *key, const char *value)
{
    for (size_t i = 0; i < json_member_length(stock, "certificates"); i++) {
        const json_object *certificate = json_member_element(stock, "certificates", i);
        if (json_member_number(certificate, "node") == node && strcmp(json_member_text(certificate, "use"), use) == 0 &&
            strcmp(json_member_text(certificate, key), value) == 0)
            return true;
    }
    return false;
}

/* `old` is NULL while it may still be in use. */
static enum status check_stock(const json_object *stock, X509 *new, X509 *old, struct error *error)
{
    struct tls_label new_label = tls_certificate_label(new), old_label = tls_certificate_label(old != NULL ? old : new);
    for (size_t i = 0; i < json_member_length(stock, "certificates"); i++) {
        uint64_t node = json_member_number(json_member_element(stock, "certificates", i), "node");
        if (!node_has(stock, node, "peer-ca", "sha256", new_label.fingerprint))
            return error_set(error, RB_BUSY, "node %" PRIu64 " does not trust the new CA yet: copy its files", node);
        if (old != NULL && (node_has(stock, node, "peer", "authority_key_id", old_label.key_id) ||
                            node_has(stock, node, "server", "authority_key_id", old_label.key_id)))
            return error_set(error, RB_BUSY, "node %" PRIu64 " still has a certificate of the old CA: copy its files",
                             node);
    }
    return RB_OK;
}

static enum status check_nodes(const struct kit *kit, const struct invocation *invocation, X509 *old,
                               struct error *error)
{
    if (invocation_has(invocation, OPTION_UNCHECKED))
        return RB_OK;
    json_object *stock = NULL;
    enum status status = take_stock(kit, invocation, &stock, error);
    if (status == RB_OK)
        status = check_stock(stock, tls_identity_certificate(&kit->authority->identity), old, error);
    json_object_put(stock);
    return status == RB_OK ? RB_OK
                           : error_wrap(error, "this step is not known to be safe (--unchecked takes it anyway)");
}

static enum status switch_authority(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    if (!kit_has(kit, 0, KIT_NEXT_AUTHORITY))
        return error_set(error, RB_NOT_ALLOWED, "there is no new CA to switch to: the next step is `raftbus ca %s`",
                         kit_has(kit, 0, KIT_OLD_AUTHORITY) ? "drop" : "add");
    if (kit_load_authorities(kit, KIT_NEXT_AUTHORITY, error) != RB_OK ||
        check_nodes(kit, invocation, NULL, error) != RB_OK ||
        command_confirm(invocation, error,
                        "Do all applications trust the new ca.pem, and may the old CA's key be deleted?") != RB_OK ||
        reissue(kit, invocation, error) != RB_OK ||
        tls_certificates_write(kit_path(kit, 0, KIT_OLD_AUTHORITY).text, kit->other, error) != RB_OK)
        return error->code;
    struct folder_path next = kit_path(kit, 0, KIT_NEXT_AUTHORITY);
    if (rename(next.text, kit_path(kit, 0, KIT_AUTHORITY).text) != 0)
        return error_set(error, RB_IO, "cannot rename %s: %s", next.text, strerror(errno));
    return RB_OK;
}

static enum status drop_authority(struct kit *kit, const struct invocation *invocation, struct error *error)
{
    bool added = kit_has(kit, 0, KIT_NEXT_AUTHORITY);
    if (added || !kit_has(kit, 0, KIT_OLD_AUTHORITY))
        return error_set(error, RB_NOT_ALLOWED, "there is no old CA to drop: the next step is `raftbus ca %s`",
                         added ? "switch" : "add");
    if (kit_load_authorities(kit, KIT_AUTHORITY, error) != RB_OK ||
        check_nodes(kit, invocation, sk_X509_value(kit->other, 0), error) != RB_OK ||
        kit_load_server(kit, invocation, error) != RB_OK ||
        command_confirm(invocation, error, "Drop the old CA, so that nothing that it signed is trusted?") != RB_OK)
        return error->code;
    tls_certificates_free(kit->other);
    kit->other = NULL;
    struct folder_path old = kit_path(kit, 0, KIT_OLD_AUTHORITY);
    if (furnish_trust(kit, error) != RB_OK)
        return error->code;
    return unlink(old.text) == 0 ? RB_OK : error_set(error, RB_IO, "cannot delete %s: %s", old.text, strerror(errno));
}

static enum status take_step(const struct invocation *invocation, kit_step *step, const char *done, const char *next,
                             struct error *error)
{
    struct kit kit;
    kit_init(&kit, invocation);
    enum status status = kit_open(&kit, error) == RB_OK ? step(&kit, invocation, error) : error->code;
    if (status == RB_OK) {
        printf("%s\n\nCopy the files to the nodes, which take them up by themselves:\n", done);
        for (size_t i = 0; i < kit.plan.node_count; i++)
            if (kit_has(&kit, kit.plan.nodes[i].id, ""))
                furnish_print_copy(&kit, &kit.plan.nodes[i], false);
        puts(next);
    }
    kit_close(&kit);
    return status;
}

enum status certificate_renew_run(const struct invocation *invocation, struct error *error)
{
    return take_step(invocation, renew, "Renewed the nodes' certificates.",
                     "Then see what is in use: raftbus certificate list", error);
}

enum status ca_add_run(const struct invocation *invocation, struct error *error)
{
    return take_step(invocation, add_authority, "Step 1 of 3: the new CA is trusted beside the old one.",
                     "Give the new ca.pem to every application and operator. Then: raftbus ca switch", error);
}

enum status ca_switch_run(const struct invocation *invocation, struct error *error)
{
    return take_step(invocation, switch_authority, "Step 2 of 3: the new CA has signed new certificates.",
                     "Then: raftbus ca drop", error);
}

enum status ca_drop_run(const struct invocation *invocation, struct error *error)
{
    return take_step(invocation, drop_authority, "Step 3 of 3: the old CA is dropped.",
                     "Give the new ca.pem to every application and operator, so that they stop trusting the old CA.",
                     error);
}
