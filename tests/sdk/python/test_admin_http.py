"""Azure's administration API, as any HTTP client sees it. It includes what only SDKs that are not run here send."""

import base64
import hmac
import time
from urllib.parse import quote_plus, urlsplit

import pytest

from administration import Space, entry
from cluster import wait_until

INFINITE = "P10675199DT2H48M5.4775807S"


def sql_rule(expression, name=""):
    return f'<Filter i:type="SqlFilter"><SqlExpression>{expression}</SqlExpression></Filter><Name>{name}</Name>'


def correlation(inner):
    return entry("Rule", f'<Filter i:type="CorrelationFilter">{inner}</Filter>')


def access_rules(*rules):
    template = "<AuthorizationRule><KeyName>{}</KeyName><Rights><AccessRights>{}</AccessRights></Rights>{}"
    inner = "".join(template.format(*rule) + "</AuthorizationRule>" for rule in rules)
    return f"<AuthorizationRules>{inner}</AuthorizationRules>"


def sign(key, resource):
    resource, expiry = quote_plus(resource), int(time.time()) + 600
    signature = base64.b64encode(hmac.digest(key["primary_key"].encode(), f"{resource}\n{expiry}".encode(), "sha256"))
    return f"SharedAccessSignature sig={quote_plus(signature)}&se={expiry}&skn={key['name']}&sr={resource}"


@pytest.fixture
def topic(space):
    space.create("/t", "Topic")
    space.create("/t/Subscriptions/s", "Subscription")


def test_a_document_reads_the_same_however_it_was_saved(space):
    inner = "<LockDuration>PT30S</LockDuration><UserMetadata>é</UserMetadata><Unknown><A/></Unknown>"
    plain = entry("Queue", inner)
    prefixed = plain.replace("<", "<n:").replace("<n:/", "</n:").replace("xmlns=", "xmlns:n=")
    spread = plain.replace("><", ">\r\n  <").replace("PT30S", "\r\n PT30S\r\n") + "\r\n"
    declared = '<?xml version="1.0" encoding="{}"?>\n' + plain
    documents = [
        prefixed,
        spread,
        plain.encode("utf-8-sig"),
        declared.format("utf-16").encode("utf-16"),
        declared.format("iso-8859-1").encode("latin-1"),
    ]
    for number, document in enumerate(documents):
        answer = space.ask("PUT", f"/q{number}", document)
        assert (answer.status, answer.text("LockDuration"), answer.text("UserMetadata")) == (201, "PT30S", "é")
        assert answer.content_type == "application/atom+xml;type=entry;charset=utf-8"


def test_a_bad_description_is_refused_with_its_cause_and_makes_nothing(space):
    documents = [
        ("", "no element found"),
        ('{"name": "q"}', "line 1, column 1"),
        (entry("Queue")[:-8], "the XML cannot be read"),
        ('<!DOCTYPE entry [<!ENTITY a "b">]>' + entry("Queue", "<UserMetadata>&a;</UserMetadata>"), "DOCTYPE"),
        (entry("Queue", "<a>" * 20 + "</a>" * 20), "levels of elements"),
        ("<QueueDescription/>", "must be an Atom <entry>"),
        ("<entry><content/></entry>", "one description"),
        (entry("Subscription"), "<SubscriptionDescription> does not describe"),
    ]
    settings = [
        ("<LockDuration>00:01:00</LockDuration>", "LockDuration must be a duration"),
        ("<LockDuration>PT6M</LockDuration>", "LockDuration"),
        ("<DefaultMessageTimeToLive>-PT1M</DefaultMessageTimeToLive>", "DefaultMessageTimeToLive"),
        ("<MaxDeliveryCount>0</MaxDeliveryCount>", "MaxDeliveryCount"),
        ("<MaxSizeInMegabytes>1,024</MaxSizeInMegabytes>", "not '1,024'"),
        ("<RequiresSession>yes</RequiresSession>", "RequiresSession must be true or false"),
        ("<Status>Deleting</Status>", "Status must be Active"),
        ("<Status>Active</Status><Status>Disabled</Status>", "<Status> appears more than once"),
        ("<UserMetadata>a <b>c</b></UserMetadata>", "<UserMetadata> takes text"),
        (f"<UserMetadata>{'x' * 1025}</UserMetadata>", "1024"),
        ("<ForwardTo>sb://host/</ForwardTo>", "ForwardTo must name a queue or topic"),
        (access_rules(("k", "Write", "")), "'Write' is not a right"),
        (access_rules(("k", "Send", "<PrimaryKey>short</PrimaryKey>")), "256 bits in base64"),
        (access_rules(("k", "Send", ""), ("K", "Listen", "")), "two authorization rules"),
    ]
    for document, cause in documents + [(entry("Queue", inner), cause) for inner, cause in settings]:
        space.ask("PUT", "/q", document).assert_refused(400, 40000, cause)
    for name in ["a%20b", "-a", "$mine", "%3Cb%3E%ff%1b", "a" * 261]:
        space.ask("PUT", f"/{name}", entry("Queue")).assert_refused(400, 40000, "name")
    space.ask("GET", "/a%2").assert_refused(400, 40000, "badly escaped")
    space.ask("PUT", "/q", entry("Queue"), If_Match="17").assert_refused(400, 40000, "If-Match")
    space.ask("PUT", "/q", entry("Queue", " " * 300000)).assert_refused(413, 41300, "larger than")
    space.ask("POST", "/q").assert_refused(405, 40301, "method")
    space.ask("DELETE", "/$Resources/Queues").assert_refused(405, 40301, "method")
    assert space.ask("GET", "/$Resources/Queues").titles() == []


def test_a_bad_rule_is_refused_with_its_cause_and_changes_nothing(space, topic):
    pair = '<Properties><KeyValueOfstringanyType><Key>a</Key><Value i:type="x:{}">{}</Value>'
    pair += "</KeyValueOfstringanyType></Properties>"
    path = "/t/Subscriptions/s/Rules/$Default"
    for document, cause in [
        (entry("Rule", sql_rule("a = = 1")), "pars"),
        (entry("Rule", '<Filter i:type="XPathFilter"/>'), "not 'XPathFilter'"),
        (entry("Rule", "<Filter><SqlExpression>1=0</SqlExpression></Filter>"), "a Filter's type"),
        (entry("Rule", "<Action><SqlExpression>SET a = 1</SqlExpression></Action>"), "an Action's type"),
        (correlation(pair.format("int", "many")), "the value of 'a': 'many' is not a valid int"),
        (correlation(pair.format("color", "red")), "'color' is not a type"),
        (correlation("<Label>x</Label><Properties><a>1</a></Properties>"), "<a> is not a pair"),
    ]:
        space.ask("PUT", path, document, If_Match="*").assert_refused(400, 40000, cause)
    assert space.ask("GET", path).text("SqlExpression") == "1=1"

    first_rule = f"<DefaultRuleDescription>{sql_rule('(')}</DefaultRuleDescription>"
    assert space.ask("PUT", "/t/Subscriptions/other", entry("Subscription", first_rule)).status == 400
    assert space.ask("GET", "/t/Subscriptions").titles() == ["s"]


def test_what_is_missing_or_taken_is_answered_as_azure_does(space, topic):
    for path in ["/absent", "/$nservicebus-verification-queue?api-version=2021-05&enrich=False", "/%ff", "/"]:
        answer = space.ask("GET", path)
        assert (answer.status, answer.text("title"), answer.titles()) == (200, "Publicly Listed Services", [])
    for path in ["/absent/Subscriptions", "/t/Subscriptions/absent", "/t/Subscriptions/s/Rules/absent"]:
        space.ask("GET", path).assert_refused(404, 40400, "'absent'")
    space.ask("DELETE", "/absent").assert_refused(404, 40400, "'absent'")
    space.update("/absent", "Queue").assert_refused(404, 40400, "'absent'")
    space.update("/t", "Queue").assert_refused(404, 40400, "there is no queue 't'")
    space.ask("PUT", "/T", entry("Queue")).assert_refused(409, 40900, "already exists")
    space.ask("PUT", "/t/subscriptions/S/rules/$default", entry("Rule")).assert_refused(409, 40900, "already exists")
    space.ask("PUT", "/q", entry("Queue", "<ForwardTo>absent</ForwardTo>")).assert_refused(400, 40400, "'absent'")
    assert space.ask("DELETE", "/t") == (200, None, b"")


def test_a_rule_may_be_named_in_its_body_alone(space, topic):
    assert space.create("/t/Subscriptions/s/Rules/", "Rule", sql_rule("a = 1", "in-body")).text("title") == "in-body"
    assert space.create("/t/Subscriptions/s/Rules/in-path", "Rule", sql_rule("a = 2", "x")).text("Name") == "in-path"


def test_an_update_resets_what_it_leaves_out_but_not_what_is_fixed(space):
    flags = ["--requires-session", "--time-to-live=1h", "--auto-delete-on-idle=1h", "--max-message-size-kb=8"]
    space.cli("queue", "create", "q", *flags)
    echoed = "<SizeInBytes>77</SizeInBytes><CreatedAt>2001-01-01T00:00:00Z</CreatedAt><ForwardTo i:nil='true'/>"
    answer = space.update("/q", "Queue", echoed)
    names = ["RequiresSession", "DefaultMessageTimeToLive", "AutoDeleteOnIdle", "MaxMessageSizeInKilobytes"]
    assert [answer.text(name) for name in [*names, "SizeInBytes"]] == ["true", INFINITE, INFINITE, "8", "0"]
    for fixed in ["RequiresSession>false</RequiresSession", "EnablePartitioning>true</EnablePartitioning"]:
        space.update("/q", "Queue", f"<{fixed}>").assert_refused(400, 40000, "cannot be changed")


def test_a_subscription_keeps_the_time_to_live_that_java_strips_from_an_update(space, topic):
    space.cli("subscription", "update", "t/s", "--time-to-live=1h")
    for agent, expected in [("app azsdk-java-azure-messaging-servicebus/7.17.19", "PT1H"), ("azsdk-net-x/7", INFINITE)]:
        answer = space.update("/t/Subscriptions/s", "Subscription", User_Agent=agent)
        assert answer.text("DefaultMessageTimeToLive") == expected


def test_an_update_keeps_a_partition_count_that_the_api_cannot_express(space):
    space.cli("queue", "create", "q", "--partitions", 3, "--max-size-mb", 100)
    read = space.ask("GET", "/q")
    assert (read.text("EnablePartitioning"), read.text("MaxSizeInMegabytes")) == ("true", "300")
    assert space.ask("PUT", "/q", read.body, If_Match="*").text("MaxSizeInMegabytes") == "300"
    for given, each in [(6144, 2048), (1024, 1024)]:
        space.update("/q", "Queue", f"<MaxSizeInMegabytes>{given}</MaxSizeInMegabytes>")
        settings = space.cli("queue", "show", "q")["settings"]
        assert (settings["partitions"], settings["max_size_mb"]) == (3, each)


def test_newer_elements_go_only_to_newer_clients(space, topic):
    space.create("/t/Subscriptions/s/Rules/r", "Rule", '<Filter i:type="CorrelationFilter"><To>x</To></Filter>')
    answers = [space.ask("GET", f"/t?api-version={version}") for version in ["2017-04", "2021-05", "2024-05"]]
    assert [(each.text("MaxMessageSizeInKilobytes"), each.text("CorrelationFilterCount")) for each in answers] == [
        (None, None),
        ("1024", None),
        ("1024", "1"),
    ]


def test_text_stays_text(space, topic):
    markup = "</UserMetadata><Status>x</Status>&amp;]]>\"'\r\n"
    space.cli("topic", "update", "t", "--user-metadata", f"{markup}\x1b\uffff")
    space.cli("rule", "create", "t/s/r", "--subject", "\x01<a>", "--property", "<k>=&v;")
    answer = space.ask("GET", "/t", Host='"><x>')
    assert (answer.text("UserMetadata"), len(answer.all("Status"))) == (f"{markup}\ufffd\ufffd", 1)
    rules = space.ask("GET", "/t/Subscriptions/s/Rules")
    assert [rules.text(name) for name in ["Label", "Key", "Value"]] == ["\ufffd<a>", "<k>", "&v;"]
    space.ask("DELETE", "/%3Cb%3E%01%ff").assert_refused(404, 40400, "'<b>\ufffd\ufffd'")


def test_pages_are_full_and_linked(space):
    space.create("/a/t", "Topic")
    names = [f"s{number:03}" for number in range(103)]
    for name in reversed(names):
        space.create(f"/a%2Ft/Subscriptions/{name}", "Subscription")
    first = space.ask("GET", "/a/t/subscriptions/?=&api-version=2021-05")
    assert first.content_type == "application/atom+xml;type=feed;charset=utf-8"
    assert (first.titles(), len(first.all("CountDetails"))) == (names[:100], 100)
    [link] = [urlsplit(each.get("href")) for each in first.all("link") if each.get("rel") == "next"]
    last = space.ask("GET", f"{link.path}?{link.query}")
    assert (last.titles(), {each.get("rel") for each in last.all("link")}) == (names[100:], {"self"})

    for query, expected in [("$skip=5&%24top=2", names[5:7]), ("$top=2147483647", names), ("$skip=103", [])]:
        assert space.ask("GET", f"/a/t/Subscriptions?{query}").titles() == expected
    for query in ["$skip=-1", "$top=0", "$top=ten"]:
        space.ask("GET", f"/a/t/Subscriptions?{query}").assert_refused(400, 40000, query.partition("=")[0])


def test_a_refusal_tells_nothing_of_what_exists(cluster, space, topic):
    both = space.cli("key", "create", "both", "--rights", "send,listen")
    forged = space.root | {"primary_key": cluster.key[::-1]}
    tokens = ["", "Bearer a.b.c", space.token(lifetime_s=-60), space.token(key=forged), space.token("other")]
    requests = [("GET", "/{}"), ("PUT", "/{}"), ("DELETE", "/{}"), ("GET", "/{}/Subscriptions/s")]
    for token in [*tokens, space.token(key=both)]:
        for method, path in [*requests, ("GET", "/$Resources/Topics"), ("GET", "/$namespaceinfo")]:
            there, absent = (space.ask(method, path.format(name), "not XML", token) for name in "tu")
            there.assert_refused(401, 40100, "")
            assert "ExpiredToken" in there.text("Detail") or there.body == absent.body.replace(b"'u", b"'t")
    assert space.ask("GET", "/t").text("SubscriptionCount") == "1"
    assert Space(cluster).ask("GET", "/t").text("title") == "Publicly Listed Services"


def test_rules_need_only_listen(space, topic):
    listen, send = (space.token(key=space.cli("key", "create", each, "--rights", each)) for each in ["listen", "send"])
    rules = "/t/Subscriptions/s/Rules"
    space.ask("GET", rules, token=send).assert_refused(401, 40100, "'Listen'")
    space.create(f"{rules}/r", "Rule", token=listen)
    assert space.ask("DELETE", f"{rules}/$Default", token=listen).status == 200
    assert space.ask("GET", rules, token=listen).titles() == ["r"]


def test_a_token_may_sign_the_whole_url_or_the_host(space, topic):
    for resource in ["https://localhost:1/t/subscriptions/?api-version=2021-05&$top=1", "localhost:5672", "sb://h/T"]:
        assert space.ask("GET", "/t/Subscriptions", token=sign(space.root, resource)).titles() == ["s"]
    assert space.ask("GET", "/t", token=sign(space.root, "https://localhost/t/subscriptions?a=/t")).status == 401


def test_an_entitys_own_key_manages_it_and_nothing_else(space, topic):
    key = space.cli("key", "create", "owner", "--rights", "manage", "--entity", "t")
    for token in [space.token("t", key), space.token("", key)]:
        assert space.ask("GET", "/t/Subscriptions", token=token).titles() == ["s"]
        for method, path in [("PUT", "/other"), ("PUT", "/t/other"), ("GET", "/$Resources/Topics")]:
            assert space.ask(method, path, entry("Queue"), token).status == 401

    space.cli("key", "rotate", "owner", "--entity", "t")
    assert space.ask("GET", "/t", token=space.token("t", key)).status == 401
    assert space.ask("GET", "/t", token=space.token("t", key, "secondary_key")).status == 200


@pytest.mark.parametrize(
    ("element", "header"),
    [
        ("ForwardTo", "ServiceBusSupplementaryAuthorization"),
        ("ForwardDeadLetteredMessagesTo", "ServiceBusDlqSupplementaryAuthorization"),
    ],
)
def test_forwarding_needs_manage_on_the_target(cluster, space, element, header):
    space.create("/a/target", "Queue")
    sender = space.cli("key", "create", "sender", "--rights", "send")
    forward, own = f"<{element}>https://host/a/target</{element}>", space.token("q")
    for proof in ["", space.token("a/other"), space.token("a/target", sender), Space(cluster).token()]:
        space.ask("PUT", "/q", entry("Queue", forward), own, **{header: proof}).assert_refused(401, 40100, element)
    for proof in [space.token("a/target"), sign(space.root, "a/target"), sign(space.root, "localhost:5672")]:
        assert space.create("/q", "Queue", forward, token=own, **{header: proof}).text(element).endswith("/a/target")
        assert space.update("/q", "Queue", forward, token=own).status == 200
        assert space.ask("DELETE", "/q").status == 200


def test_a_quota_refuses_until_it_is_raised(space, topic):
    attempts = {
        "max-entities": ("/q", "Queue", ""),
        "max-subscriptions": ("/t/Subscriptions/second", "Subscription", ""),
        "max-correlation-filters": (
            "/t/Subscriptions/s/Rules/second",
            "Rule",
            '<Filter i:type="CorrelationFilter"><To>x</To></Filter>',
        ),
        "max-sql-filters": ("/t/Subscriptions/s/Rules/third", "Rule", sql_rule("a = 2")),
    }
    space.cli("rule", "create", "t/s/correlation", "--to", "y")
    space.cli("rule", "create", "t/s/sql", "--sql", "a = 1")
    for quota, (path, kind, inner) in attempts.items():
        space.cli("namespace", "update", space.name, f"--{quota}", 1)
        space.ask("PUT", path, entry(kind, inner)).assert_refused(403, 40300, quota)
        space.cli("namespace", "update", space.name, f"--{quota}", 10)
        space.create(path, kind, inner)
    thirteen = access_rules(*((f"k{number}", "Send", "") for number in range(13)))
    space.update("/t", "Topic", thirteen).assert_refused(403, 40300, "at most 12")


def test_descriptions_outlive_a_power_cut(fresh_cluster):
    cluster = fresh_cluster
    space = Space(cluster)
    space.create("/t", "Topic", "<UserMetadata>kept</UserMetadata>" + access_rules(("k", "Send", "")))
    space.create("/t/Subscriptions/s", "Subscription", "<LockDuration>PT7S</LockDuration>")
    space.create("/t/Subscriptions/s/Rules/r", "Rule", sql_rule("a = 1"))

    def read(node):
        paths = ["/t", "/t/Subscriptions/s", "/t/Subscriptions/s/Rules/r"]
        answers = [space.ask("GET", path, node=node, Host="h") for path in paths]
        return [answer.body.replace((answer.text("AccessedAt") or "-").encode(), b"") for answer in answers]

    before = read(cluster.nodes[0])
    cluster.kill_all()
    cluster.restart_killed()
    for node in cluster.nodes:
        assert read(node) == before


def test_counts_that_cannot_be_had_are_not_made_up(start_cluster):
    cluster = start_cluster(nodes=5, request_timeout="5s")
    space = Space(cluster)
    space.cli("queue", "create", "down")
    space.cli("queue", "create", "wide", "--partitions", 5)
    cluster.wait_healthy()
    for node in space.cli("queue", "show", "down")["partitions"][0]["replicas"][:2]:
        cluster.nodes[node - 1].kill()
    survivor = cluster.others()[0]

    def list_queues():
        answer = space.ask("GET", "/$Resources/Queues", node=survivor)
        return [each.text for each in answer.all("EntityAvailabilityStatus")] == ["Unknown", "Limited"] and answer

    assert len(wait_until("the survivors to elect leaders", list_queues).all("CountDetails")) == 1
    space.ask("GET", "/down", node=survivor).assert_refused(504, 50400, "")
    assert "down and not counted" in space.run("queue", "show", "wide").stdout
