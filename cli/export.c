/* sounder export */
#include "common/checkpoint/export.h"

#include <inttypes.h>

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/data/features/feature_schema_json.h"
#include "common/saved/saved_model.h"

static bool export(const struct tool_settings *tool, struct saved_model *saved, struct error *error)
{
    TRY(saved_model_open(saved, tool->from, error));
    TRY(export_check_path("--output", tool->output, error));
    if (!saved->is_checkpoint) {
        return FAIL(error, STATUS_INVALID, "%s is an export already", tool->from);
    }
    const char *columns =
        saved->own_model ? saved->own_model : feature_schema_format(&saved->features, error);
    TRY(columns);
    TRY(export_write(&saved->checkpoint, &saved->schema, columns, tool->output, error));
    log_info("exported step %" PRIu64 " of %s", saved->checkpoint.manifest.position.steps,
             saved->checkpoint.path);
    return true;
}

static int run(const struct options *options)
{
    struct saved_model saved;
    struct error error;
    bool ok = export(&options->job.tool, &saved, &error);
    saved_model_close(&saved);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_EXPORT = {
    "sounder",
    "Usage: sounder export --from DIR --output FILE\n"
    "Writes the newest whole checkpoint's weights as one safetensors file.\n",
    .run = run};
