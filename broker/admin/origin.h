/* Keeps other sites' pages from acting through a browser. No credential is a cookie, so such a page has none, except
 * the emulator's key, which everybody knows. The checks fail with RB_NOT_ALLOWED. */
#pragma once

#include "broker/admin/exchange.h"

/* Refuses a request that a browser makes for a page of another origin, or of a host name that fails the next check. */
enum status origin_check_page(const struct exchange *exchange, struct error *error);
/* A site can make its own name resolve to 127.0.0.1, and without TLS the browser cannot tell. So in plain text from
 * this machine, the host must be one that only this machine can be. Containers reach an emulator through this
 * machine under other names, so there any will do that no site can have. */
enum status origin_check_host(const struct exchange *exchange, struct error *error);
/* For an emulator, whose key every page knows: the first check, which a page of this machine is spared. */
enum status origin_check_remote_page(const struct exchange *exchange, struct error *error);
