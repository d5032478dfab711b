/* Changes to perimeters, issuers and roles. */
#include "broker/catalog/change.h"
#include "broker/catalog/pairing.h"

static enum status check_perimeter(const struct change_context *change, const struct name_space *space,
                                   uint64_t if_version, const struct perimeter *perimeter)
{
    struct error *error = change->error;
    if (change_check_read(change) != RB_OK || change_check_version(change, if_version, space->version) != RB_OK ||
        perimeter_check(perimeter, error) != RB_OK)
        return error->code;
    const struct name_space *owner =
        perimeter->host_name != NULL ? catalog_find_host(change->catalog, bytes_of_text(perimeter->host_name)) : NULL;
    if (owner != NULL && owner != space)
        return error_set(error, RB_EXISTS, "the namespace '%s' has this host name already", owner->name);
    return RB_OK;
}

enum status change_set_perimeter(struct change_context *change)
{
    struct name_space *space;
    if (change_read_namespace(change, &space) != RB_OK)
        return RB_NOT_FOUND;
    uint64_t if_version = reader_varint(change->reader);
    struct perimeter perimeter;
    perimeter_read(change->reader, &perimeter);
    if (check_perimeter(change, space, if_version, &perimeter) != RB_OK) {
        perimeter_free(&perimeter);
        return change->error->code;
    }
    perimeter_free(&space->perimeter);
    space->perimeter = perimeter;
    space->version = change->version;
    space->updated_ms = step_now_ms(change->step);
    namespace_save(change->state, space);
    change_notify(change, 0);
    return RB_OK;
}

static enum status check_issuer(const struct change_context *change, const struct issuer *issuer, uint64_t if_version)
{
    const struct issuers *issuers = &change->catalog->issuers;
    const struct stored_issuer *present = issuers_find(issuers, bytes_of_text(issuer->name));
    const struct stored_issuer *twin = issuers_find_url(issuers, bytes_of_text(issuer->url));
    struct error *error = change->error;
    if (if_version == 0 && (present != NULL || twin != NULL))
        return error_set(error, RB_EXISTS, "the issuer '%s' has this %s already",
                         (present != NULL ? present : twin)->issuer.name, present != NULL ? "name" : "URL");
    if (if_version == 0 && issuers->count >= ISSUERS_MAX)
        return error_set(error, RB_QUOTA, "the cluster has %d issuers, and takes no more", ISSUERS_MAX);
    if (if_version == 0)
        return RB_OK;
    if (present == NULL)
        return error_set(error, RB_NOT_FOUND, "there is no issuer '%s'", issuer->name);
    if (change_check_version(change, if_version, present->version) != RB_OK)
        return error->code;
    /* Its roles would pass to whoever has the same subject elsewhere. */
    if (present != twin || strcmp(present->issuer.name, issuer->name) != 0)
        return error_set(error, RB_INVALID, "an issuer's name and URL cannot change: add another");
    return RB_OK;
}

enum status change_put_issuer(struct change_context *change)
{
    uint64_t if_version = reader_varint(change->reader);
    struct issuer issuer = issuer_read(change->reader);
    if (change_check_read(change) != RB_OK || issuer_check(&issuer, change->error) != RB_OK ||
        check_issuer(change, &issuer, if_version) != RB_OK)
        return change->error->code;
    issuer_save(change->state, issuers_put(&change->catalog->issuers, &issuer, change->version));
    change_notify(change, 0);
    return RB_OK;
}

static void withdraw(struct change_context *change, struct name_space *space, const struct stored_role *role)
{
    role_erase(change->state, space, role);
    roles_remove(&space->roles, role);
}

enum status change_remove_issuer(struct change_context *change)
{
    struct bytes name = reader_sized(change->reader);
    const struct stored_issuer *stored = issuers_find(&change->catalog->issuers, name);
    if (change_check_read(change) != RB_OK)
        return change->error->code;
    if (stored == NULL)
        return error_set(change->error, RB_NOT_FOUND, "there is no issuer '%.*s'", BYTES_FORMAT(name));
    for (struct name_space *space = change->catalog->namespaces; space != NULL; space = space->by_id.next) {
        if (space->pairing != NULL && !pairing_is_primary(space->pairing))
            continue; /* Its roles are the primary's, and open nothing here without their issuer. */
        for (size_t i = space->roles.count; i-- > 0;)
            if (strcmp(space->roles.list[i].assignment.holder.issuer, stored->issuer.url) == 0)
                withdraw(change, space, &space->roles.list[i]);
    }
    issuer_erase(change->state, stored);
    issuers_remove(&change->catalog->issuers, stored);
    change_notify(change, 0);
    return RB_OK;
}

/* Reads   namespace | role,   and puts the issuer's URL in place of its name. */
static enum status read_assignment(struct change_context *change, struct name_space **space,
                                   struct role_assignment *assignment)
{
    if (change_read_namespace(change, space) != RB_OK)
        return RB_NOT_FOUND;
    *assignment = role_read(change->reader);
    if (change_check_read(change) != RB_OK || role_check(assignment, change->error) != RB_OK)
        return change->error->code;
    const struct stored_issuer *stored =
        issuers_find(&change->catalog->issuers, bytes_of_text(assignment->holder.issuer));
    if (stored == NULL)
        return error_set(change->error, RB_NOT_FOUND, "there is no issuer '%s'", assignment->holder.issuer);
    assignment->holder.issuer = stored->issuer.url;
    return RB_OK;
}

enum status change_assign_role(struct change_context *change)
{
    struct role_assignment assignment;
    struct name_space *space;
    if (read_assignment(change, &space, &assignment) != RB_OK)
        return change->error->code;
    if (roles_find(&space->roles, &assignment) == NULL) {
        if (space->roles.count >= ROLES_MAX)
            return error_set(change->error, RB_QUOTA, "the namespace has %d roles, and takes no more", ROLES_MAX);
        role_save(change->state, space, roles_add(&space->roles, &assignment, change->version));
    }
    change_notify(change, 0);
    return RB_OK;
}

enum status change_remove_role(struct change_context *change)
{
    struct role_assignment assignment;
    struct name_space *space;
    if (read_assignment(change, &space, &assignment) != RB_OK)
        return change->error->code;
    const struct stored_role *role = roles_find(&space->roles, &assignment);
    if (role == NULL)
        return error_set(change->error, RB_NOT_FOUND, "'%s' does not hold this role at this very scope",
                         assignment.holder.name);
    withdraw(change, space, role);
    change_notify(change, 0);
    return RB_OK;
}
