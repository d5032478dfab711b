#include "base/tls_authority.h"

#include <openssl/x509v3.h>

enum { DAY_SECONDS = 24 * 3600 };

#define AUTHORITY_LIFETIME_MS (UINT64_C(3650) * DAY_SECONDS * 1000)

static EVP_PKEY *new_key(void)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    CHECK(key != NULL);
    return key;
}

static void extend(X509 *certificate, X509 *issuer, int kind, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    CHECK(extension != NULL && X509_add_ext(certificate, extension, -1) == 1);
    X509_EXTENSION_free(extension);
}

/* A NULL issuer means the certificate itself. Strict verifiers (RFC 5280) want both key identifiers. */
static X509 *new_certificate(const char *name, EVP_PKEY *key, X509 *issuer, uint64_t lifetime_ms)
{
    X509 *certificate = X509_new();
    BIGNUM *serial = BN_new();
    CHECK(certificate != NULL && serial != NULL && BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1);
    CHECK(BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) != NULL);
    BN_free(serial);

    issuer = issuer != NULL ? issuer : certificate;
    X509_set_version(certificate, X509_VERSION_3);
    X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL); /* for clocks that are behind */
    X509_time_adj_ex(X509_getm_notAfter(certificate), 0, (long)(MIN(lifetime_ms, AUTHORITY_LIFETIME_MS) / 1000), NULL);
    if (ASN1_TIME_compare(X509_get0_notAfter(certificate), X509_get0_notAfter(issuer)) > 0)
        CHECK(X509_set1_notAfter(certificate, X509_get0_notAfter(issuer)) == 1);
    CHECK(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8, (const uint8_t *)name, -1,
                                     -1, 0) == 1);
    CHECK(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1);
    CHECK(X509_set_pubkey(certificate, key) == 1);
    extend(certificate, issuer, NID_subject_key_identifier, "hash");
    extend(certificate, issuer, NID_authority_key_identifier, "keyid:always");
    return certificate;
}

static void note_issue_time(X509 *certificate, X509 *issuer)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char *comment = text_format(TLS_ISSUED_COMMENT "%" PRId64, (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000);
    extend(certificate, issuer, NID_netscape_comment, comment);
    free(comment);
}

/* Takes over the key and the certificate. */
static struct tls_identity seal(EVP_PKEY *key, X509 *certificate, EVP_PKEY *issuer_key)
{
    CHECK(X509_sign(certificate, issuer_key, NULL) > 0); /* with the digest that suits the key */
    struct tls_identity identity = {sk_X509_new_null(), key};
    CHECK(sk_X509_push(identity.chain, certificate) == 1);
    return identity;
}

struct tls_authority *tls_authority_new(const char *name)
{
    EVP_PKEY *key = new_key();
    X509 *certificate = new_certificate(name, key, NULL, AUTHORITY_LIFETIME_MS);
    extend(certificate, certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(certificate, certificate, NID_key_usage, "critical,keyCertSign,cRLSign");
    struct tls_authority *authority = NEW(struct tls_authority);
    authority->identity = seal(key, certificate, key);
    return authority;
}

static const char *find_flaw(const struct tls_identity *identity)
{
    X509 *certificate = tls_identity_certificate(identity);
    if (X509_check_ca(certificate) != 1)
        return "it lacks basicConstraints CA:TRUE, or keyUsage keyCertSign";
    if (X509_get0_subject_key_id(certificate) == NULL)
        return "it lacks a subjectKeyIdentifier, which strict clients demand";
    if (X509_self_signed(sk_X509_value(identity->chain, sk_X509_num(identity->chain) - 1), 0) != 1)
        return "it is not a root, so its issuers must follow it in the file, up to the root";
    return NULL;
}

enum status tls_authority_read(const char *certificate_path, const char *key_path, struct tls_authority **authority,
                               struct error *error)
{
    struct tls_identity identity;
    if (tls_identity_read(certificate_path, key_path, &identity, error) != RB_OK)
        return error->code;
    const char *flaw = find_flaw(&identity);
    if (flaw != NULL) {
        tls_identity_free(&identity);
        return error_set(error, RB_INVALID, "%s cannot serve as the CA: %s", certificate_path, flaw);
    }
    *authority = NEW(struct tls_authority);
    (*authority)->identity = identity;
    return RB_OK;
}

void tls_authority_free(struct tls_authority *authority)
{
    if (authority != NULL)
        tls_identity_free(&authority->identity);
    free(authority);
}

struct tls_identity tls_authority_sign(const struct tls_authority *authority, const char *name,
                                       const char *alternative_names, uint64_t lifetime_ms)
{
    EVP_PKEY *key = new_key();
    X509 *issuer = tls_identity_certificate(&authority->identity);
    X509 *certificate = new_certificate(name, key, issuer, lifetime_ms);
    extend(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE");
    extend(certificate, issuer, NID_key_usage, "critical,digitalSignature");
    extend(certificate, issuer, NID_ext_key_usage, "serverAuth,clientAuth");
    extend(certificate, issuer, NID_subject_alt_name, alternative_names);
    note_issue_time(certificate, issuer);
    struct tls_identity identity = seal(key, certificate, authority->identity.key);
    for (int i = 0; i + 1 < sk_X509_num(authority->identity.chain); i++) /* all but the root */
        tls_certificates_add(identity.chain, sk_X509_value(authority->identity.chain, i));
    return identity;
}

enum status tls_authority_issue(const struct tls_authority *authority, const char *name, const char *alternative_names,
                                const char *certificate_path, const char *key_path, struct error *error)
{
    struct tls_identity identity = tls_authority_sign(authority, name, alternative_names, AUTHORITY_LIFETIME_MS);
    enum status status = tls_identity_write(&identity, certificate_path, key_path, error);
    tls_identity_free(&identity);
    return status;
}
