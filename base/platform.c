#include "base/platform.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include <openssl/rand.h>

#include "base/bytes.h"

static uint64_t read_clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static uint64_t system_monotonic_ms(struct platform *platform)
{
    (void)platform;
    return read_clock_us(CLOCK_MONOTONIC) / 1000;
}

static uint64_t system_monotonic_us(struct platform *platform)
{
    (void)platform;
    return read_clock_us(CLOCK_MONOTONIC);
}

static uint64_t system_wall_ms(struct platform *platform)
{
    (void)platform;
    return read_clock_us(CLOCK_REALTIME) / 1000;
}

static void system_random(struct platform *platform, void *bytes, size_t size)
{
    (void)platform;
    CHECK(RAND_bytes(bytes, (int)size) == 1);
}

static void system_log(struct platform *platform, enum log_level level, const char *line)
{
    static const char *const names[] = {[LOG_INFO] = "info", [LOG_WARNING] = "warning", [LOG_ERROR] = "error"};
    if (level == LOG_DEBUG)
        return;
    uint64_t now_ms = platform->wall_ms(platform);
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&seconds, &utc));
    fprintf(stderr, "%s.%03dZ %s %s\n", stamp, (int)(now_ms % 1000), names[level], line);
}

void platform_init_system(struct platform *platform)
{
    *platform = (struct platform){system_monotonic_ms, system_wall_ms, system_random, system_log, system_monotonic_us};
}

uint64_t platform_random_u64(struct platform *platform)
{
    uint64_t value;
    platform->random(platform, &value, sizeof value);
    return value;
}

void log_write(struct platform *platform, enum log_level level, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    for (const uint8_t *at = (const uint8_t *)text; *at != '\0'; at++) {
        if (*at < 0x20 || *at >= 0x7f)
            buffer_put_format(&line, "\\x%02x", *at);
        else
            buffer_put_u8(&line, *at);
    }
    buffer_put_u8(&line, '\0');
    platform->log(platform, level, (const char *)line.data);
    buffer_free(&line);
}
