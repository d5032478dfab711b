#include "base/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/file.h"

const char *tls_failure_reason(void)
{
    unsigned long code = ERR_get_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return reason != NULL ? reason : "TLS failed";
}

static enum status load_identity(SSL_CTX *context, const struct tls_files *files, struct error *error)
{
    if (SSL_CTX_use_certificate_chain_file(context, files->certificate) != 1)
        return error_set(error, RB_INVALID, "cannot use the certificate %s: %s", files->certificate,
                         tls_failure_reason());
    if (file_check_private(files->key, error) != RB_OK)
        return error->code;
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* or OpenSSL would ask at the terminal */
    if (SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return error_set(error, RB_INVALID, "cannot use the key %s with the certificate %s: %s", files->key,
                         files->certificate, tls_failure_reason());
    return RB_OK;
}

enum status tls_server_context(const struct tls_files *files, SSL_CTX **context, struct error *error)
{
    SSL_CTX *made = SSL_CTX_new(TLS_method());
    CHECK(made != NULL);
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_mode(made, SSL_MODE_RELEASE_BUFFERS);
    /* Connections last long, so resuming them would save little; and without it every one is verified afresh. */
    SSL_CTX_set_options(made, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(made, 0);
    if (load_identity(made, files, error) != RB_OK) {
        SSL_CTX_free(made);
        return error->code;
    }
    *context = made;
    return RB_OK;
}

enum status tls_mutual_context(const struct tls_files *files, SSL_CTX **context, struct error *error)
{
    SSL_CTX *made = NULL;
    if (tls_server_context(files, &made, error) != RB_OK)
        return error->code;
    if (SSL_CTX_load_verify_file(made, files->authority) != 1) {
        SSL_CTX_free(made);
        return error_set(error, RB_INVALID, "cannot use the CA %s: %s", files->authority, tls_failure_reason());
    }
    SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(made), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* Few links carry much: keep their buffers, and prefer the cipher that costs least. */
    SSL_CTX_clear_mode(made, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384");
    *context = made;
    return RB_OK;
}

enum status tls_client_context(const char *authority, SSL_CTX **context, struct error *error)
{
    SSL_CTX *made = SSL_CTX_new(TLS_client_method());
    CHECK(made != NULL);
    if ((authority != NULL ? SSL_CTX_load_verify_file(made, authority) : SSL_CTX_set_default_verify_paths(made)) != 1) {
        SSL_CTX_free(made);
        return error_set(error, RB_INVALID, "cannot use the CA %s: %s", authority != NULL ? authority : "of the system",
                         tls_failure_reason());
    }
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER, NULL);
    *context = made;
    return RB_OK;
}

bool tls_certificate_names(const X509 *certificate, const char *uri)
{
    GENERAL_NAMES *names = certificate != NULL ? X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL) : NULL;
    bool found = false;
    for (int i = 0; !found && i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        found =
            name->type == GEN_URI && bytes_equal_text(bytes_of(name->d.ia5->data, (size_t)name->d.ia5->length), uri);
    }
    GENERAL_NAMES_free(names);
    return found;
}
