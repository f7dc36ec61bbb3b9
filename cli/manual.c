#include "cli/manual.h"

#include <string.h>

#include "common/base/json.h"
#include "common/base/version.h"
#include "common/options/print.h"

/* One line of roff's text. */
static void print_roff(const char *text, size_t length)
{
    fputs("\\&", stdout);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '-' || text[i] == '\\') {
            fputs(text[i] == '-' ? "\\-" : "\\e", stdout);
        } else {
            putchar(text[i]);
        }
    }
    putchar('\n');
}

static void print_entry(const char *entry, const char *meaning)
{
    fputs(".TP\n.B\n", stdout);
    print_roff(entry, strcspn(entry, "\n"));
    print_roff(meaning, strlen(meaning));
}

void manual_print_page(const struct command_help *commands, size_t count)
{
    puts(".TH SOUNDER 1 \"\" \"Sounder " SOUNDER_VERSION "\"\n.ad l\n.nh\n.SH NAME\n"
         "sounder, pserver, trainer \\- a parameter server for click\\-through\\-rate models\n.SH "
         "COMMANDS");
    print_entry("pserver --endpoints HOST:PORT,... --server-id I",
                "serve shard I of a model until the job is done");
    print_entry("trainer --train PATH [--endpoints HOST:PORT,... --trainers N --trainer-id I]",
                "train against pservers, or alone");
    for (size_t i = 0; i < count; i++) {
        print_entry(commands[i].usage + strlen("Usage: "), commands[i].purpose);
    }
    puts(".SH OPTIONS\nEvery program accepts every option. A flag beats its variable, such as "
         "SOUNDER_BATCH_SIZE,\nwhich beats the same key in the job file.");
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->group) {
            printf(".SS %s\n", option->group);
        }
        print_entry(option_usage(option).text, option_help(option).text);
    }
    puts(".SH EXIT STATUS");
    print_entry("0", "done");
    print_entry("1", "failed, and a restart may help");
    print_entry("2", "a restart cannot help: bad options, bad input, refused access, divergence");
    print_entry("128 + signal", "stopped on request");
    puts(".SH FILES");
    print_entry("/etc/sounder/job.env", "the job file of pserver@.service and trainer@.service");
    print_entry("/etc/sounder/serve.env", "the options of sounder-serve.service");
    print_entry("share/doc/sounder", "under the installation's prefix: the manual and examples");
}

void manual_print_completion(const struct command_help *commands, size_t count)
{
    puts("# Completion for sounder, pserver and trainer. Where there is no word, bash offers "
         "files.\n"
         "_sounder() {\n    local words=\n    case $3 in");
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->choices) {
            printf("    --%s) words='", option->name);
            for (size_t i = 0; option->choices[i]; i++) {
                printf("%s ", option->choices[i]);
            }
            puts("' ;;");
        }
    }
    fputs("    checkpoint) words='verify list' ;;\n    esac\n"
          "    [[ ${1##*/} == sounder && $COMP_CWORD == 1 ]] && words='",
          stdout);
    for (size_t i = 0; i < count; i++) {
        printf("%s ", commands[i].word);
    }
    fputs("'\n    [[ $2 == -* ]] && words='", stdout);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        printf("--%s ", OPTIONS[i].name);
    }
    puts("'\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\ncomplete -o default "
         "-F _sounder sounder pserver trainer");
}

bool manual_print_json(void)
{
    json_t *rows = json_array();
    bool ok = true;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        json_t *row =
            json_pack("{s:s, s:s?, s:b, s:b, s:s?, s:s}", "name", option->name, "alias",
                      option->alias, "repeats", option->type == OPTION_PATHS, "flag_only",
                      option->flag_only, "default", option->fallback, "help", option->help);
        ok &= json_array_append_new(rows, row) == 0;
    }
    ok = ok && json_dumpf(rows, stdout, JSON_INDENT(1)) == 0 && puts("") >= 0;
    json_decref(rows);
    return ok;
}
