/* Changes to the operators. Each brings along those of the nodes' configs, which the catalog cannot see. */
#include "broker/catalog/change.h"

/* For the caller to free. */
static struct operators read_in_force(struct change_context *change)
{
    struct operators configured = {0};
    operators_read(change->reader, &configured);
    struct operators in_force = operators_in_force(&change->catalog->operators, &configured);
    operators_free(&configured);
    return in_force;
}

static size_t count_named(const struct operators *operators, struct bytes name)
{
    size_t count = 0;
    for (size_t i = 0; i < operators->count; i++)
        count += operator_is_named(&operators->list[i], name);
    return count;
}

enum status change_create_operator(struct change_context *change)
{
    struct bytes name = reader_sized(change->reader), token_hash = reader_take(change->reader, TOKEN_HASH_BYTES);
    struct operators in_force = read_in_force(change);
    size_t namesakes = count_named(&in_force, name), count = in_force.count;
    operators_free(&in_force);
    if (change_check_read(change) != RB_OK || operator_name_check(name, change->error) != RB_OK)
        return change->error->code;
    if (namesakes > 0)
        return error_set(change->error, RB_EXISTS, "the operator '%.*s' exists already", BYTES_FORMAT(name));
    if (count >= OPERATORS_MAX)
        return error_set(change->error, RB_QUOTA, "the cluster has %d operators, and takes no more", OPERATORS_MAX);

    struct operator_credential credential = {.created_ms = MAX(step_now_ms(change->step), 1)};
    bytes_copy(credential.name, name);
    bytes_copy(credential.token_hash, token_hash);
    operators_put(&change->catalog->operators, &credential);
    operator_save(change->state, &credential);
    change_notify(change, 0);
    return RB_OK;
}

/* One from a config must be remembered, or it would be in force again. */
static void withdraw(struct change_context *change, struct operator_credential *credential)
{
    credential->revoked = true;
    if (credential->created_ms == 0) {
        operators_put(&change->catalog->operators, credential);
        operator_save(change->state, credential);
    } else {
        operators_remove(&change->catalog->operators, credential->token_hash);
        operator_erase(change->state, credential);
    }
}

static enum status check_revocation(const struct change_context *change, const struct operators *in_force,
                                    struct bytes name)
{
    if (change_check_read(change) != RB_OK)
        return change->error->code;
    size_t count = count_named(in_force, name);
    if (count == 0)
        return error_set(change->error, RB_NOT_FOUND, "there is no operator '%.*s'", BYTES_FORMAT(name));
    if (count == in_force->count)
        return error_set(change->error, RB_NOT_ALLOWED,
                         "'%.*s' is the last operator: create another first, or nobody could administer the cluster",
                         BYTES_FORMAT(name));
    return RB_OK;
}

enum status change_revoke_operator(struct change_context *change)
{
    struct bytes name = reader_sized(change->reader);
    struct operators in_force = read_in_force(change);
    enum status status = check_revocation(change, &in_force, name);
    for (size_t i = 0; i < in_force.count && status == RB_OK; i++)
        if (operator_is_named(&in_force.list[i], name))
            withdraw(change, &in_force.list[i]);
    if (status == RB_OK)
        change_notify(change, 0);
    operators_free(&in_force);
    return status;
}
