#include "broker/events/destinations.h"

#include <netinet/in.h>

static const struct subnet CLOSE_BY[] = {
    {AF_INET, {0}, 8},
    {AF_INET, {127}, 8},
    {AF_INET, {169, 254}, 16},
    {AF_INET6, {0}, 127},
    {AF_INET6, {0xfe, 0x80}, 10},
    {AF_INET, {100, 100, 100, 200}, 32},                          /* Alibaba Cloud's metadata */
    {AF_INET6, {0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54}, 128}, /* AWS's */
    {AF_INET, {168, 63, 129, 16}, 32},                            /* Azure's host agent */
    {AF_INET6, {0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54}, 128}, /* Google Cloud's metadata */
};

static bool contains(struct subnet range, const struct sockaddr_storage *address)
{
    return subnets_contain(&(struct subnets){&range, 1}, address);
}

bool destination_is_allowed(const struct subnets *allowed, const struct sockaddr_storage *dialled)
{
    struct sockaddr_storage address = *dialled;
    const struct in6_addr *wide = &((const struct sockaddr_in6 *)dialled)->sin6_addr;
    if (dialled->ss_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(wide)) {
        address.ss_family = AF_INET;
        memcpy(&((struct sockaddr_in *)&address)->sin_addr, wide->s6_addr + 12, 4);
    }
    unsigned bits_min = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(CLOSE_BY); i++)
        bits_min = contains(CLOSE_BY[i], &address) ? CLOSE_BY[i].bits : bits_min;
    for (size_t i = 0; i < allowed->count; i++)
        if (allowed->list[i].bits >= bits_min && contains(allowed->list[i], &address))
            return true;
    return false;
}
