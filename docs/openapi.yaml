openapi: 3.1.0
info:
  title: raftbus
  version: 0.1.0
  description: >-
    The JSON API, which api.md explains. Times are Unix milliseconds. Write a slash in a name as %2F. Later releases may add
    members to an answer.
servers: [{url: "https://localhost:5672"}]
security: [{operator: []}, {application: []}]

components:
  securitySchemes:
    operator: {type: http, scheme: bearer}
    application: {type: apiKey, in: header, name: Authorization,
      description: "A shared access signature or access token for a whole namespace. It opens the paths that api.md lists."}

  parameters:
    namespace: &namespace {name: namespace, in: path, required: true, schema: &text {type: string}}
    queue: &queue {name: queue, in: path, required: true, schema: *text}
    topic: &topic {name: topic, in: path, required: true, schema: *text}
    subscription: &subscription {name: subscription, in: path, required: true, schema: *text}
    entity: &entity {name: entity, in: path, required: true, schema: *text}
    name: &name {name: name, in: path, required: true, schema: *text}
    node: &node {name: node, in: path, required: true, schema: &count {type: integer, minimum: 0}}
    sequence: &sequence {name: sequence, in: path, required: true, schema: &digits {type: string, pattern: "^[0-9]+$"}}
    selection: &selection {name: selection, in: query, style: form, explode: true, schema: {$ref: "#/components/schemas/Query"}}
    listing: &listing {name: listing, in: query, style: form, explode: true,
      schema: {type: object, properties: {contains: *text, skip: *count, top: *count, counts: {type: boolean},
        most: {enum: [active, dead_lettered]}}}}
    contains: &contains {name: contains, in: query, schema: *text}

  schemas:
    Health: {type: object, properties: {ready: &flag {type: boolean}, joined: *flag, live: *flag, primary: *flag}}
    Done:
      type: object
      properties: {deleted: *flag, assigned: *flag, founded: *flag, kept: *flag, count: *count, repeats: *count, session_id: *text,
        sequence_number: *digits}
    Force: {type: object, properties: {force: *flag, set_aside: *flag}}
    Finding:
      type: object
      required: [severity, code, cause, remedy]
      properties: {severity: {enum: [fault, warning, note]}, code: *text, cause: *text, remedy: *text, node: *count}
    Node:
      type: object
      required: [id, state]
      properties: {id: *count, state: {enum: [joining, member, leaving, departing, removed]}, address: *text, zone: *text,
        reachable: *flag, catalog_voter: *flag, admitted: *flag, draining: *flag, release: *text, version: *count,
        shards: *count, replicas: *count, leaders: *count, leaders_degraded: *count, preferred_leaders: *count, replaces: *count}
    Nodes:
      type: object
      required: [balanced, moving, nodes]
      properties: {balanced: *flag, moving: *count, nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}}
    NodeChange: {type: object, properties: {address: *text, zone: *text, replaces: *count}}
    Cluster:
      type: object
      required: [founded, healthy, nodes]
      properties: {founded: *flag, healthy: *flag, balanced: *flag, groups: *count, version: *count, pending_version: *count,
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}},
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}}
    Version: {type: object, required: [version], properties: {version: *count, pending_version: *count}}
    Drain:
      type: object
      required: [draining, drained, overdue, leaders, clients]
      properties: {draining: *flag, drained: *flag, overdue: *flag, leaders: *count, clients: *count}
    ScrubTotals:
      type: object
      properties: {replicas: *count, bytes: *count, mismatches: *count, damaged_packs: *count, mended_packs: *count,
        condemned_replicas: *count}
    Verification:
      type: object
      required: [silent_node, unverified, mending, stuck, condemned, disputed, totals]
      properties: {silent_node: *count, unverified: *count, mending: *count, stuck: *count, condemned: *count, disputed: *count,
        totals: {$ref: "#/components/schemas/ScrubTotals"}}
    StrandedGroup:
      type: object
      required: [group, survivor]
      properties: {group: *count, namespace: *text, entity: *text, partition: *count, survivor: *count, complete_until_ms: *count}
    Recovery:
      type: object
      required: [stranded]
      properties: {stranded: {type: array, items: {$ref: "#/components/schemas/StrandedGroup"}}}
    Introduction:
      type: object
      required: [cluster, version, nodes, room_bytes, introduction]
      properties: {cluster: *text, version: *count, nodes: *count, room_bytes: *count, introduction: *text}
    Certificate:
      type: object
      required: [subject, sha256, expires_ms]
      properties: {node: *count, use: {enum: [server, peer, peer-ca]}, subject: *text, sha256: *text, authority_key_id: *text,
        expires_ms: *count}
    Certificates:
      type: object
      required: [certificates, unreachable]
      properties: {certificates: {type: array, items: {$ref: "#/components/schemas/Certificate"}},
        unreachable: &counts {type: array, items: *count}}
    Operator:
      type: object
      required: [name]
      properties: {name: *text, token: *text, source: {enum: [config, catalog]}, created_ms: *count}
    Operators:
      type: object
      required: [you, operators]
      properties: {you: *text, operators: {type: array, items: {$ref: "#/components/schemas/Operator"}}}
    Issuer:
      type: object
      required: [name, url, audiences]
      properties: {name: *text, url: *text, audiences: &texts {type: array, items: *text}, subject_claim: *text,
        groups_claim: *text, keys_from: *text, own_ca: *flag, signing_keys: *count, problem: *text}
    Issuers: {type: object, required: [issuers], properties: {issuers: {type: array, items: {$ref: "#/components/schemas/Issuer"}}}}
    IssuerChange:
      type: object
      properties: {url: *text, audiences: *texts, subject_claim: *text, groups_claim: *text, ca: *text, keys_url: *text,
        keys: *text}
    Role:
      type: object
      required: [role]
      properties: {role: *text, issuer: *text, subject: *text, group: *text, entity: *text, subscription: *text}
    Roles: {type: object, required: [roles], properties: {roles: {type: array, items: {$ref: "#/components/schemas/Role"}}}}
    Key:
      type: object
      required: [name, rights, primary_key, secondary_key]
      properties: {name: *text, entity: *text, host_name: *text, rights: *texts, primary_key: *text, secondary_key: *text}
    Keys: {type: object, required: [keys], properties: {keys: {type: array, items: {$ref: "#/components/schemas/Key"}}}}
    NewKey: {type: object, required: [rights], properties: {rights: *texts, primary_key: *text, secondary_key: *text}}
    Rotation: {type: object, required: [key], properties: {key: {enum: [primary, secondary]}}}
    Quotas: {type: object, additionalProperties: {type: [integer, string]}, description: "Those of cli.md, with _ for -"}
    Perimeter:
      type: object
      required: [sas, addresses]
      properties: {sas: *flag, addresses: *texts, host_name: &maybeText {type: [string, "null"]},
        certificate: {oneOf: [{$ref: "#/components/schemas/Certificate"}, {type: "null"}]}}
    Access: {type: object, required: [access], properties: {access: {$ref: "#/components/schemas/Perimeter"}}}
    AccessChange: {type: object, properties: {sas: *flag, addresses: *texts, host_name: *text, certificate: *text}}
    Namespace:
      type: object
      required: [name, created_ms, tier, entities]
      properties: {limits: {$ref: "#/components/schemas/Limits"},
        name: *text, created_ms: *count, tier: {enum: [shared, standard, premium]}, messaging_units: *count,
        entities: *count, quotas: {$ref: "#/components/schemas/Quotas"},
        keys: {type: array, items: {$ref: "#/components/schemas/Key"}}, access: {$ref: "#/components/schemas/Perimeter"}}
    Namespaces:
      type: object
      required: [namespaces]
      properties: {namespaces: {type: array, items: {$ref: "#/components/schemas/Namespace"}}}
    NamespaceChange: {type: object, properties: {quotas: {$ref: "#/components/schemas/Quotas"}}}
    OtherSide:
      type: object
      required: [cluster, reachable]
      properties: {cluster: *text, reachable: *flag, away_ms: *count, unpaired: *flag}
    Syphon: {type: object, required: [running], properties: {running: *flag, recovered: *count, set_aside: *count}}
    Pairing:
      type: object
      required: [namespace, role]
      properties: {namespace: *text, role: {enum: [primary, secondary, unpaired]}, pairing: *text,
        mode: {enum: [sync, async, metadata]}, state: *text, resumes_by_itself: *flag, epoch: *count, has_copy: *flag,
        in_sync: *flag, lag_ms: *count,
        lag_cap_ms: *count, partitions: *count, partitions_current: *count, partitions_stranded: *count, copied_bytes: *count,
        other_side: {$ref: "#/components/schemas/OtherSide"}, syphon: {$ref: "#/components/schemas/Syphon"}}
    NewPairing:
      type: object
      required: [role, pairing, mode, introduction]
      properties: {role: {enum: [primary, secondary]}, pairing: *text, mode: {enum: [sync, async, metadata]}, lag_cap_ms: *count,
        introduction: *text}
    Me:
      type: object
      required: [rights]
      properties: {rights: *texts, operator: *text, namespace: *text, credential: *text, faults_url: *text}
    Definition:
      type: object
      required: [name, flag, help, type, default, fixed]
      properties: {name: *text, flag: *text, help: *text, type: *text, default: {}, fixed: *flag, minimum: *count,
        maximum: {type: [integer, "null"]}, choices: *texts, kinds: *texts}
    Definitions:
      type: object
      properties: {settings: &definitions {type: array, items: {$ref: "#/components/schemas/Definition"}}, quotas: *definitions}
    Limits: {type: object, properties: {cpu_cores: {type: number}, stored_bytes: *count, connections: *count, entities: *count}}
    Use:
      type: object
      required: [node, namespace]
      properties: {node: *count, namespace: *text, sent: *count, delivered: *count, cpu_ms: *count, connections: *count,
        stored_bytes: *count}
    Activity:
      type: object
      required: [namespaces, uses]
      properties:
        namespaces: {type: array, items: {$ref: "#/components/schemas/Namespace"}}
        uses: {type: array, items: {$ref: "#/components/schemas/Use"}}
        nodes: {type: array, items: {type: object, properties: {id: *count, sends: *counts}}}
        latency_bounds_ms: {type: array, items: {type: number}}
    Client:
      type: object
      properties: {node: *count, address: *text, namespace: *text, product: *text, encrypted: *flag, connected_ms: *count,
        link_count: *count, links: {type: array, items: {type: object, properties: {role: *text, address: *text}}}}
    Clients: {type: object, properties: {total: *count, clients: {type: array, items: {$ref: "#/components/schemas/Client"}}}}
    Flow:
      type: object
      properties: {kind: *text, from: &place {type: object, properties: {kind: *text, name: *text, topic: *text}}, to: *place}
    Flows: {type: object, properties: {more: *flag, flows: {type: array, items: {$ref: "#/components/schemas/Flow"}}}}
    Webhook:
      type: object
      required: [name, url, schema]
      properties: {name: *text, url: *text, schema: *text, types: *texts, entities: *texts, secret: *text, failing: *flag,
        waiting: *count, delivered: *count, dropped: *count, failures: *count, last_delivery_ms: *count, last_failure_ms: *count,
        last_failure: *text}
    Webhooks:
      type: object
      required: [event_subscriptions]
      properties: {event_subscriptions: {type: array, items: {$ref: "#/components/schemas/Webhook"}}}
    NewWebhook:
      type: object
      required: [url]
      properties: {url: *text, schema: *text, types: *texts, entities: *texts, secret: *text, ca: *text, endpoint: *text}
    Settings:
      type: object
      properties: {lock_duration_ms: *count, max_delivery_count: *count, max_size_mb: *count, max_message_size_kb: *count,
        time_to_live_ms: &duration {type: [integer, "null"], minimum: 0}, dead_letter_expired: *flag,
        dead_letter_filter_errors: *flag, requires_session: *flag, duplicate_detection: *flag, duplicate_window_ms: *count,
        partitions: *count, auto_delete_on_idle_ms: *duration,
        status: {enum: [active, send-disabled, receive-disabled, disabled]}, forward_to: *text, forward_dead_letters_to: *text,
        user_metadata: *text, batched_operations: *flag, express: *flag, support_ordering: *flag, max_lock_duration_ms: *count,
        retry_delay_ms: *count, retry_factor: *count, max_retry_delay_ms: *count, requires_client_authorization: *flag}
    Counts:
      type: object
      required: [active, deferred, scheduled, dead_lettered, transferring, transfer_dead_lettered, size_bytes]
      properties: {active: *count, deferred: *count, scheduled: *count, dead_lettered: *count, transferring: *count,
        transfer_dead_lettered: *count, size_bytes: *count, subscriptions: *count}
    Partition: {type: object, required: [leader, term, replicas], properties: {leader: *count, term: *count, replicas: *counts}}
    Filter:
      type: object
      required: [type]
      properties: {type: {enum: ["true", "false", sql, correlation]}, expression: *text, parameters: {type: object},
        properties: {type: object}, correlation_id: *text, message_id: *text, to: *text, reply_to: *text, subject: *text,
        session_id: *text, reply_to_session_id: *text, content_type: *text}
    Action: {type: object, required: [expression], properties: {expression: *text, parameters: {type: object}}}
    Rule:
      type: object
      properties: {name: *text, topic: *text, subscription: *text, created_ms: *count, updated_ms: *count,
        filter: {$ref: "#/components/schemas/Filter"}, action: {$ref: "#/components/schemas/Action"},
        partitions: {type: array, items: {$ref: "#/components/schemas/Partition"}}}
    Rules: {type: object, required: [rules], properties: {total: *count, rules: {type: array, items: {$ref: "#/components/schemas/Rule"}}}}
    Entity:
      type: object
      required: [name, created_ms, updated_ms, settings]
      properties: {name: *text, topic: *text, created_ms: *count, updated_ms: *count, restoring: *flag, backlog: *count,
        settings: {$ref: "#/components/schemas/Settings"}, counts: {$ref: "#/components/schemas/Counts"},
        partitions: {type: array, items: {$ref: "#/components/schemas/Partition"}}}
    Entities:
      type: object
      properties: {total: *count, partial: *flag, queues: {type: array, items: {$ref: "#/components/schemas/Entity"}},
        topics: {type: array, items: {$ref: "#/components/schemas/Entity"}},
        subscriptions: {type: array, items: {$ref: "#/components/schemas/Entity"}}}
    EntityChange:
      type: object
      properties: {settings: {$ref: "#/components/schemas/Settings"}, rule: {$ref: "#/components/schemas/Rule"}}
    Relay:
      type: object
      required: [name]
      properties: {name: *text, dynamic: *flag, listeners: *count, created_ms: *count, updated_ms: *count,
        settings: {$ref: "#/components/schemas/Settings"}}
    Relays: {type: object, required: [relays], properties: {relays: {type: array, items: {$ref: "#/components/schemas/Relay"}}}}
    Message:
      type: object
      properties: {body: {}, body_type: {enum: [text, base64, value, data, sequence, sections]}, large: *flag, message_id: {},
        correlation_id: {}, subject: {}, to: {}, reply_to: {}, session_id: {}, reply_to_session_id: {}, content_type: {},
        content_encoding: {}, partition_key: {}, via_partition_key: {}, user_id: {}, group_sequence: {}, durable: *flag,
        priority: {}, time_to_live_ms: *count, scheduled_ms: {type: integer}, created_ms: {type: integer}, properties: {},
        annotations: {}, delivery_annotations: {}, footer: {}, sequence_number: *digits, enqueued_sequence_number: *digits,
        state: {enum: [active, locked, waiting, deferred, scheduled, dead-lettered, transfer-dead-lettered]},
        enqueued_ms: *count, due_ms: *count, size_bytes: *count, delivery_count: *count, locked_until_ms: *count,
        locked_by: *text, lock_token: *text, dead_letter_reason: *text, dead_letter_description: *text, dead_letter_source: *text}
    Messages:
      type: object
      required: [messages]
      properties: {messages: {type: array, items: {$ref: "#/components/schemas/Message"}},
        next: &next {type: [string, "null"], pattern: "^[0-9]+$"}, cursor: *text, missed: *flag, session_id: *text}
    Edit: {type: object, required: [message], properties: {message: {$ref: "#/components/schemas/Message"}}}
    Query:
      type: object
      properties: {state: *text, filter: *text, contains: *text, reason: *text, older_than_ms: *count, before_ms: *count,
        from: *digits, through: *digits, count: *count, cursor: *text, wait_ms: *count, sections: *text}
    Reason: {type: object, required: [reason, count], properties: {reason: *text, count: *count}}
    Tally:
      type: object
      required: [count, states, reasons, next]
      properties: {count: *count, states: {type: object}, reasons: {type: array, items: {$ref: "#/components/schemas/Reason"}},
        next: *next}
    Receive:
      type: object
      properties: {count: *count, wait_ms: *count, state: {enum: [active, dead-lettered, transfer-dead-lettered]}, delete: *flag,
        session_id: *text}
    Settlement:
      type: object
      required: [lock_tokens, outcome]
      properties: {lock_tokens: *texts, outcome: {enum: [complete, abandon, release, dead-letter, defer]}, state: *text,
        reason: *text, end_session: *flag}
    SweepOrder:
      type: object
      properties: {state: *text, filter: *text, contains: *text, reason: *text, older_than_ms: *count, before_ms: *count,
        from: *digits, through: *digits, to: *text, rate: *count, id: *text, wait_ms: *count}
    Sweep:
      type: object
      required: [id, action, selection, status, count]
      properties: {id: *text, action: {enum: [purge, redrive]}, selection: {$ref: "#/components/schemas/Query"}, to: *text,
        rate: *count, status: {enum: [running, done, cancelled, failed, partial]}, started_ms: *count, ended_ms: *count,
        examined: *count, total: *count, count: *count, in_flight: *count, skipped: *count, refused: *count, refusal: *text}
    Sweeps: {type: object, required: [sweeps], properties: {sweeps: {type: array, items: {$ref: "#/components/schemas/Sweep"}}}}
    Session:
      type: object
      required: [session_id, locked_until_ms, messages]
      properties: {session_id: *text, locked_by: *text, locked_until_ms: *count, messages: *count}
    Sessions:
      type: object
      required: [sessions]
      properties: {sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}}
    Trial:
      type: object
      required: [message]
      properties: {name: *text, filter: {$ref: "#/components/schemas/Filter"}, action: {$ref: "#/components/schemas/Action"},
        message: {$ref: "#/components/schemas/Message"}}
    TrialResult:
      type: object
      required: [matches]
      properties: {matches: *flag, message: {$ref: "#/components/schemas/Message"}, failure: *text}

  requestBodies:
    Messages: &MessagesBody {content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
    Receive: &ReceiveBody {content: {application/json: {schema: {$ref: "#/components/schemas/Receive"}}}}
    Settlement: &SettlementBody {content: {application/json: {schema: {$ref: "#/components/schemas/Settlement"}}}}
    Bytes: &BytesBody {content: {application/octet-stream: {}}}
    SweepOrder: &SweepOrderBody {content: {application/json: {schema: {$ref: "#/components/schemas/SweepOrder"}}}}
    Edit: &EditBody {content: {application/json: {schema: {$ref: "#/components/schemas/Edit"}}}}
    NodeChange: &NodeChangeBody {content: {application/json: {schema: {$ref: "#/components/schemas/NodeChange"}}}}
    Force: &ForceBody {content: {application/json: {schema: {$ref: "#/components/schemas/Force"}}}}
    IssuerChange: &IssuerChangeBody {content: {application/json: {schema: {$ref: "#/components/schemas/IssuerChange"}}}}
    Internal: &InternalBody {content: {application/json: {schema: {type: object}}}}
    Trial: &TrialBody {content: {application/json: {schema: {$ref: "#/components/schemas/Trial"}}}}
    NamespaceChange: &NamespaceChangeBody {content: {application/json: {schema: {$ref: "#/components/schemas/NamespaceChange"}}}}
    AccessChange: &AccessChangeBody {content: {application/json: {schema: {$ref: "#/components/schemas/AccessChange"}}}}
    Role: &RoleBody {content: {application/json: {schema: {$ref: "#/components/schemas/Role"}}}}
    NewPairing: &NewPairingBody {content: {application/json: {schema: {$ref: "#/components/schemas/NewPairing"}}}}
    NewWebhook: &NewWebhookBody {content: {application/json: {schema: {$ref: "#/components/schemas/NewWebhook"}}}}
    NewKey: &NewKeyBody {content: {application/json: {schema: {$ref: "#/components/schemas/NewKey"}}}}
    Rotation: &RotationBody {content: {application/json: {schema: {$ref: "#/components/schemas/Rotation"}}}}
    EntityChange: &EntityChangeBody {content: {application/json: {schema: {$ref: "#/components/schemas/EntityChange"}}}}
    Rules: &RulesBody {content: {application/json: {schema: {$ref: "#/components/schemas/Rules"}}}}
    Rule: &RuleBody {content: {application/json: {schema: {$ref: "#/components/schemas/Rule"}}}}

  responses:
    Failure: &failure
      description: Nothing happened, unless the error is `timeout`
      content: {application/json: {schema: {type: object, required: [error, message], properties: {error: *text, message: *text}}}}
    Messages: &Messages {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
    Done: &Done {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Done"}}}}
    Tally: &Tally {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Tally"}}}}
    Sweep: &Sweep {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Sweep"}}}}
    Sweeps: &Sweeps {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Sweeps"}}}}
    Sessions: &Sessions {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Sessions"}}}}
    Message: &Message {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}}
    Bytes: &Bytes {description: Success, content: {application/octet-stream: {}}}
    Health: &Health {description: Its state, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
    Text: &Text {description: Success, content: {text/plain: {}}}
    Cluster: &Cluster {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
    Verification: &Verification {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Verification"}}}}
    Recovery: &Recovery {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Recovery"}}}}
    Version: &Version {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Version"}}}}
    Certificates: &Certificates {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Certificates"}}}}
    Introduction: &Introduction {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Introduction"}}}}
    Nodes: &Nodes {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Nodes"}}}}
    Node: &Node {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}}
    Drain: &Drain {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Drain"}}}}
    Operators: &Operators {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Operators"}}}}
    Operator: &Operator {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Operator"}}}}
    Issuers: &Issuers {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Issuers"}}}}
    Issuer: &Issuer {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Issuer"}}}}
    Internal: &Internal {description: Success, content: {application/json: {schema: {type: object}}}}
    TrialResult: &TrialResult {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/TrialResult"}}}}
    Namespaces: &Namespaces {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Namespaces"}}}}
    Namespace: &Namespace {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Namespace"}}}}
    Access: &Access {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Access"}}}}
    Roles: &Roles {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Roles"}}}}
    Pairing: &Pairing {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Pairing"}}}}
    Webhooks: &Webhooks {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Webhooks"}}}}
    Webhook: &Webhook {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Webhook"}}}}
    Me: &Me {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Me"}}}}
    Definitions: &Definitions {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Definitions"}}}}
    Activity: &Activity {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}}
    Clients: &Clients {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Clients"}}}}
    Flows: &Flows {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Flows"}}}}
    Keys: &Keys {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Keys"}}}}
    Key: &Key {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
    Relays: &Relays {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Relays"}}}}
    Relay: &Relay {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Relay"}}}}
    Entities: &Entities {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Entities"}}}}
    Entity: &Entity {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Entity"}}}}
    Rules: &Rules {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Rules"}}}}
    Rule: &Rule {description: Success, content: {application/json: {schema: {$ref: "#/components/schemas/Rule"}}}}

  # Queues, topics and subscriptions have these alike.
  pathItems:
    messages:
      get: &getAll {summary: Browse, parameters: [*selection], responses: {"200": *Messages, default: *failure}}
      post: &postAll {summary: Send, requestBody: *MessagesBody, responses: {"201": *Done, default: *failure}}
    messagesTally:
      get: &getTally {summary: Count by state and reason, parameters: [*selection], responses: {"200": *Tally, default: *failure}}
    messagesTail:
      get: &getTail {summary: What has arrived since the cursor, parameters: [*selection], responses: {"200": *Messages, default: *failure}}
    messagesReceive:
      post: &postReceive {summary: Receive, requestBody: *ReceiveBody, responses: {"200": *Messages, default: *failure}}
    messagesSettle:
      post: &postSettle {summary: Settle, requestBody: *SettlementBody, responses: {"200": *Done, default: *failure}}
    messagesUpload:
      post: &postUpload {summary: Send a large message as AMQP encodes it, requestBody: *BytesBody,
        responses: {"201": *Done, default: *failure}}
    messagesAdopt:
      post: &postAdopt {summary: For `raftbus migrate` alone, requestBody: *BytesBody, responses: {"200": *Done, default: *failure}}
    messagesPurge:
      post: &postPurge {summary: Purge, requestBody: *SweepOrderBody, responses: {"200": *Sweep, "202": *Sweep, default: *failure}}
    messagesRedrive:
      post: &postRedrive {summary: Redrive, requestBody: *SweepOrderBody, responses: {"200": *Sweep, "202": *Sweep, default: *failure}}
    messagesSweeps:
      get: &getSweeps {summary: List the sweeps, responses: {"200": *Sweeps, default: *failure}}
    messagesSweepsOne:
      get: &getSweepsOne {summary: Show a sweep, parameters: [*selection], responses: {"200": *Sweep, "202": *Sweep, default: *failure}}
      delete: &deleteSweepsOne {summary: Cancel it, requestBody: *SweepOrderBody, responses: {"200": *Sweep, "202": *Sweep, default: *failure}}
    messagesSessions:
      get: &getSessions {summary: List the locked sessions, responses: {"200": *Sessions, default: *failure}}
    messagesSessionsRelease:
      post: &postSessionsRelease {summary: Break a session's lock, responses: {"200": *Done, default: *failure}}
    messagesOne:
      get: &getOne {summary: Show a message, responses: {"200": *Message, default: *failure}}
      put: &putOne {summary: Edit it, requestBody: *EditBody, responses: {"200": *Done, default: *failure}}
      delete: &deleteOne {summary: Delete it, responses: {"200": *Done, default: *failure}}
    messagesOneBody:
      get: &getOneBody {summary: Download its body, parameters: [*selection], responses: {"200": *Bytes, default: *failure}}
    messagesOneRelease:
      post: &postOneRelease {summary: Break its lock, responses: {"200": *Done, default: *failure}}
    messagesOneActivate:
      post: &postOneActivate {summary: Make it active, responses: {"200": *Done, default: *failure}}
    messagesOneMove:
      post: &postOneMove {summary: Move it, requestBody: *SweepOrderBody, responses: {"200": *Sweep, "202": *Sweep, default: *failure}}

paths:
  /$health:
    get: {summary: Whether this node is ready, security: [], responses: {"200": *Health, "503": *Health, default: *failure}}
  /$health/live:
    get: {summary: Whether it runs, security: [], responses: {"200": *Health, default: *failure}}
  /$health/primary/{namespace}:
    parameters: [*namespace]
    get: {summary: Whether it is ready and on the primary side, security: [],
      responses: {"200": *Health, "503": *Health, default: *failure}}
  /$metrics:
    get: {summary: Metrics for Prometheus, responses: {"200": *Text, default: *failure}}
  /$api/me:
    get: {summary: What the credential may do, responses: {"200": *Me, default: *failure}}
  /$api/settings:
    get: {summary: Define every setting and quota, responses: {"200": *Definitions, default: *failure}}
  /$api/activity:
    get: {summary: Counters of all namespaces, responses: {"200": *Activity, default: *failure}}
  /$api/clients:
    get: {summary: List the AMQP connections, parameters: [*contains], responses: {"200": *Clients, default: *failure}}
  /$api/cluster:
    get: {summary: Show the cluster's health, responses: {"200": *Cluster, default: *failure}}
  /$api/cluster/found:
    post: {summary: Found the cluster, responses: {"200": *Done, default: *failure}}
  /$api/cluster/verify:
    get: {summary: Show how far a scrub is, responses: {"200": *Verification, default: *failure}}
    post: {summary: Start one, responses: {"200": *Verification, default: *failure}}
  /$api/cluster/recover:
    get: {summary: List the stranded groups, responses: {"200": *Recovery, default: *failure}}
    post: {summary: Take a step of their recovery, responses: {"200": *Recovery, default: *failure}}
  /$api/cluster/upgrade/finalize:
    post: {summary: End an upgrade, responses: {"200": *Version, default: *failure}}
  /$api/cluster/certificates:
    get: {summary: List the certificates, responses: {"200": *Certificates, default: *failure}}
  /$api/cluster/introduction:
    get: {summary: What another cluster needs for a pairing, responses: {"200": *Introduction, default: *failure}}
  /$api/nodes:
    get: {summary: List the nodes, responses: {"200": *Nodes, default: *failure}}
  /$api/nodes/{node}:
    parameters: [*node]
    get: {summary: Show a node, responses: {"200": *Node, default: *failure}}
    put: {summary: Add it, requestBody: *NodeChangeBody, responses: {"201": *Node, default: *failure}}
    patch: {summary: Change it, requestBody: *NodeChangeBody, responses: {"200": *Node, default: *failure}}
    delete: {summary: Begin to remove it, responses: {"200": *Node, default: *failure}}
  /$api/nodes/{node}/drain:
    parameters: [*node]
    get: {summary: Show a drain, responses: {"200": *Drain, default: *failure}}
    put: {summary: Begin it, requestBody: *ForceBody, responses: {"200": *Drain, default: *failure}}
    delete: {summary: Undo it, responses: {"200": *Drain, default: *failure}}
  /$api/operators:
    get: {summary: List the operators, responses: {"200": *Operators, default: *failure}}
  /$api/operators/{name}:
    parameters: [*name]
    put: {summary: Create an operator, responses: {"201": *Operator, default: *failure}}
    delete: {summary: Revoke it, responses: {"200": *Done, default: *failure}}
  /$api/issuers:
    get: {summary: List the issuers, responses: {"200": *Issuers, default: *failure}}
  /$api/issuers/{name}:
    parameters: [*name]
    get: {summary: Show an issuer, responses: {"200": *Issuer, default: *failure}}
    put: {summary: Add it, requestBody: *IssuerChangeBody, responses: {"201": *Issuer, default: *failure}}
    patch: {summary: Change it, requestBody: *IssuerChangeBody, responses: {"200": *Issuer, default: *failure}}
    delete: {summary: Remove it, responses: {"200": *Done, default: *failure}}
  /$api/backup:
    post: {summary: For `raftbus backup` alone, requestBody: *BytesBody, responses: {"200": *Bytes, default: *failure}}
  /$api/faults:
    get: {summary: A node refuses this. See fault-injection.md, responses: {default: *failure}}
    post: {summary: A node refuses this. See fault-injection.md, responses: {default: *failure}}
    delete: {summary: A node refuses this. See fault-injection.md, responses: {default: *failure}}
  /$api/faults/entities/{namespace}/{entity}:
    parameters: [*namespace, *entity]
    get: {summary: For `raftbus dev` alone, responses: {"200": *Internal, default: *failure}}
  /$api/faults/entities/{namespace}/{entity}/expire:
    parameters: [*namespace, *entity]
    post: {summary: For `raftbus dev` alone, requestBody: *InternalBody, responses: {"200": *Internal, default: *failure}}
  /$api/faults/entities/{namespace}/{entity}/messages:
    parameters: [*namespace, *entity]
    get: {summary: For `raftbus dev` alone, responses: {"200": *Internal, default: *failure}}
  /$api/rules/try:
    post: {summary: Try a rule on a message, requestBody: *TrialBody, responses: {"200": *TrialResult, default: *failure}}
  /$api/namespaces:
    get: {summary: List the namespaces, responses: {"200": *Namespaces, default: *failure}}
  /$api/namespaces/{namespace}:
    parameters: [*namespace]
    get: {summary: Show a namespace, responses: {"200": *Namespace, default: *failure}}
    put: {summary: Create it, requestBody: *NamespaceChangeBody, responses: {"201": *Namespace, default: *failure}}
    patch: {summary: Change its quotas, requestBody: *NamespaceChangeBody, responses: {"200": *Namespace, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/activity:
    parameters: [*namespace]
    get: {summary: Its counters, responses: {"200": *Activity, default: *failure}}
  /$api/namespaces/{namespace}/clients:
    parameters: [*namespace]
    get: {summary: List its AMQP connections, parameters: [*contains], responses: {"200": *Clients, default: *failure}}
  /$api/namespaces/{namespace}/flows:
    parameters: [*namespace]
    get: {summary: List its subscriptions and forwarding, parameters: [*contains], responses: {"200": *Flows, default: *failure}}
  /$api/namespaces/{namespace}/access:
    parameters: [*namespace]
    get: {summary: Show how it may be reached, responses: {"200": *Access, default: *failure}}
    patch: {summary: Change that, requestBody: *AccessChangeBody, responses: {"200": *Access, default: *failure}}
  /$api/namespaces/{namespace}/roles:
    parameters: [*namespace]
    get: {summary: List the roles, responses: {"200": *Roles, default: *failure}}
  /$api/namespaces/{namespace}/roles/assign:
    parameters: [*namespace]
    post: {summary: Assign a role, requestBody: *RoleBody, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/roles/remove:
    parameters: [*namespace]
    post: {summary: Remove a role, requestBody: *RoleBody, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/geo:
    parameters: [*namespace]
    get: {summary: Show the pairing, responses: {"200": *Pairing, default: *failure}}
    put: {summary: Pair this side, requestBody: *NewPairingBody, responses: {"200": *Pairing, default: *failure}}
    delete: {summary: Unpair, requestBody: *ForceBody, responses: {"200": *Pairing, default: *failure}}
  /$api/namespaces/{namespace}/geo/promote:
    parameters: [*namespace]
    post: {summary: Make this side the primary, requestBody: *ForceBody, responses: {"200": *Pairing, default: *failure}}
  /$api/namespaces/{namespace}/geo/suspend:
    parameters: [*namespace]
    post: {summary: Go on without the secondary, responses: {"200": *Pairing, default: *failure}}
  /$api/namespaces/{namespace}/geo/resume:
    parameters: [*namespace]
    post: {summary: Give it a fresh copy, responses: {"200": *Pairing, default: *failure}}
  /$api/namespaces/{namespace}/event-subscriptions:
    parameters: [*namespace]
    get: {summary: List the webhooks, responses: {"200": *Webhooks, default: *failure}}
  /$api/namespaces/{namespace}/event-subscriptions/{name}:
    parameters: [*namespace, *name]
    put: {summary: Validate and create a webhook, requestBody: *NewWebhookBody, responses: {"201": *Webhook, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/keys:
    parameters: [*namespace]
    get: {summary: List the keys, responses: {"200": *Keys, default: *failure}}
  /$api/namespaces/{namespace}/keys/{name}:
    parameters: [*namespace, *name]
    get: {summary: Show a pair of keys, responses: {"200": *Key, default: *failure}}
    put: {summary: Create it, requestBody: *NewKeyBody, responses: {"201": *Key, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/keys/{name}/rotate:
    parameters: [*namespace, *name]
    post: {summary: Replace one of the two, requestBody: *RotationBody, responses: {"200": *Key, default: *failure}}
  /$api/namespaces/{namespace}/entities/{entity}/keys:
    parameters: [*namespace, *entity]
    get: {summary: List the keys, responses: {"200": *Keys, default: *failure}}
  /$api/namespaces/{namespace}/entities/{entity}/keys/{name}:
    parameters: [*namespace, *entity, *name]
    get: {summary: Show a pair of keys, responses: {"200": *Key, default: *failure}}
    put: {summary: Create it, requestBody: *NewKeyBody, responses: {"201": *Key, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/entities/{entity}/keys/{name}/rotate:
    parameters: [*namespace, *entity, *name]
    post: {summary: Replace one of the two, requestBody: *RotationBody, responses: {"200": *Key, default: *failure}}
  /$api/namespaces/{namespace}/relays:
    parameters: [*namespace]
    get: {summary: List the relays, responses: {"200": *Relays, default: *failure}}
  /$api/namespaces/{namespace}/relays/{name}:
    parameters: [*namespace, *name]
    get: {summary: Show a relay, responses: {"200": *Relay, default: *failure}}
    put: {summary: Create it, requestBody: *EntityChangeBody, responses: {"201": *Relay, default: *failure}}
    patch: {summary: Change its settings, requestBody: *EntityChangeBody, responses: {"200": *Relay, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/queues:
    parameters: [*namespace]
    get: {summary: List the queues, parameters: [*listing], responses: {"200": *Entities, default: *failure}}
  /$api/namespaces/{namespace}/queues/{queue}:
    parameters: [*namespace, *queue]
    get: {summary: Show a queue, responses: {"200": *Entity, default: *failure}}
    put: {summary: Create it, requestBody: *EntityChangeBody, responses: {"201": *Entity, default: *failure}}
    patch: {summary: Change its settings, requestBody: *EntityChangeBody, responses: {"200": *Entity, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/topics:
    parameters: [*namespace]
    get: {summary: List the topics, parameters: [*listing], responses: {"200": *Entities, default: *failure}}
  /$api/namespaces/{namespace}/topics/{topic}:
    parameters: [*namespace, *topic]
    get: {summary: Show a topic, responses: {"200": *Entity, default: *failure}}
    put: {summary: Create it, requestBody: *EntityChangeBody, responses: {"201": *Entity, default: *failure}}
    patch: {summary: Change its settings, requestBody: *EntityChangeBody, responses: {"200": *Entity, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions:
    parameters: [*namespace, *topic]
    get: {summary: List the subscriptions, parameters: [*listing], responses: {"200": *Entities, default: *failure}}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}:
    parameters: [*namespace, *topic, *subscription]
    get: {summary: Show a subscription, responses: {"200": *Entity, default: *failure}}
    put: {summary: Create it, requestBody: *EntityChangeBody, responses: {"201": *Entity, default: *failure}}
    patch: {summary: Change its settings, requestBody: *EntityChangeBody, responses: {"200": *Entity, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/rules:
    parameters: [*namespace, *topic, *subscription]
    get: {summary: List the rules, parameters: [*listing], responses: {"200": *Rules, default: *failure}}
    put: {summary: Replace them in one step, requestBody: *RulesBody, responses: {"200": *Rules, default: *failure}}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/rules/{name}:
    parameters: [*namespace, *topic, *subscription, *name]
    get: {summary: Show a rule, responses: {"200": *Rule, default: *failure}}
    put: {summary: Create it, requestBody: *RuleBody, responses: {"201": *Rule, default: *failure}}
    patch: {summary: Replace it, requestBody: *RuleBody, responses: {"200": *Rule, default: *failure}}
    delete: {summary: Delete it, responses: {"200": *Done, default: *failure}}

  /$api/namespaces/{namespace}/queues/{queue}/messages:
    {parameters: [*namespace, *queue], get: *getAll, post: *postAll}
  /$api/namespaces/{namespace}/queues/{queue}/messages/tally:
    {parameters: [*namespace, *queue], get: *getTally}
  /$api/namespaces/{namespace}/queues/{queue}/messages/tail:
    {parameters: [*namespace, *queue], get: *getTail}
  /$api/namespaces/{namespace}/queues/{queue}/messages/receive:
    {parameters: [*namespace, *queue], post: *postReceive}
  /$api/namespaces/{namespace}/queues/{queue}/messages/settle:
    {parameters: [*namespace, *queue], post: *postSettle}
  /$api/namespaces/{namespace}/queues/{queue}/messages/upload:
    {parameters: [*namespace, *queue], post: *postUpload}
  /$api/namespaces/{namespace}/queues/{queue}/messages/adopt:
    {parameters: [*namespace, *queue], post: *postAdopt}
  /$api/namespaces/{namespace}/queues/{queue}/messages/purge:
    {parameters: [*namespace, *queue], post: *postPurge}
  /$api/namespaces/{namespace}/queues/{queue}/messages/redrive:
    {parameters: [*namespace, *queue], post: *postRedrive}
  /$api/namespaces/{namespace}/queues/{queue}/messages/sweeps:
    {parameters: [*namespace, *queue], get: *getSweeps}
  /$api/namespaces/{namespace}/queues/{queue}/messages/sweeps/{name}:
    {parameters: [*namespace, *queue, *name], get: *getSweepsOne, delete: *deleteSweepsOne}
  /$api/namespaces/{namespace}/queues/{queue}/messages/sessions:
    {parameters: [*namespace, *queue], get: *getSessions}
  /$api/namespaces/{namespace}/queues/{queue}/messages/sessions/{name}/release:
    {parameters: [*namespace, *queue, *name], post: *postSessionsRelease}
  /$api/namespaces/{namespace}/queues/{queue}/messages/{sequence}:
    {parameters: [*namespace, *queue, *sequence], get: *getOne, put: *putOne, delete: *deleteOne}
  /$api/namespaces/{namespace}/queues/{queue}/messages/{sequence}/body:
    {parameters: [*namespace, *queue, *sequence], get: *getOneBody}
  /$api/namespaces/{namespace}/queues/{queue}/messages/{sequence}/release:
    {parameters: [*namespace, *queue, *sequence], post: *postOneRelease}
  /$api/namespaces/{namespace}/queues/{queue}/messages/{sequence}/activate:
    {parameters: [*namespace, *queue, *sequence], post: *postOneActivate}
  /$api/namespaces/{namespace}/queues/{queue}/messages/{sequence}/move:
    {parameters: [*namespace, *queue, *sequence], post: *postOneMove}

  /$api/namespaces/{namespace}/topics/{topic}/messages:
    {parameters: [*namespace, *topic], get: *getAll, post: *postAll}
  /$api/namespaces/{namespace}/topics/{topic}/messages/tally:
    {parameters: [*namespace, *topic], get: *getTally}
  /$api/namespaces/{namespace}/topics/{topic}/messages/tail:
    {parameters: [*namespace, *topic], get: *getTail}
  /$api/namespaces/{namespace}/topics/{topic}/messages/receive:
    {parameters: [*namespace, *topic], post: *postReceive}
  /$api/namespaces/{namespace}/topics/{topic}/messages/settle:
    {parameters: [*namespace, *topic], post: *postSettle}
  /$api/namespaces/{namespace}/topics/{topic}/messages/upload:
    {parameters: [*namespace, *topic], post: *postUpload}
  /$api/namespaces/{namespace}/topics/{topic}/messages/adopt:
    {parameters: [*namespace, *topic], post: *postAdopt}
  /$api/namespaces/{namespace}/topics/{topic}/messages/purge:
    {parameters: [*namespace, *topic], post: *postPurge}
  /$api/namespaces/{namespace}/topics/{topic}/messages/redrive:
    {parameters: [*namespace, *topic], post: *postRedrive}
  /$api/namespaces/{namespace}/topics/{topic}/messages/sweeps:
    {parameters: [*namespace, *topic], get: *getSweeps}
  /$api/namespaces/{namespace}/topics/{topic}/messages/sweeps/{name}:
    {parameters: [*namespace, *topic, *name], get: *getSweepsOne, delete: *deleteSweepsOne}
  /$api/namespaces/{namespace}/topics/{topic}/messages/sessions:
    {parameters: [*namespace, *topic], get: *getSessions}
  /$api/namespaces/{namespace}/topics/{topic}/messages/sessions/{name}/release:
    {parameters: [*namespace, *topic, *name], post: *postSessionsRelease}
  /$api/namespaces/{namespace}/topics/{topic}/messages/{sequence}:
    {parameters: [*namespace, *topic, *sequence], get: *getOne, put: *putOne, delete: *deleteOne}
  /$api/namespaces/{namespace}/topics/{topic}/messages/{sequence}/body:
    {parameters: [*namespace, *topic, *sequence], get: *getOneBody}
  /$api/namespaces/{namespace}/topics/{topic}/messages/{sequence}/release:
    {parameters: [*namespace, *topic, *sequence], post: *postOneRelease}
  /$api/namespaces/{namespace}/topics/{topic}/messages/{sequence}/activate:
    {parameters: [*namespace, *topic, *sequence], post: *postOneActivate}
  /$api/namespaces/{namespace}/topics/{topic}/messages/{sequence}/move:
    {parameters: [*namespace, *topic, *sequence], post: *postOneMove}

  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages:
    {parameters: [*namespace, *topic, *subscription], get: *getAll, post: *postAll}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/tally:
    {parameters: [*namespace, *topic, *subscription], get: *getTally}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/tail:
    {parameters: [*namespace, *topic, *subscription], get: *getTail}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/receive:
    {parameters: [*namespace, *topic, *subscription], post: *postReceive}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/settle:
    {parameters: [*namespace, *topic, *subscription], post: *postSettle}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/upload:
    {parameters: [*namespace, *topic, *subscription], post: *postUpload}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/adopt:
    {parameters: [*namespace, *topic, *subscription], post: *postAdopt}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/purge:
    {parameters: [*namespace, *topic, *subscription], post: *postPurge}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/redrive:
    {parameters: [*namespace, *topic, *subscription], post: *postRedrive}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/sweeps:
    {parameters: [*namespace, *topic, *subscription], get: *getSweeps}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/sweeps/{name}:
    {parameters: [*namespace, *topic, *subscription, *name], get: *getSweepsOne, delete: *deleteSweepsOne}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/sessions:
    {parameters: [*namespace, *topic, *subscription], get: *getSessions}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/sessions/{name}/release:
    {parameters: [*namespace, *topic, *subscription, *name], post: *postSessionsRelease}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/{sequence}:
    {parameters: [*namespace, *topic, *subscription, *sequence], get: *getOne, put: *putOne, delete: *deleteOne}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/{sequence}/body:
    {parameters: [*namespace, *topic, *subscription, *sequence], get: *getOneBody}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/{sequence}/release:
    {parameters: [*namespace, *topic, *subscription, *sequence], post: *postOneRelease}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/{sequence}/activate:
    {parameters: [*namespace, *topic, *subscription, *sequence], post: *postOneActivate}
  /$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/{sequence}/move:
    {parameters: [*namespace, *topic, *subscription, *sequence], post: *postOneMove}
