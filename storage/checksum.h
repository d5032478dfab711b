/* RocksDB checks its log and blob files with CRC-32C, and Debian builds it without the processor's instruction for
 * that, which then takes a tenth of a busy node's CPU. A program's own symbols come before a library's, so this one
 * takes the place of rocksdb::crc32c::Extend. Were that renamed, RocksDB would use its own again, with equal results.
 */
#pragma once

#include "base/common.h"

uint32_t checksum_extend(uint32_t crc, const char *bytes, size_t size) __asm__("_ZN7rocksdb6crc32c6ExtendEjPKcm");
