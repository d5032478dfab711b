#include "proto/uuid.h"

void uuid_swap_guid_order(uint8_t bytes[16])
{
    const uint8_t swapped[] = {bytes[3], bytes[2], bytes[1], bytes[0], bytes[5], bytes[4], bytes[7], bytes[6]};
    memcpy(bytes, swapped, sizeof swapped);
}
