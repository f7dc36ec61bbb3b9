#include "trainer/report/next_steps.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/base/log.h"
#include "common/options/print.h"

enum {
    NAMED_FILES_MAX = 4
};

/* A shell command in the making. If memory runs out, `stream` is NULL and nothing is logged. */
struct command {
    FILE *stream;
    char *text;
    size_t length;
};

static void add(struct command *command, const char *word)
{
    if (command->stream) {
        fputc(' ', command->stream);
        print_shell_word(command->stream, word);
    }
}

/* sounder lies beside this program, so it is called as this one was. */
static void begin(struct command *command, const char *verb, const char *model)
{
    const char *self = program_invocation_name;
    const char *slash = strrchr(self, '/');
    char *program = NULL;
    *command = (struct command){0};
    if (asprintf(&program, "%.*ssounder", slash ? (int)(slash + 1 - self) : 0, self) < 0) {
        return;
    }
    command->stream = open_memstream(&command->text, &command->length);
    add(command, program);
    add(command, verb);
    add(command, "--from");
    add(command, model);
    free(program);
}

static void end(struct command *command, const char *purpose)
{
    if (command->stream && fclose(command->stream) == 0) {
        log_info("to %s:%s", purpose, command->text);
    }
    free(command->text);
}

static bool can_be_read_again(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 &&
           (stat(path, &status) != 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

/* Adds the job's held-out data, or FILE, and the options of reading that a model does not keep. */
static void add_data(struct command *command, const char *flag, const struct options *options)
{
    static const char *const READING[] = {"pipe-command", "max-bad-lines", "columns",
                                          "separator",    "quoting",       "decimal"};
    const struct data_settings *data = &options->job.data;
    const struct strings *paths = data->test.count > 0 ? &data->test : &data->dev;
    bool names_them = paths->count > 0 && paths->count <= NAMED_FILES_MAX;
    for (size_t i = 0; names_them && i < paths->count; i++) {
        names_them = can_be_read_again(paths->items[i]);
    }
    add(command, flag);
    for (size_t i = 0; i < (names_them ? paths->count : 1); i++) {
        add(command, names_them ? paths->items[i] : "FILE");
    }
    for (size_t i = 0; i < COUNT_OF(READING); i++) {
        const struct option *option = option_named(READING[i]);
        const char *given = options_given_text(options, option);
        if (given && !(option->fallback && strcmp(given, option->fallback) == 0)) {
            char name[NAME_BYTES];
            text_format(name, sizeof name, "--%s", option->name);
            add(command, name);
            add(command, given);
        }
    }
}

void next_steps_log(const struct options *options)
{
    if (options->job.launch.trainer_command) {
        return; /* only that program can use its model */
    }
    const struct saving_settings *saving = &options->job.saving;
    const char *model = saving->export    ? saving->export
                        : saving->publish ? saving->publish
                                          : saving->checkpoints;
    if (!model) {
        if (options->job.training.steps != 0 && !options->job.cluster.keep_serving) {
            log_info("the model was not kept; to keep it, add --export model.safetensors or "
                     "--checkpoints DIR");
        }
        return;
    }
    log_info("the model is in %s", model);
    struct command command;
    begin(&command, "evaluate", model);
    add_data(&command, "--test", options);
    end(&command, "judge it");
    begin(&command, "predict", model);
    add_data(&command, "--input", options);
    end(&command, "score with it");
    if (!saving->export) {
        begin(&command, "export", model);
        add(&command, "--output");
        add(&command, "model.safetensors");
        end(&command, "make one file of it");
    }
    begin(&command, "serve", saving->publish ? saving->publish : model);
    end(&command, "serve it");
}
