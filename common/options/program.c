#include "common/options/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "common/options/print.h"

/* If a standard stream is closed, the next file to be opened would take its place. */
static void fill_standard_streams(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO) {
    }
    if (fd >= 0) {
        close(fd);
    }
}

int program_main(const struct program *program, char *const *arguments)
{
    fill_standard_streams();
    log_set_name("%s", program->name);
    struct options options;
    struct error error;
    int status = EXIT_DONE;
    if (!options_load(&options, arguments, &error) ||
        !process_follow_parent((uint32_t)options.job.parent_pid, &error)) {
        status = log_failure(&error);
    } else if (options.job.help) {
        fputs(program->usage, stdout);
        print_help();
    } else if (options.job.version) {
        puts("sounder " SOUNDER_VERSION);
    } else if (options.job.print_config) {
        print_config(&options);
    } else {
        while ((status = program->run(&options)) >= EXIT_START_OVER) {
            options.job.recoveries = (uint64_t)(status - EXIT_START_OVER) + 1;
        }
    }
    options_close(&options);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        log_error("cannot write to standard output: %s", strerror(errno));
        status = EXIT_RETRY;
    }
    return status;
}
