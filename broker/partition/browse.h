/* Requests that pick messages out of a queue, instead of waiting for the next. */
#pragma once

#include "broker/partition/records.h"

enum status browse_peek(struct partition *partition, struct reader *reader, struct error *error);
enum status browse_fetch_deferred(struct partition *partition, struct reader *reader, struct error *error);
enum status browse_delete(struct partition *partition, struct reader *reader, struct error *error);
