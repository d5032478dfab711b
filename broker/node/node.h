/* A running node: a broker, with threads, libuv and RocksDB around it. */
#pragma once

#include "broker/node/config.h"

/* Serves until SIGTERM or SIGINT. */
enum status node_run(const struct config *config, struct error *error);
