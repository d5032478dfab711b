/* How the core reaches clocks, randomness and the log. The product gives it the system's; the simulator, fakes. */
#pragma once

#include "base/common.h"

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR };

struct platform {
    uint64_t (*monotonic_ms)(struct platform *platform);
    uint64_t (*wall_ms)(struct platform *platform); /* Unix time, which may be wrong and may jump */
    void (*random)(struct platform *platform, void *bytes, size_t size); /* fit for keys */
    void (*log)(struct platform *platform, enum log_level level, const char *line);
    uint64_t (*monotonic_us)(struct platform *platform); /* the same clock, for durations */
};

/* The system's clocks and generator, with a log on standard error that leaves out LOG_DEBUG. */
void platform_init_system(struct platform *platform);

uint64_t platform_random_u64(struct platform *platform);

/* Writes one line. Control characters are escaped, so users' text cannot forge another. Pass no key or body. */
void log_write(struct platform *platform, enum log_level level, const char *format, ...) PRINTF_LIKE(3);
