#include "broker/node/downloads.h"

#include <stdatomic.h>

#include <curl/curl.h>
#include <openssl/ssl.h>
#include <uv.h>

#include "base/endpoint.h"
#include "broker/catalog/texts.h"
#include "broker/events/destinations.h"
#include "proto/auth/discovery.h"

enum { DOWNLOAD_TIMEOUT_MS = 5000, DOWNLOAD_BYTES_MAX = 1024 * 1024, ANSWER_BYTES_MAX = 64 * 1024 };

/* Its thread has `curl` and all that follows, until it has posted the memo. */
struct download {
    struct memo memo;
    struct crew *crew;
    size_t shard;
    struct call *call;
    uv_thread_t thread;
    bool has_thread; /* that is yet to be joined */
    atomic_bool broken_off;
    LIST_ENTRY(download) link;

    CURL *curl;
    struct curl_slist *headers;
    const struct subnets *destinations; /* NULL unless it is for a webhook */
    bool has_dialled;
    struct endpoint refused;
    char complaint[CURL_ERROR_SIZE];
    long status;
    struct buffer body, allowed_origin;
    struct error failure;
};

static size_t collect(char *data, size_t one, size_t size, void *argument)
{
    struct download *download = argument;
    size_t bytes_max = download->destinations != NULL ? ANSWER_BYTES_MAX : DOWNLOAD_BYTES_MAX;
    if (one != 1 || size > bytes_max - download->body.size)
        return 0;
    buffer_put(&download->body, bytes_of(data, size));
    return size;
}

static int check_progress(void *argument, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent)
{
    (void)expected, (void)received, (void)to_send, (void)sent;
    return ((struct download *)argument)->broken_off;
}

/* The check is made here, on the very address that is dialled, so no trick of spelling or of DNS gets round it. */
static curl_socket_t open_allowed_socket(void *argument, curlsocktype purpose, struct curl_sockaddr *dialled)
{
    (void)purpose;
    struct download *download = argument;
    struct sockaddr_storage address = {0};
    memcpy(&address, &dialled->addr, MIN((size_t)dialled->addrlen, sizeof address));
    if (!destination_is_allowed(download->destinations, &address)) {
        download->refused = endpoint_of_address(&address);
        return CURL_SOCKET_BAD;
    }
    download->has_dialled = true;
    return socket(dialled->family, dialled->socktype | SOCK_CLOEXEC, dialled->protocol);
}

/* libcurl would read them all for each post, which costs many times more than the post itself. */
static CURLcode trust_system_authorities(CURL *curl, void *context, void *argument)
{
    (void)curl;
    struct downloads *downloads = argument;
    pthread_mutex_lock(&downloads->loading);
    if (downloads->system_authorities == NULL) {
        downloads->system_authorities = X509_STORE_new();
        CHECK(downloads->system_authorities != NULL &&
              X509_STORE_set_default_paths(downloads->system_authorities) == 1);
    }
    pthread_mutex_unlock(&downloads->loading);
    SSL_CTX_set1_cert_store(context, downloads->system_authorities);
    return CURLE_OK;
}

static void judge(struct download *download, CURLcode result)
{
    bool is_webhook = download->destinations != NULL;
    if (download->refused.host[0] != '\0' && !download->has_dialled)
        error_set(&download->failure, RB_NOT_ALLOWED,
                  "the URL leads to %s, which is not among the node's webhook_destinations", download->refused.host);
    else if (result == CURLE_WRITE_ERROR && !is_webhook)
        error_set(&download->failure, RB_IO, "the answer has more than %d bytes", DOWNLOAD_BYTES_MAX);
    else if (result != CURLE_OK && result != CURLE_WRITE_ERROR)
        error_set(&download->failure, RB_IO, "%s",
                  download->complaint[0] != '\0' ? download->complaint : curl_easy_strerror(result));
    else if (download->status != 200 && !is_webhook)
        error_set(&download->failure, RB_IO, "the answer has the HTTP status %ld", download->status);
}

static void hand_back(struct download *download)
{
    curl_easy_cleanup(download->curl);
    curl_slist_free_all(download->headers);
    download->crew->post(download->crew, download->shard, &download->memo);
}

static void run(void *argument)
{
    struct download *download = argument;
    CURLcode result = curl_easy_perform(download->curl);
    curl_easy_getinfo(download->curl, CURLINFO_RESPONSE_CODE, &download->status);
    struct curl_header *origin;
    if (curl_easy_header(download->curl, "WebHook-Allowed-Origin", 0, CURLH_HEADER, -1, &origin) == CURLHE_OK)
        buffer_put(&download->allowed_origin, bytes_of_text(origin->value));
    judge(download, result);
    hand_back(download);
}

static void join(struct download *download)
{
    if (download->has_thread)
        uv_thread_join(&download->thread);
    download->has_thread = false;
}

static void arrive(struct memo *memo, bool alive)
{
    struct download *download = CONTAINER_OF(memo, struct download, memo);
    join(download);
    LIST_REMOVE(download, link);
    if (download->call != NULL && !alive)
        call_cancel(download->call);
    if (download->call != NULL) {
        struct web_call *call = CONTAINER_OF(download->call, struct web_call, call);
        call->body = buffer_bytes(&download->body);
        call->status = (unsigned)download->status;
        call->allowed_origin = buffer_bytes(&download->allowed_origin);
    }
    call_finish(&download->call, download->failure.code != RB_OK ? &download->failure : NULL);
    buffer_free(&download->body);
    buffer_free(&download->allowed_origin);
    free(download);
}

static struct download *prepare(const char *url, const char *authorities, uint64_t timeout_ms)
{
    struct download *download = NEW(struct download);
    CURL *curl = download->curl = curl_easy_init();
    CHECK(curl != NULL);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https,http");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "raftbus");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, download->complaint);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, download);
    if (authorities[0] != '\0') {
        struct curl_blob pem = {(void *)authorities, strlen(authorities), CURL_BLOB_COPY};
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &pem);
        curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return download;
}

static void start(struct downloads *downloads, size_t shard, struct download *download, struct web_call *call)
{
    download->memo.arrive = arrive;
    download->crew = downloads->crew;
    download->shard = shard;
    call_start(&download->call, &call->call);
    LIST_INSERT_HEAD(&downloads->running[shard], download, link);
    int problem = uv_thread_create(&download->thread, run, download);
    download->has_thread = problem == 0;
    if (problem != 0) {
        error_set(&download->failure, RB_IO, "cannot start a thread: %s", uv_strerror(problem));
        hand_back(download);
    }
}

static void get(struct web *web, const char *url, const char *authorities, struct web_call *call)
{
    struct download *download = prepare(url, authorities, DOWNLOAD_TIMEOUT_MS);
    if (url_is_loopback(url))
        curl_easy_setopt(download->curl, CURLOPT_PROXY, "");
    start(CONTAINER_OF(web, struct downloads, web), 0, download, call);
}

/* Through no proxy, which would dial in our place. */
static void post(struct web *web, size_t shard, const struct web_post *wanted, struct web_call *call)
{
    struct downloads *downloads = CONTAINER_OF(web, struct downloads, web);
    struct download *download = prepare(wanted->url, wanted->authorities, wanted->timeout_ms);
    CURL *curl = download->curl;
    download->destinations = downloads->webhook_destinations;
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_allowed_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, download);
    if (wanted->authorities[0] == '\0') {
        curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
        curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, trust_system_authorities);
        curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, downloads);
    }
    struct bytes line;
    for (const char *rest = wanted->headers; text_next_line(&rest, &line);) {
        char *header = bytes_to_text(line);
        download->headers = curl_slist_append(download->headers, header);
        CHECK(download->headers != NULL);
        free(header);
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, download->headers);
    if (wanted->body != NULL)
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, wanted->body);
    else
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "OPTIONS");
    start(downloads, shard, download, call);
}

void downloads_init(struct downloads *downloads, struct crew *crew, const struct subnets *webhook_destinations)
{
    CHECK(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    *downloads = (struct downloads){.web = {get, post},
                                    .crew = crew,
                                    .webhook_destinations = webhook_destinations,
                                    .loading = PTHREAD_MUTEX_INITIALIZER};
}

void downloads_stop(struct downloads *downloads)
{
    struct download *download;
    for (size_t shard = 0; shard < CREW_MAX; shard++)
        LIST_FOREACH (download, &downloads->running[shard], link)
            download->broken_off = true;
    for (size_t shard = 0; shard < CREW_MAX; shard++)
        LIST_FOREACH (download, &downloads->running[shard], link)
            join(download);
    X509_STORE_free(downloads->system_authorities);
    curl_global_cleanup();
}
