/* Settings and quotas as people type and read them. */
#pragma once

#include "broker/admin/json.h"
#include "broker/cli/terminal.h"
#include "broker/model/quotas.h"

/* Sets the setting's member of `values`, as the API takes it. `text` is NULL for a bare flag. */
enum status setting_flag_parse(const struct setting *setting, const char *text, json_object *values,
                               struct error *error);
/* Adds a row of two cells to a command's help. */
void setting_flag_explain(struct table *table, const struct setting *setting);

/* Both show those rows of a table that `values`, an object from the API, holds. This adds rows of two cells. */
void setting_flags_tabulate(struct table *table, const struct setting *rows, size_t count, json_object *values);
/* This appends the flags that would set the values which differ from the defaults. */
void setting_flags_summarise(struct buffer *out, const struct setting *rows, size_t count, json_object *values);
