/* A private certificate authority, with P-256 keys. Its files are PEM, and for their owner alone. */
#pragma once

#include "base/error.h"

struct tls_authority;

struct tls_authority *tls_authority_new(const char *name);
/* The authority's key is never written, so nothing more can be signed after this. */
void tls_authority_free(struct tls_authority *authority);

enum status tls_authority_write(const struct tls_authority *authority, const char *certificate_path,
                                struct error *error);

/* Writes a new key, and a certificate that can both accept and dial. `alternative_names` is in OpenSSL's notation:
 * "DNS:localhost,IP:::1,URI:...". */
enum status tls_authority_issue(const struct tls_authority *authority, const char *name, const char *alternative_names,
                                const char *certificate_path, const char *key_path, struct error *error);
