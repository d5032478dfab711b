#include "broker/admin/tenants.h"

#include "broker/admin/api.h"

static exchange_step *const FOR_ALL[] = {api_show_me, api_list_settings, NULL};
static exchange_step *const FOR_LISTENERS[] = {api_list,          api_show,        api_list_flows,  api_receive,
                                               api_settle,        api_browse,      api_tally,       api_tail,
                                               api_show_message,  api_show_body,   api_list_sweeps, api_show_sweep,
                                               api_list_sessions, api_list_relays, api_show_relay,  NULL};
static exchange_step *const FOR_MANAGERS[] = {api_show_activity,
                                              api_list_clients,
                                              api_replace_rules,
                                              api_purge,
                                              api_redrive,
                                              api_cancel_sweep,
                                              api_edit_message,
                                              api_delete_message,
                                              api_release_message,
                                              api_activate_message,
                                              api_move_message,
                                              api_release_session,
                                              NULL};
/* The namespace itself, and its keys, are the operators'. */
static exchange_step *const FOR_MANAGERS_WITHIN[] = {api_create,     api_update,     api_delete,
                                                     api_list_keys,  api_show_key,   api_create_key,
                                                     api_rotate_key, api_delete_key, NULL};

static bool is_among(exchange_step *handler, exchange_step *const *list)
{
    while (*list != NULL && *list != handler)
        list++;
    return *list != NULL;
}

unsigned tenant_rights_needed(exchange_step *handler, enum target_kind kind, bool names_namespace)
{
    if (is_among(handler, FOR_ALL))
        return RIGHT_SEND | RIGHT_LISTEN;
    if (!names_namespace)
        return handler == api_try_rule ? RIGHT_LISTEN : 0;
    if (handler == api_send)
        return kind == TARGET_SUBSCRIPTION ? RIGHT_MANAGE : RIGHT_SEND;
    if (is_among(handler, FOR_LISTENERS))
        return RIGHT_LISTEN;
    if (is_among(handler, FOR_MANAGERS) || (kind != TARGET_NAMESPACE && is_among(handler, FOR_MANAGERS_WITHIN)))
        return RIGHT_MANAGE;
    return 0;
}

bool tenant_is_asking(const struct exchange *exchange)
{
    struct bytes token = http_request_header(exchange->request, "Authorization");
    return bytes_start_with(token, bytes_of_text("SharedAccessSignature")) ||
           (token.size > 0 && memchr(token.data, '.', token.size) != NULL);
}

static enum chore chore_of(const struct exchange *exchange, exchange_step *handler)
{
    if (handler == api_send || handler == api_receive || handler == api_settle)
        return CHORE_HTTP;
    bool is_of_target = handler == api_create || handler == api_update || handler == api_delete;
    return exchange_admin_chore(exchange, is_of_target && TARGET_KINDS[exchange->kind].level == LEVEL_ENTITY);
}

bool tenant_admit(struct exchange *exchange, unsigned rights, exchange_step *handler)
{
    if (!exchange_authorize(exchange, "", rights))
        return false;
    const struct name_space *own = catalog_namespace(gateway_catalog(exchange->gateway), exchange->grant.namespace_id);
    struct bytes named = buffer_bytes(&exchange->parameters[LEVEL_NAMESPACE]);
    if (exchange->names_namespace && !bytes_equal_ignoring_case(named, bytes_of_text(own->name))) {
        struct error error;
        error_set(&error, RB_UNAUTHORIZED, "the credential is for the namespace '%s' alone", own->name);
        exchange_refuse(exchange, 401, exchange_challenge(exchange), &error);
        return false;
    }
    return !exchange_awaits_admission(exchange, own->id, chore_of(exchange, handler));
}
