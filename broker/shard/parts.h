/* The inside of a shard. */
#pragma once

#include "broker/backup/vault.h"
#include "broker/gateway/core.h"
#include "broker/rendezvous/presence.h"
#include "broker/shard/canvass.h"
#include "broker/shard/drain.h"
#include "broker/shard/geo_watch.h"
#include "broker/shard/medic.h"
#include "broker/shard/placement.h"
#include "broker/shard/readiness.h"
#include "broker/shard/survey.h"

struct shard {
    struct host host;
    struct service_router router;
    struct gateway gateway;
    struct border border;
    struct geo_watch geo_watch;
    struct steward steward;
    struct placement placement;
    struct canvasses canvasses;
    SLIST_HEAD(, metric_source) metric_sources;
    struct surveyor surveyor;
    struct desk desk;
    struct vault vault;
    struct pipes pipes;
    struct presences presences;
    struct readiness readiness;
    struct drain_orders drain_orders;
    struct medic medic;
    struct inquirer inquirer;
    struct web *web;
};
