#include "bench/load/options.h"

#include <getopt.h>
#include <string.h>

static const char USAGE[] =
    "--port N --address A [--address B ...] [options]\n"
    "  --host H                127.0.0.1, or with TLS localhost\n"
    "  --user U --password P   SASL PLAIN; otherwise ANONYMOUS\n"
    "  --ca-file FILE          use TLS, and trust this CA\n"
    "  --size BYTES            of each body: 1024\n"
    "  --in-flight N           unanswered sends, over all addresses: 1000\n"
    "  --credit N              of each receiver: 1000\n"
    "  --backlog N             send nothing while this many accepted messages have yet to arrive\n"
    "  --duration S            10; or --count N\n"
    "  --rate N                sends per second; latency then counts from when a send was due\n"
    "  --source A              a subscription of the one address; each of them must get every message\n"
    "  --subject S             of each message\n"
    "  --ids                   give each message an id of its own\n"
    "  --sessions N|new        spread messages over N sessions, or give each its own\n"
    "  --schedule              for some time in the year after tomorrow\n"
    "  --transaction N         send N messages in each transaction\n"
    "  --defer-every N         defer one message in N instead of completing it\n"
    "  --idle-connections N    first open this many more, each with a sender, and hold them\n"
    "  --send-only, --receive-only\n"
    "  --ledger FILE           lets a --receive-only run check an earlier --send-only run\n"
    "  --timeout S             give up after this long without progress: 10\n"
    "  --pids A,B,C            broker processes whose CPU time and memory are reported\n"
    "exit status: 0 fine; 1 lost, corrupt, cut off or nothing moved; 2 could not start";

static const struct option NAMES[] = {
    {"host", required_argument, NULL, 'h'},
    {"port", required_argument, NULL, 'p'},
    {"user", required_argument, NULL, 'u'},
    {"password", required_argument, NULL, 'P'},
    {"address", required_argument, NULL, 'a'},
    {"size", required_argument, NULL, 's'},
    {"in-flight", required_argument, NULL, 'w'},
    {"credit", required_argument, NULL, 'c'},
    {"duration", required_argument, NULL, 'd'},
    {"count", required_argument, NULL, 'n'},
    {"rate", required_argument, NULL, 'r'},
    {"timeout", required_argument, NULL, 't'},
    {"send-only", no_argument, NULL, 'S'},
    {"receive-only", no_argument, NULL, 'R'},
    {"ledger", required_argument, NULL, 'l'},
    {"pids", required_argument, NULL, 'i'},
    {"source", required_argument, NULL, 'o'},
    {"subject", required_argument, NULL, 'j'},
    {"ids", no_argument, NULL, 'I'},
    {"sessions", required_argument, NULL, 'e'},
    {"schedule", no_argument, NULL, 'L'},
    {"ca-file", required_argument, NULL, 'C'},
    {"backlog", required_argument, NULL, 'b'},
    {"transaction", required_argument, NULL, 'x'},
    {"defer-every", required_argument, NULL, 'f'},
    {"idle-connections", required_argument, NULL, 'z'},
    {NULL, 0, NULL, 0},
};

enum { DAY_S = 86400 };

static double number(const char *text, double minimum, double maximum)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end != 0 || !(value >= minimum && value <= maximum))
        errx(EXIT_CANNOT_START, "'%s' is not a number from %g to %g", text, minimum, maximum);
    return value;
}

static int64_t duration_ns(const char *seconds)
{
    return (int64_t)(number(seconds, 0.001, DAY_S) * SECOND_NS);
}

static void add_pids(struct options *options, char *list)
{
    for (const char *pid; (pid = strsep(&list, ",")) != NULL;) {
        if (options->pid_count == PIDS_MAX)
            errx(EXIT_CANNOT_START, "more than %d pids", PIDS_MAX);
        options->pids[options->pid_count++] = (pid_t)number(pid, 1, 1 << 30);
    }
}

static void apply(struct options *options, int name, char *value)
{
    switch (name) {
    case 'h':
        options->host = value;
        break;
    case 'p':
        options->port = value;
        break;
    case 'u':
        options->user = value;
        break;
    case 'P':
        options->password = value;
        break;
    case 'l':
        options->ledger = value;
        break;
    case 'o':
        if (options->source_count == SOURCES_MAX)
            errx(EXIT_CANNOT_START, "more than %d sources", SOURCES_MAX);
        options->sources[options->source_count++] = value;
        break;
    case 'C':
        options->ca_file = value;
        break;
    case 'b':
        options->backlog = (int64_t)number(value, 1, MESSAGES_MAX);
        break;
    case 'x':
        options->transaction = (size_t)number(value, 1, TRANSACTION_MESSAGES_MAX);
        break;
    case 'f':
        options->defer_every = (size_t)number(value, 1, MESSAGES_MAX);
        break;
    case 'z':
        options->idle_connections = (size_t)number(value, 0, 1e6);
        break;
    case 'j':
        options->subject = value;
        break;
    case 'I':
        options->ids = true;
        break;
    case 'e':
        options->sessions = strcmp(value, "new") == 0 ? -1 : (int64_t)number(value, 1, MESSAGES_MAX);
        break;
    case 'L':
        options->schedule = true;
        break;
    case 's':
        options->body_bytes = (size_t)number(value, BODY_BYTES_MIN, BODY_BYTES_MAX);
        break;
    case 'w':
        options->in_flight = (int64_t)number(value, 1, 1e6);
        break;
    case 'c':
        options->credit = (int64_t)number(value, 1, 1e6);
        break;
    case 'd':
        options->duration_ns = duration_ns(value);
        break;
    case 'n':
        options->count = (int64_t)number(value, 1, MESSAGES_MAX);
        break;
    case 'r':
        options->rate = number(value, 0.1, 1e8);
        break;
    case 't':
        options->timeout_ns = duration_ns(value);
        break;
    case 'S':
        options->receive = false;
        break;
    case 'R':
        options->send = false;
        break;
    case 'a':
        if (options->address_count == LINKS_MAX)
            errx(EXIT_CANNOT_START, "more than %d addresses", LINKS_MAX);
        options->addresses[options->address_count++] = value;
        break;
    case 'i':
        add_pids(options, value);
        break;
    default:
        errx(EXIT_CANNOT_START, "%s", USAGE);
    }
}

size_t options_receiver_count(const struct options *options)
{
    if (!options->receive)
        return 0;
    if (options->sessions > 0)
        return (size_t)options->sessions;
    return options->source_count > 0 ? options->source_count : options->address_count;
}

static void check_combination(const struct options *options)
{
    bool receives_sessions = options->receive && options->sessions != 0;
    if (options->address_count > 1 && (options->source_count > 0 || options->transaction > 0 || receives_sessions))
        errx(EXIT_CANNOT_START, "--source, --transaction and receiving --sessions take one address");
    if (receives_sessions && (options->sessions < 0 || options->sessions > LINKS_MAX || options->source_count > 0))
        errx(EXIT_CANNOT_START, "up to %d sessions can be received, and from no --source", LINKS_MAX);
}

struct options options_parse(int argc, char **argv)
{
    struct options options = {.body_bytes = 1024,
                              .in_flight = 1000,
                              .credit = 1000,
                              .backlog = MESSAGES_MAX,
                              .timeout_ns = 10 * SECOND_NS,
                              .send = true,
                              .receive = true};
    for (int name; (name = getopt_long(argc, argv, "", NAMES, NULL)) != -1;)
        apply(&options, name, optarg);
    if (optind < argc || options.port == NULL || options.address_count == 0 || !(options.send || options.receive) ||
        (options.user == NULL) != (options.password == NULL))
        errx(EXIT_CANNOT_START, "%s", USAGE);
    check_combination(&options);
    if (options.host == NULL) /* Proton matches only names against a certificate. */
        options.host = options.ca_file != NULL ? "localhost" : "127.0.0.1";
    if (options.duration_ns == 0)
        options.duration_ns = (options.count != 0 ? DAY_S : 10) * SECOND_NS;
    if (options.count == 0)
        options.count = MESSAGES_MAX;
    return options;
}
