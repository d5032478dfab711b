/* The handlers of the JSON API, which docs/api.md describes. */
#pragma once

#include "broker/admin/exchange.h"

exchange_step api_live, api_health, api_show_drain, api_begin_drain, api_undo_drain, api_finalize_upgrade;
exchange_step api_show_cluster, api_found_cluster;
exchange_step api_metrics, api_show_activity, api_list_clients, api_list_flows;
exchange_step api_show_me, api_list_settings;
exchange_step api_verify, api_show_verification, api_recover, api_show_recovery;
exchange_step api_list_nodes, api_show_node, api_add_node, api_update_node, api_remove_node;
exchange_step api_list_certificates, api_list_operators, api_create_operator, api_revoke_operator;
exchange_step api_list_namespaces, api_show_namespace, api_create_namespace, api_update_namespace;
/* For queues, topics, subscriptions and rules alike. */
exchange_step api_list, api_show, api_create, api_update, api_delete;
/* With their listeners, and with the dynamic ones. */
exchange_step api_list_relays, api_show_relay;
/* For the authorization rules of a namespace, queue or topic. The key's name follows its owner's in the path. */
exchange_step api_list_keys, api_show_key, api_create_key, api_rotate_key, api_delete_key;

exchange_step api_show_perimeter, api_update_perimeter;
exchange_step api_list_issuers, api_show_issuer, api_add_issuer, api_update_issuer, api_remove_issuer;
exchange_step api_list_roles, api_assign_role, api_remove_role;
exchange_step api_list_webhooks, api_create_webhook, api_delete_webhook;

exchange_step api_run_backup_errands;
exchange_step api_refuse_faults, api_find_victim, api_expire_locks, api_sample_messages;
exchange_step api_introduce_cluster, api_probe_primary;
exchange_step api_show_pairing, api_pair, api_unpair, api_promote, api_suspend_pairing, api_resume_pairing;

/* For the messages of a queue, topic or subscription. A message, sweep or session follows its owner in the path. */
exchange_step api_browse, api_tally, api_tail, api_show_message, api_show_body;
exchange_step api_send, api_upload, api_receive, api_settle, api_adopt;
exchange_step api_edit_message, api_delete_message, api_release_message, api_activate_message, api_move_message;
exchange_step api_purge, api_redrive, api_list_sweeps, api_show_sweep, api_cancel_sweep;
exchange_step api_list_sessions, api_release_session;
exchange_step api_try_rule, api_replace_rules;

exchange_step api_reply_deleted;

/* Like `exchange_find`, but a name that nothing can have is RB_INVALID. */
bool api_find(struct exchange *exchange, enum target_kind kind, struct target *target);

/* The request's body, for the caller to release; no body reads as {}. It may hold only the `known` keys, a
 * NULL-terminated list. After NULL the exchange has been dealt with. */
json_object *api_read_body(struct exchange *exchange, const char *const *known);
/* Likewise for the query, whose values are all strings. */
json_object *api_read_query(struct exchange *exchange, const char *const *known);
/* For a request that takes no arguments. After false the exchange has been dealt with. */
bool api_read_empty_body(struct exchange *exchange);
/* The first name in the path. After 0 the exchange has been dealt with. */
uint32_t api_read_node_id(struct exchange *exchange);

/* Leaves `*text` alone if the body lacks that member. It is borrowed from the body. */
enum status api_read_text(json_object *body, const char *key, const char **text, struct error *error);
/* Likewise for the member "ca", which must be certificates in PEM, or empty. */
enum status api_read_authorities(json_object *body, const char **pem, struct error *error);

/* Where `raftbus dev` takes requests of its own, for the caller to free. NULL on a production node. */
char *api_dev_origin(struct exchange *exchange);

void api_describe_namespace(json_object *described, const struct name_space *space);
/* A target's name, times and settings, for the caller to release. */
json_object *api_describe(const struct target *target);
/* Adds the member "counts". */
void api_describe_counts(json_object *owner, const struct target *target, const struct entity_counts *counts);
/* Adds the member "access". */
void api_describe_perimeter(json_object *described, const struct perimeter *perimeter);
/* Adds the member "keys". */
void api_describe_keys(json_object *described, const struct target *owner);
/* Adds the cluster's "version" and "pending_version". */
void api_describe_versions(json_object *described, struct exchange *exchange);
/* Adds a node's "draining", "release" and "version". */
void api_describe_release(json_object *described, struct exchange *exchange, uint32_t node);
