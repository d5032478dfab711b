/* Writes what a kit hands out: the nodes' folders, the CAs to trust, and the operator's context. */
#pragma once

#include "base/endpoint.h"
#include "broker/cli/init/kit.h"

/* As a configuration has it. */
struct endpoint_text furnish_address(const char *host, uint16_t port);
/* Names as its peers all nodes that have a folder, and is read back as the node would read it. */
enum status furnish_config(const struct kit *kit, const struct planned_node *node, struct error *error);
/* New keys and certificates for one node, which are verified before any is written. */
enum status furnish_certificates(const struct kit *kit, const struct planned_node *node, struct error *error);
/* Whether that would succeed for every node. */
enum status furnish_try_authority(const struct kit *kit, struct error *error);
/* ca.pem for clients, and every node's peer-ca.pem. */
enum status furnish_trust(const struct kit *kit, struct error *error);
/* With a NULL token, only brings the endpoints and the CA of an existing context up to date. */
enum status furnish_context(const struct kit *kit, const char *token, struct error *error);

/* The command that takes a node's files to its host. The first time, that includes the config, and starts it. */
void furnish_print_copy(const struct kit *kit, const struct planned_node *node, bool first_time);
