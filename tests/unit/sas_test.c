#include "proto/auth/sas.h"
#include "tests/support/test.h"

#define PREFIX "SharedAccessSignature "
#define SR "sr=sb%3A%2F%2Flocalhost%2Fq"
#define SIG "sig=eCbf8Uz6FZzh9oONbmHukF%2BAx%2BmYO0Xbc9lkLKXc%2BYI%3D"

static bool verifies(const char *text, const char *key)
{
    struct sas_token token;
    struct error error;
    assert_int_equal(sas_parse(bytes_of_text(text), &token, &error), RB_OK);
    return sas_is_signed_with(&token, bytes_of_text(key));
}

static void a_token_yields_its_name_scope_and_expiry(void **state)
{
    (void)state;
    struct sas_token token;
    struct error error;
    assert_int_equal(sas_parse(bytes_of_text(PREFIX SR "&" SIG "&se=2000000000&skn=my%2Drule"), &token, &error), RB_OK);
    assert_string_equal(token.key_name, "my-rule");
    assert_string_equal(token.scope.text, "q");
    assert_int_equal(token.expires_ms, UINT64_C(2000000000000));

    assert_int_equal(sas_parse(bytes_of_text(PREFIX SR "&" SIG "&se=99999999999999999999999&skn=n"), &token, &error),
                     RB_OK);
    assert_int_equal(token.expires_ms, INT64_MAX / 1000 * 1000);
}

static void a_signature_verifies_in_any_order_and_escaping(void **state)
{
    (void)state;
    assert_true(verifies(PREFIX SR "&" SIG "&se=2000000000&skn=n", "secret"));
    assert_true(verifies(PREFIX "skn=n&se=2000000000&" SIG "&" SR, "secret"));
    assert_true(
        verifies(PREFIX SR "&sig=eCbf8Uz6FZzh9oONbmHukF+Ax%2bmYO0Xbc9lkLKXc+YI=&se=2000000000&skn=n", "secret"));
}

static void a_signature_binds_key_resource_and_expiry(void **state)
{
    (void)state;
    assert_false(verifies(PREFIX SR "&" SIG "&se=2000000000&skn=n", "secreT"));
    assert_false(verifies(PREFIX SR "2&" SIG "&se=2000000000&skn=n", "secret"));
    assert_false(verifies(PREFIX SR "&" SIG "&se=2000000001&skn=n", "secret"));
    assert_false(verifies(PREFIX "sr=sb%3a%2f%2flocalhost%2fq&" SIG "&se=2000000000&skn=n", "secret"));
}

static void a_malformed_token_is_refused_without_being_quoted(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"eyJhbGciOi", "starts with"},
        {PREFIX, "'sr' is missing"},
        {PREFIX SR "&" SIG "&se=1", "'skn' is missing"},
        {PREFIX SR "&" SIG "&se=1&skn=n&sr=host", "'sr' appears twice"},
        {PREFIX SR "%00&" SIG "&se=1&skn=n", "'sr' is badly escaped"},
        {PREFIX SR "%2&" SIG "&se=1&skn=n", "'sr' is badly escaped"},
        {PREFIX SR "%2x&" SIG "&se=1&skn=n", "'sr' is badly escaped"},
        {PREFIX SR "&sig=eCbf&se=1&skn=n", "'sig' is not 32 bytes"},
        {PREFIX SR "&" SIG "eCbf&se=1&skn=n", "'sig' is not 32 bytes"},
        {PREFIX SR "&" SIG "&se=-1&skn=n", "'se' is not a whole number"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct sas_token token;
        struct error error;
        assert_int_equal(sas_parse(bytes_of_text(cases[i][0]), &token, &error), RB_UNAUTHORIZED);
        assert_contains(error.text, cases[i][1]);
        assert_null(strstr(error.text, "eCbf"));
    }
}

static void each_sdks_address_gives_the_same_path(void **state)
{
    (void)state;
    static const char *const addresses[] = {
        "a/b/$DeadLetterQueue",
        "/a/b/%24DeadLetterQueue",
        "amqps://host:5671/a/b/$DeadLetterQueue",
        "sb://[::1]/a/b/$DeadLetterQueue/",
    };
    struct resource_path path;
    for (size_t i = 0; i < ARRAY_LENGTH(addresses); i++) {
        assert_true(resource_path_of_address(bytes_of_text(addresses[i]), &path));
        assert_string_equal(path.text, "a/b/$DeadLetterQueue");
    }
    char long_address[RESOURCE_PATH_BYTES_MAX + 1];
    memset(long_address, 'a', sizeof long_address);
    assert_true(resource_path_of_address(bytes_of(long_address, RESOURCE_PATH_BYTES_MAX), &path));
    assert_false(resource_path_of_address(bytes_of(long_address, sizeof long_address), &path));
}

static void a_scope_covers_whole_segments_in_any_case(void **state)
{
    (void)state;
    static const struct {
        const char *uri, *path;
        bool covers;
    } cases[] = {
        {"https://host:443/a/subscriptions/?api-version=2021-05&next=/b", "a/Subscriptions", true},
        {"https://host/a?b", "ab", false},
        {"host", "orders", true},
        {"sb://host:5672/", "orders", true},
        {"host/orders", "orders", true},
        {"host/orders", "other", false},
        {"amqp://host/ORDERS/", "Orders/$management", true},
        {"sb://host/orders", "orders2", false},
        {"sb://host/orders", "order", false},
        {"sb://host/orders", "", false},
        {"sb://host/orders/$management", "orders", false},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct resource_path scope;
        assert_true(resource_path_of_uri(bytes_of_text(cases[i].uri), &scope));
        if (resource_covers(scope.text, cases[i].path) != cases[i].covers)
            fail_msg("%s and %s", cases[i].uri, cases[i].path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_yields_its_name_scope_and_expiry),
        cmocka_unit_test(a_signature_verifies_in_any_order_and_escaping),
        cmocka_unit_test(a_signature_binds_key_resource_and_expiry),
        cmocka_unit_test(a_malformed_token_is_refused_without_being_quoted),
        cmocka_unit_test(each_sdks_address_gives_the_same_path),
        cmocka_unit_test(a_scope_covers_whole_segments_in_any_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
