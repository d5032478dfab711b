/* The operations of a $management node, and what they share. */
#pragma once

#include "broker/amqp/receive_link.h"
#include "broker/amqp/request.h"
#include "broker/gateway/transaction.h"

/* On success the request is the operation's to answer. */
typedef enum status operation_start(struct request *request, struct error *error);

/* message_operations.c */
operation_start renew_lock, update_disposition, peek_message, receive_by_sequence_number, schedule_message,
    cancel_scheduled_message, batch_delete_messages;
/* session_operations.c */
operation_start renew_session_lock, get_session_state, set_session_state, get_message_sessions;
/* rule_operations.c */
operation_start add_rule, remove_rule, enumerate_rules;

/* Each reads an entry of the request's body. RB_INVALID names it. */
enum status operation_read_integer(const struct request *request, const char *name, int64_t minimum, int64_t *integer,
                                   struct error *error);
/* An array or list of 1 to `count_max` elements. */
enum status operation_read_array(const struct request *request, const char *name, uint32_t count_max,
                                 struct amqp_value *array, struct error *error);

/* The session that the request names, by its link or its id, if this client holds it. */
struct held_session operation_find_session(const struct request *request);
/* The same, for an operation that needs it. RB_SESSION_LOCK_LOST. */
enum status operation_need_session(const struct request *request, struct receiver **receiver, struct error *error);

/* A `done` for an operation whose reply has no body. */
void operation_done(struct call *call, const struct error *failure);
/* Answers a step of a transaction unless it failed, and returns `status`. */
enum status operation_finish_step(struct request *request, enum status status);
/* For another `done`: answers with the failure, if there is one, and then returns true. */
bool operation_failed(struct call *call, const struct error *failure);

/* Write a key of the reply, and `results` as its value: a list, or an array of `result_count` bare elements. */
void operation_put_list(struct reply reply, const char *key, const struct request *request);
void operation_put_array(struct reply reply, const char *key, enum amqp_type type, const struct request *request);
