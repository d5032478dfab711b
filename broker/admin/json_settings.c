#include "broker/admin/json_settings.h"

#include "base/suggestion.h"

json_object *setting_to_json(const struct setting *setting, uint64_t value, struct bytes text)
{
    switch (setting->type) {
    case SETTING_BOOLEAN:
        return json_object_new_boolean(value != 0);
    case SETTING_CHOICE:
        return json_object_new_string(setting->choices[value]);
    case SETTING_TEXT:
        return json_of_bytes(text);
    default:
        return setting->type == SETTING_DURATION && value == FOREVER ? NULL : json_object_new_uint64(value);
    }
}

json_object *settings_to_json(const struct settings *settings, enum entity_kind kind)
{
    json_object *described = json_object_new_object();
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &SETTINGS[id];
        struct bytes text = setting->type == SETTING_TEXT ? settings_text(settings, id) : (struct bytes){0};
        if ((setting->kinds & kind) != 0)
            json_set(described, setting->name, setting_to_json(setting, settings->values[id], text));
    }
    return described;
}

json_object *quotas_to_json(const struct quotas *quotas)
{
    json_object *described = json_object_new_object();
    for (enum quota_id id = 0; id < QUOTA_COUNT; id++) {
        struct bytes text = QUOTAS[id].type == SETTING_TEXT ? quotas_text(quotas, id) : (struct bytes){0};
        json_set(described, QUOTAS[id].name, setting_to_json(&QUOTAS[id], quotas->values[id], text));
    }
    return described;
}

enum status choice_parse(const struct setting *setting, struct bytes name, uint64_t *value, struct error *error)
{
    for (*value = 0; *value <= setting->maximum; ++*value)
        if (bytes_equal_text(name, setting->choices[*value]))
            return RB_OK;
    return error_set(error, RB_INVALID, "a %s is %s", setting->flag, setting->help);
}

static enum status read_value(const struct setting *setting, json_object *given, uint64_t *value, struct error *error)
{
    const char *expected = "a whole number, and not negative";
    if (setting->type == SETTING_CHOICE)
        return choice_parse(setting, json_bytes(given), value, error);
    if (setting->type == SETTING_TEXT) {
        expected = given == NULL || json_object_is_type(given, json_type_string) ? NULL : "a string";
    } else if (setting->type == SETTING_BOOLEAN) {
        expected = json_object_is_type(given, json_type_boolean) ? NULL : "true or false";
        *value = json_object_get_boolean(given) != 0;
    } else if (given == NULL ? setting->type == SETTING_DURATION
                             : json_object_is_type(given, json_type_int) && json_object_get_int64(given) >= 0) {
        expected = NULL;
        *value = given == NULL ? FOREVER : json_object_get_uint64(given);
    }
    return expected == NULL ? RB_OK : error_set(error, RB_INVALID, "'%s' must be %s", setting->name, expected);
}

/* `count` if there is none. */
static size_t find_row(const struct setting *table, size_t count, const char *name)
{
    size_t id = 0;
    while (id < count && strcmp(table[id].name, name) != 0)
        id++;
    return id;
}

/* A name may also lack its unit. */
static enum status refuse_name(const char *name, struct error *error)
{
    struct suggestion suggestion = {.typed = bytes_of_text(name)};
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++) {
        suggestion_consider(&suggestion, bytes_of_text(setting->name));
        if (suggestion.best.size == 0 && bytes_start_with(bytes_of_text(setting->name), suggestion.typed) &&
            strrchr(setting->name, '_') == setting->name + suggestion.typed.size)
            suggestion.best = bytes_of_text(setting->name);
    }
    error_set(error, RB_INVALID, "unknown setting '%s'", name);
    return suggestion_offer(&suggestion, error);
}

enum status settings_from_json(json_object *given, enum entity_kind kind, struct settings *settings,
                               struct error *error)
{
    if (given == NULL)
        return RB_OK;
    json_object_object_foreach (given, name, value) {
        size_t id = find_row(SETTINGS, SETTING_COUNT, name);
        if (id == SETTING_COUNT)
            return refuse_name(name, error);
        if ((SETTINGS[id].kinds & kind) == 0)
            return error_set(error, RB_INVALID, "this kind of entity has no setting '%s'", name);
        if (read_value(&SETTINGS[id], value, &settings->values[id], error) != RB_OK)
            return error->code;
        if (SETTINGS[id].type == SETTING_TEXT)
            settings_set_text(settings, (enum setting_id)id, json_bytes(value));
    }
    return RB_OK;
}

enum status quotas_from_json(json_object *given, struct quotas *quotas, struct error *error)
{
    if (given == NULL)
        return RB_OK;
    uint64_t named = 0;
    json_object_object_foreach (given, name, value) {
        size_t id = find_row(QUOTAS, QUOTA_COUNT, name);
        if (id == QUOTA_COUNT)
            return error_set(error, RB_INVALID, "unknown quota '%s'", name);
        if (read_value(&QUOTAS[id], value, &quotas->values[id], error) != RB_OK)
            return error->code;
        if (QUOTAS[id].type == SETTING_TEXT)
            quotas_set_text(quotas, (enum quota_id)id, json_bytes(value));
        named |= UINT64_C(1) << id;
    }
    quotas_complete(quotas, named);
    return RB_OK;
}
