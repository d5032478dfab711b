/* What the backup commands print, as JSON for the caller to release. */
#pragma once

#include "broker/admin/json.h"
#include "broker/backup/restore_plan.h"

json_object *backup_report(const struct archive *archive, const struct inventory *inventory);
json_object *backup_report_restored(const struct inventory *inventory, const struct restore_plan *plan);
