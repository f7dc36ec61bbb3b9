#include "trainer/session/own_trainer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"

/* The job file has been read, and a job that the command starts must not run the command again. */
static bool is_passed_on(const struct option *option)
{
    return !option->flag_only && option != option_named("config") &&
           option != option_named("trainer-command");
}

static bool export_options(const struct options *options, struct error *error)
{
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        struct variable_name name = option_variable(option);
        const char *text = is_passed_on(option) ? options_given_text(options, option) : NULL;
        if ((text ? setenv(name.text, text, 1) : unsetenv(name.text)) != 0) {
            return FAIL(error, STATUS_FAILED, "cannot set %s: %s", name.text, strerror(errno));
        }
    }
    return true;
}

bool own_trainer_exec(const struct options *options, struct error *error)
{
    TRY(export_options(options, error));
    char *script;
    if (asprintf(&script, "exec %s", options->job.launch.trainer_command) < 0) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    log_flush();
    execl("/bin/sh", "sh", "-c", script, (char *)NULL);
    error_set(error, STATUS_INVALID, "cannot start --trainer-command: %s", strerror(errno));
    free(script);
    return false;
}
