#include "base/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

const char *tls_failure_reason(void)
{
    unsigned long code = ERR_get_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return reason != NULL ? reason : "TLS failed";
}

static bool use_identity(SSL_CTX *context, const struct tls_identity *identity)
{
    bool used = SSL_CTX_use_cert_and_key(context, tls_identity_certificate(identity), identity->key, NULL, 1) == 1;
    for (int i = 1; used && i < sk_X509_num(identity->chain); i++)
        used = SSL_CTX_add1_chain_cert(context, sk_X509_value(identity->chain, i)) == 1;
    return used;
}

enum status tls_server_context(const struct tls_identity *identity, SSL_CTX **context, struct error *error)
{
    SSL_CTX *made = SSL_CTX_new(TLS_method());
    CHECK(made != NULL);
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_mode(made, SSL_MODE_RELEASE_BUFFERS);
    /* Connections last long, so resuming them would save little; and without it every one is verified afresh. */
    SSL_CTX_set_options(made, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(made, 0);
    if (!use_identity(made, identity)) {
        SSL_CTX_free(made);
        return error_set(error, RB_INVALID, "%s", tls_failure_reason());
    }
    *context = made;
    return RB_OK;
}

enum status tls_mutual_context(const struct tls_identity *identity, const tls_certificates *authorities,
                               SSL_CTX **context, struct error *error)
{
    SSL_CTX *made = NULL;
    if (tls_server_context(identity, &made, error) != RB_OK)
        return error->code;
    for (int i = 0; i < sk_X509_num(authorities); i++)
        CHECK(X509_STORE_add_cert(SSL_CTX_get_cert_store(made), sk_X509_value(authorities, i)) == 1);
    SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(made), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* Few links carry much: keep their buffers, and prefer the cipher that costs least. */
    SSL_CTX_clear_mode(made, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384");
    *context = made;
    return RB_OK;
}

SSL_CTX *tls_mutual_context_like(SSL_CTX *own, struct bytes authorities)
{
    tls_certificates *trusted = sk_X509_new_null(), *issuers = NULL;
    BIO *pem = BIO_new_mem_buf(authorities.size > 0 ? (const void *)authorities.data : "", (int)authorities.size);
    for (X509 *certificate; (certificate = PEM_read_bio_X509(pem, NULL, NULL, "")) != NULL; X509_free(certificate))
        tls_certificates_add(trusted, certificate);
    ERR_clear_error();
    BIO_free(pem);
    struct tls_identity identity = {sk_X509_new_null(), SSL_CTX_get0_privatekey(own)};
    tls_certificates_add(identity.chain, SSL_CTX_get0_certificate(own));
    SSL_CTX_get0_chain_certs(own, &issuers);
    for (int i = 0; i < sk_X509_num(issuers); i++)
        tls_certificates_add(identity.chain, sk_X509_value(issuers, i));
    SSL_CTX *context = NULL;
    CHECK(tls_mutual_context(&identity, trusted, &context, &(struct error){0}) == RB_OK);
    tls_certificates_free(identity.chain);
    tls_certificates_free(trusted);
    return context;
}

void tls_context_write_authorities(const SSL_CTX *context, struct buffer *authorities)
{
    tls_certificates *certificates = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context));
    char *pem = tls_certificates_to_pem(certificates);
    buffer_put(authorities, bytes_of_text(pem));
    free(pem);
    tls_certificates_free(certificates);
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

bool tls_context_vouches_for(const SSL_CTX *context, tls_certificates *chain)
{
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    CHECK(check != NULL &&
          X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), sk_X509_value(chain, 0), chain) == 1);
    X509_STORE_CTX_set_flags(check, X509_V_FLAG_PARTIAL_CHAIN | X509_V_FLAG_NO_CHECK_TIME);
    bool vouched = X509_verify_cert(check) == 1;
    ERR_clear_error();
    X509_STORE_CTX_free(check);
    return vouched;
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
