/* A private certificate authority. The keys that it makes are P-256; its files are PEM, and for their owner alone. */
#pragma once

#include "base/tls_identity.h"

struct tls_authority {
    struct tls_identity identity;
};

/* Valid for ten years. */
struct tls_authority *tls_authority_new(const char *name);
/* Its certificate comes first in the file, followed by its issuers unless it is a root. */
enum status tls_authority_read(const char *certificate_path, const char *key_path, struct tls_authority **authority,
                               struct error *error);
/* Takes NULL. */
void tls_authority_free(struct tls_authority *authority);

/* A new key, and a certificate that can both accept and dial, and ends with the authority's at the latest.
 * `alternative_names` is in OpenSSL's notation: "DNS:localhost,IP:::1,URI:...". */
struct tls_identity tls_authority_sign(const struct tls_authority *authority, const char *name,
                                       const char *alternative_names, uint64_t lifetime_ms);
/* Signs for as long as the authority lasts, and writes the two files. */
enum status tls_authority_issue(const struct tls_authority *authority, const char *name, const char *alternative_names,
                                const char *certificate_path, const char *key_path, struct error *error);
