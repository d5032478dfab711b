#include "broker/cli/terminal.h"
#include "tests/support/test.h"

static void assert_table(const char *cell, const char *expected)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    struct table table = TABLE_HEADED("subject", "n");
    table_add(&table, "%s", cell);
    table_add(&table, "1");
    table_print(&table, stream);
    fclose(stream);
    assert_string_equal(text, expected);
    free(text);
}

static void columns_line_up_as_a_terminal_shows_them(void **state)
{
    (void)state;
    assert_table("Zürich", "subject  n\nZürich   1\n");
    assert_table("注文確認", "subject   n\n注文確認  1\n");
    assert_table("caf\xe9", "subject  n\ncaf\xe9     1\n");
    assert_table("a\tbc", "subject    n\na\\u0009bc  1\n");
}

static void no_text_can_drive_the_terminal(void **state)
{
    (void)state;
    assert_table("\033\177\xc2\x9b", "subject             n\n\\u001b\\u007f\\u009b  1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_line_up_as_a_terminal_shows_them),
        cmocka_unit_test(no_text_can_drive_the_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
