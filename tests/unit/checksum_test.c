#include <dlfcn.h>

#include <rocksdb/c.h>

#include "storage/checksum.h"
#include "tests/support/seeded.h"
#include "tests/support/test.h"

#define SYMBOL "_ZN7rocksdb6crc32c6ExtendEjPKcm"

typedef uint32_t extend_function(uint32_t crc, const char *bytes, size_t size);

/* So a data directory opens with either. */
static void ours_takes_the_place_of_rocksdbs_and_agrees_with_it(void **state)
{
    (void)state;
    rocksdb_free(NULL); /* so that this program links it */
    extend_function *theirs = (extend_function *)dlsym(RTLD_NEXT, SYMBOL);
    assert_ptr_equal(dlsym(RTLD_DEFAULT, SYMBOL), checksum_extend);
    CHECK(theirs != NULL && theirs != checksum_extend);
    assert_int_equal(checksum_extend(0, "123456789", 9), 0xe3069283);

    char noise[5000];
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (char)seeded_next(&random);
    for (size_t size = 0; size < 4900; size += 1 + size / 64) {
        uint32_t crc = (uint32_t)seeded_next(&random);
        const char *bytes = noise + seeded_below(&random, 100);
        assert_int_equal(checksum_extend(crc, bytes, size), theirs(crc, bytes, size));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(ours_takes_the_place_of_rocksdbs_and_agrees_with_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
