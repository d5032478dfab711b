/* The format codes of section 1.6. The high four bits give the layout of what follows:
 *
 *     4..9   0, 1, 2, 4, 8 or 16 bytes
 *     a, b   size | bytes                              size and count take 1 byte in a, c and e,
 *     c, d   size | count | values                     and 4 bytes in b, d and f
 *     e, f   size | count | constructor | contents
 */
#pragma once

enum amqp_format {
    FORMAT_DESCRIBED = 0x00,
    FORMAT_NULL = 0x40,
    FORMAT_TRUE = 0x41,
    FORMAT_FALSE = 0x42,
    FORMAT_UINT0 = 0x43,
    FORMAT_ULONG0 = 0x44,
    FORMAT_LIST0 = 0x45,
    FORMAT_UBYTE = 0x50,
    FORMAT_BYTE = 0x51,
    FORMAT_UINT8 = 0x52,
    FORMAT_ULONG8 = 0x53,
    FORMAT_INT8 = 0x54,
    FORMAT_LONG8 = 0x55,
    FORMAT_BOOLEAN = 0x56,
    FORMAT_USHORT = 0x60,
    FORMAT_SHORT = 0x61,
    FORMAT_UINT = 0x70,
    FORMAT_INT = 0x71,
    FORMAT_FLOAT = 0x72,
    FORMAT_CHAR = 0x73,
    FORMAT_DECIMAL32 = 0x74,
    FORMAT_ULONG = 0x80,
    FORMAT_LONG = 0x81,
    FORMAT_DOUBLE = 0x82,
    FORMAT_TIMESTAMP = 0x83,
    FORMAT_DECIMAL64 = 0x84,
    FORMAT_DECIMAL128 = 0x94,
    FORMAT_UUID = 0x98,
    FORMAT_BINARY8 = 0xa0,
    FORMAT_STRING8 = 0xa1,
    FORMAT_SYMBOL8 = 0xa3,
    FORMAT_BINARY32 = 0xb0,
    FORMAT_STRING32 = 0xb1,
    FORMAT_SYMBOL32 = 0xb3,
    FORMAT_LIST8 = 0xc0,
    FORMAT_MAP8 = 0xc1,
    FORMAT_LIST32 = 0xd0,
    FORMAT_MAP32 = 0xd1,
    FORMAT_ARRAY8 = 0xe0,
    FORMAT_ARRAY32 = 0xf0,
};
