/* cmocka, with the headers that it expects to come first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/bytes.h"

void assert_bytes_equal(struct bytes actual, struct bytes expected);
void assert_contains(const char *text, const char *part);
