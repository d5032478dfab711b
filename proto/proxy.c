/*     version 1   "PROXY TCP4 client server client-port server-port\r\n", or "PROXY UNKNOWN ...\r\n"
 *     version 2   signature: 12 | version, command: 1 | family, transport: 1 | size of the rest: 2 |
 *                 client | server | client's port: 2 | server's port: 2 | extensions */
#include "proto/proxy.h"

#include <arpa/inet.h>

#include "base/quantity.h"

enum { TEXT_BYTES_MAX = 107, TEXT_WORDS = 6, BINARY_HEAD_BYTES = 16, BINARY_BYTES_MAX = 4096 };
enum { V2_LOCAL = 0x20, V2_PROXY = 0x21, V2_TCP4 = 0x11, V2_TCP6 = 0x21 };

static const struct bytes TEXT_MARK = {(const uint8_t *)"PROXY ", 6};
static const struct bytes BINARY_MARK = {(const uint8_t *)"\r\n\r\n\0\r\nQUIT\n", 12};

/* A proxy that listens on both families may give an IPv4 client as ::ffff:a.b.c.d. */
static void set_client(struct proxy_header *header, struct bytes host, uint16_t port)
{
    if (bytes_start_with(host, bytes_of("\0\0\0\0\0\0\0\0\0\0\xff\xff", 12)))
        host = bytes_after(host, 12);
    if (host.size == sizeof(struct in_addr)) {
        struct sockaddr_in *client = (struct sockaddr_in *)&header->client;
        *client = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        bytes_copy(&client->sin_addr, host);
    } else {
        struct sockaddr_in6 *client = (struct sockaddr_in6 *)&header->client;
        *client = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        bytes_copy(&client->sin6_addr, host);
    }
}

static bool read_words(char *line, struct proxy_header *header)
{
    const char *words[TEXT_WORDS];
    size_t count = 0;
    while (line != NULL && count < TEXT_WORDS)
        words[count++] = strsep(&line, " ");
    if (count >= 2 && strcmp(words[1], "UNKNOWN") == 0)
        return true;
    if (count < TEXT_WORDS || line != NULL || (strcmp(words[1], "TCP4") != 0 && strcmp(words[1], "TCP6") != 0))
        return false;
    int family = words[1][3] == '4' ? AF_INET : AF_INET6;
    struct in6_addr client, server;
    uint64_t client_port, server_port;
    struct error ignored;
    if (inet_pton(family, words[2], &client) != 1 || inet_pton(family, words[3], &server) != 1 ||
        number_parse(words[4], 0, UINT16_MAX, &client_port, &ignored) != RB_OK ||
        number_parse(words[5], 0, UINT16_MAX, &server_port, &ignored) != RB_OK)
        return false;
    set_client(header, bytes_of(&client, family == AF_INET ? sizeof(struct in_addr) : sizeof client),
               (uint16_t)client_port);
    return true;
}

static enum status parse_text(struct bytes input, struct proxy_header *header, struct error *error)
{
    const uint8_t *end = memmem(input.data, MIN(input.size, TEXT_BYTES_MAX), "\r\n", 2);
    if (end == NULL && input.size < TEXT_BYTES_MAX)
        return RB_OK;
    if (end == NULL)
        return error_set(error, RB_PROTOCOL, "the PROXY header does not end within %d bytes", TEXT_BYTES_MAX);
    size_t length = (size_t)(end - input.data);
    char line[TEXT_BYTES_MAX] = "";
    bytes_copy(line, bytes_of(input.data, length));
    if (strlen(line) != length || !read_words(line, header))
        return error_set(error, RB_PROTOCOL, "the PROXY header is not TCP4 or TCP6 with two addresses and two ports");
    header->size = length + 2;
    return RB_OK;
}

static enum status parse_binary(struct bytes input, struct proxy_header *header, struct error *error)
{
    struct reader reader = reader_of(bytes_after(input, BINARY_MARK.size));
    uint8_t command = reader_u8(&reader), kind = reader_u8(&reader);
    size_t size = BINARY_HEAD_BYTES + (size_t)reader_u16(&reader);
    if (reader.failed)
        return RB_OK;
    if (command != V2_LOCAL && command != V2_PROXY)
        return error_set(error, RB_PROTOCOL, "the PROXY header has the unknown version or command 0x%02x", command);
    if (size > BINARY_BYTES_MAX)
        return error_set(error, RB_PROTOCOL, "the PROXY header has more than %d bytes", BINARY_BYTES_MAX);
    if (input.size < size)
        return RB_OK;
    if (command == V2_PROXY && (kind == V2_TCP4 || kind == V2_TCP6)) {
        size_t host_size = kind == V2_TCP4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
        reader = reader_of(reader_take(&reader, size - BINARY_HEAD_BYTES));
        struct bytes hosts = reader_take(&reader, 2 * host_size), ports = reader_take(&reader, 4);
        if (reader.failed)
            return error_set(error, RB_PROTOCOL, "the PROXY header is too short for its addresses");
        set_client(header, bytes_of(hosts.data, host_size), load_u16(ports.data));
    }
    header->size = size;
    return RB_OK;
}

enum status proxy_header_parse(struct bytes input, struct proxy_header *header, struct error *error)
{
    *header = (struct proxy_header){0};
    if (bytes_start_with(input, TEXT_MARK))
        return parse_text(input, header, error);
    if (bytes_start_with(input, BINARY_MARK))
        return parse_binary(input, header, error);
    if (bytes_start_with(TEXT_MARK, input) || bytes_start_with(BINARY_MARK, input))
        return RB_OK;
    return error_set(error, RB_PROTOCOL, "its address is in trusted_proxies, but it sent no PROXY header");
}

bool proxy_header_is_likely(struct bytes input)
{
    return bytes_start_with(input, TEXT_MARK) || bytes_start_with(input, BINARY_MARK);
}
