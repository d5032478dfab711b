#include "broker/node/host_certificates.h"

#include "base/quantity.h"
#include "broker/node/expiry.h"

struct host_certificate {
    uint64_t namespace_id;
    char *pem;
    struct tls_identity identity;
    SSL_CTX *context; /* NULL if this node's OpenSSL refuses it */
    UT_hash_handle hh;
};

static struct host_certificate *find(const struct host_certificates *certificates, const struct name_space *space)
{
    struct host_certificate *found = NULL;
    if (space != NULL)
        HASH_FIND(hh, certificates->by_namespace, &space->id, sizeof space->id, found);
    return found;
}

static int choose(SSL *tls, int *alert, void *argument)
{
    (void)alert;
    const struct host_certificates *certificates = argument;
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    if (name == NULL || certificates->by_namespace == NULL)
        return SSL_TLSEXT_ERR_NOACK;
    const struct host_certificate *own =
        find(certificates, catalog_find_host(gateway_catalog(certificates->gateway), bytes_of_text(name)));
    if (own == NULL || own->context == NULL)
        return SSL_TLSEXT_ERR_NOACK;
    return SSL_set_SSL_CTX(tls, own->context) != NULL ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

void host_certificates_offer(struct host_certificates *certificates, SSL_CTX *context)
{
    SSL_CTX_set_tlsext_servername_callback(context, choose);
    SSL_CTX_set_tlsext_servername_arg(context, certificates);
}

static void take_up(struct host_certificates *certificates, const struct name_space *space)
{
    struct host_certificate *own = NEW(struct host_certificate);
    own->namespace_id = space->id;
    own->pem = text_copy(space->perimeter.certificate);
    HASH_ADD(hh, certificates->by_namespace, namespace_id, sizeof own->namespace_id, own);
    struct error error;
    if (tls_identity_of_pem(own->pem, &own->identity, &error) != RB_OK ||
        tls_server_context(&own->identity, &own->context, &error) != RB_OK)
        log_event(gateway_scheduler(certificates->gateway)->platform, LOG_ERROR, "cannot use a namespace's certificate",
                  LOG_FIELDS("namespace", space->name, "cause", error.text));
}

static void drop(struct host_certificates *certificates, struct host_certificate *own)
{
    HASH_DELETE(hh, certificates->by_namespace, own);
    SSL_CTX_free(own->context); /* each connection has a reference of its own */
    tls_identity_free(&own->identity);
    free(own->pem);
    free(own);
}

static void catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    struct host_certificates *certificates = CONTAINER_OF(watcher, struct host_certificates, watcher);
    const struct catalog *catalog = gateway_catalog(certificates->gateway);
    if (entity != 0)
        return;
    struct host_certificate *own, *following;
    HASH_ITER (hh, certificates->by_namespace, own, following) {
        const struct name_space *space = catalog_namespace(catalog, own->namespace_id);
        if (space == NULL || space->perimeter.certificate == NULL ||
            strcmp(space->perimeter.certificate, own->pem) != 0)
            drop(certificates, own);
    }
    for (const struct name_space *space = NULL; (space = catalog_next_namespace(catalog, space)) != NULL;)
        if (space->perimeter.certificate != NULL && find(certificates, space) == NULL)
            take_up(certificates, space);
}

static const char *name_of(const struct host_certificates *certificates, const struct host_certificate *own)
{
    return catalog_namespace(gateway_catalog(certificates->gateway), own->namespace_id)->name;
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    const struct host_certificates *certificates = CONTAINER_OF(examiner, struct host_certificates, examiner);
    uint64_t now_ms = gateway_time_ms(certificates->gateway), first_ms = UINT64_MAX;
    const char *name = NULL;
    for (const struct host_certificate *own = certificates->by_namespace; own != NULL; own = own->hh.next) {
        uint64_t expiry_ms = expiry_first_due(own->identity.chain, now_ms).expiry_ms;
        if (expiry_ms < first_ms) {
            first_ms = expiry_ms;
            name = name_of(certificates, own);
        }
    }
    if (name != NULL)
        findings_add(findings, first_ms <= now_ms ? SEVERITY_FAULT : SEVERITY_WARNING, 0,
                     "namespace-certificate-expiry",
                     text_format("The certificate of the namespace %s %s on %s.", name,
                                 first_ms <= now_ms ? "expired" : "expires", date_format(first_ms).text),
                     text_format("Run `raftbus namespace update %s --certificate FILE --certificate-key FILE`.", name));
}

static void collect(struct metric_source *source, struct samples *samples)
{
    const struct host_certificates *certificates = CONTAINER_OF(source, struct host_certificates, metrics);
    for (const struct host_certificate *own = certificates->by_namespace; own != NULL; own = own->hh.next)
        expiry_measure(own->identity.chain, LABELS("use", "namespace", "bus", name_of(certificates, own)), samples);
}

void host_certificates_follow(struct host_certificates *certificates, struct shard *shard)
{
    certificates->gateway = shard_gateway(shard);
    certificates->watcher.changed = catalog_changed;
    certificates->examiner.examine = examine;
    certificates->metrics.collect = collect;
    gateway_watch_catalog(certificates->gateway, &certificates->watcher);
    shard_add_examiner(shard, &certificates->examiner);
    shard_add_metrics(shard, &certificates->metrics);
    catalog_changed(&certificates->watcher, 0);
}

void host_certificates_free(struct host_certificates *certificates)
{
    while (certificates->by_namespace != NULL)
        drop(certificates, certificates->by_namespace);
}
