/* Azure's Atom administration API, which the SDKs' administration clients speak. docs/administration.md describes it.
 */
#pragma once

#include "broker/admin/exchange.h"

/* Answers any request whose path is not one of raftbus's own. */
exchange_step atom_serve;
