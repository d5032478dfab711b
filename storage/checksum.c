#include "storage/checksum.h"

#include <limits.h>

#include <isa-l/crc.h>

uint32_t checksum_extend(uint32_t crc, const char *bytes, size_t size)
{
    CHECK(size <= INT_MAX);
    return ~crc32_iscsi((unsigned char *)bytes, (int)size, ~crc);
}
