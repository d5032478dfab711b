#include "base/tls_authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/file.h"

enum { VALID_DAYS = 3650 };

struct tls_authority {
    EVP_PKEY *key;
    X509 *certificate;
};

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
static X509 *new_certificate(const char *name, EVP_PKEY *key, X509 *issuer)
{
    X509 *certificate = X509_new();
    BIGNUM *serial = BN_new();
    CHECK(certificate != NULL && serial != NULL && BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1);
    CHECK(BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) != NULL);
    BN_free(serial);

    issuer = issuer != NULL ? issuer : certificate;
    X509_set_version(certificate, X509_VERSION_3);
    X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL); /* for clocks that are behind */
    X509_time_adj_ex(X509_getm_notAfter(certificate), VALID_DAYS, 0, NULL);
    CHECK(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8, (const uint8_t *)name, -1,
                                     -1, 0) == 1);
    CHECK(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1);
    CHECK(X509_set_pubkey(certificate, key) == 1);
    extend(certificate, issuer, NID_subject_key_identifier, "hash");
    extend(certificate, issuer, NID_authority_key_identifier, "keyid:always");
    return certificate;
}

struct tls_authority *tls_authority_new(const char *name)
{
    EVP_PKEY *key = new_key();
    X509 *certificate = new_certificate(name, key, NULL);
    extend(certificate, certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(certificate, certificate, NID_key_usage, "critical,keyCertSign,cRLSign");
    CHECK(X509_sign(certificate, key, EVP_sha256()) > 0);

    struct tls_authority *authority = NEW(struct tls_authority);
    *authority = (struct tls_authority){key, certificate};
    return authority;
}

void tls_authority_free(struct tls_authority *authority)
{
    EVP_PKEY_free(authority->key);
    X509_free(authority->certificate);
    free(authority);
}

/* Writes whichever of the two is not NULL. */
static enum status write_pem(const char *path, const X509 *certificate, const EVP_PKEY *key, struct error *error)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    CHECK(pem != NULL);
    CHECK(key != NULL ? PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)
                      : PEM_write_bio_X509(pem, certificate));
    char *text = NULL;
    size_t size = (size_t)BIO_get_mem_data(pem, &text);
    enum status status = file_write_private(path, bytes_of(text, size), error);
    BIO_free(pem);
    return status;
}

enum status tls_authority_write(const struct tls_authority *authority, const char *certificate_path,
                                struct error *error)
{
    return write_pem(certificate_path, authority->certificate, NULL, error);
}

enum status tls_authority_issue(const struct tls_authority *authority, const char *name, const char *alternative_names,
                                const char *certificate_path, const char *key_path, struct error *error)
{
    EVP_PKEY *key = new_key();
    X509 *issuer = authority->certificate;
    X509 *certificate = new_certificate(name, key, issuer);
    extend(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE");
    extend(certificate, issuer, NID_key_usage, "critical,digitalSignature");
    extend(certificate, issuer, NID_ext_key_usage, "serverAuth,clientAuth");
    extend(certificate, issuer, NID_subject_alt_name, alternative_names);
    CHECK(X509_sign(certificate, authority->key, EVP_sha256()) > 0);

    enum status status = write_pem(key_path, NULL, key, error);
    if (status == RB_OK)
        status = write_pem(certificate_path, certificate, NULL, error);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return status;
}
