/* OpenSSL contexts for the kinds of connection. Release them with SSL_CTX_free. */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"

struct tls_files {
    const char *certificate; /* PEM, followed by any intermediates */
    const char *key;         /* PEM without a passphrase, in a file that is not open to every user */
    const char *authority;   /* PEM: the CAs that sign the other side; for mutual TLS alone */
};

/* Accepts clients, with TLS 1.2 or later. */
enum status tls_server_context(const struct tls_files *files, SSL_CTX **context, struct error *error);
/* Dials and accepts with TLS 1.3, and lets through only a certificate that the authority signed. */
enum status tls_mutual_context(const struct tls_files *files, SSL_CTX **context, struct error *error);
/* Dials a server that one of the authority's CAs has signed, or for NULL one of the system's. */
enum status tls_client_context(const char *authority, SSL_CTX **context, struct error *error);

/* Whether this URI is among the certificate's subject alternative names. Takes NULL. */
bool tls_certificate_names(const X509 *certificate, const char *uri);

/* Why the last call to OpenSSL on this thread failed. Empties its queue of errors. */
const char *tls_failure_reason(void);
