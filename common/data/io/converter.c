#include "common/data/io/converter.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/base/watch.h"

/* With pipefail, a failure early in a pipeline is not taken for the end of the data. A group of its
 * own keeps Ctrl-C from the command while the job saves. */
static int spawn(pid_t *pid, const char *command, const char *name, int input, int output)
{
    char safe_name[PATH_MAX + 2];
    text_format(safe_name, sizeof safe_name, "%s%s", name[0] == '-' && name[1] ? "./" : "", name);
    char *words[] = {"bash",           "-o",      "pipefail", "-c", "--", (char *)command,
                     "--pipe-command", safe_name, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigfillset(&signals);
    sigdelset(&signals, SIGHUP); /* nohup's choice stands */
    posix_spawnattr_setsigdefault(&attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETSIGMASK);
    int cause = posix_spawnp(pid, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

bool converter_start(pid_t *converter, const char *command, const char *name, int *fd,
                     struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return FAIL(error, STATUS_FAILED, "cannot start --pipe-command: %s", strerror(errno));
    }
    fcntl(*fd, F_SETFL, fcntl(*fd, F_GETFL) & ~O_NONBLOCK);
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, "bash, for --pipe-command");
    int cause = spawn(converter, command, name, *fd, ends[1]);
    watch_end(&watch);
    close(ends[1]);
    close(*fd);
    *fd = ends[0];
    if (cause) {
        *converter = 0;
        return FAIL(error, STATUS_FAILED, "cannot start bash for --pipe-command: %s",
                    strerror(cause));
    }
    return true;
}

bool converter_finish(pid_t *converter, const struct deadline *deadline, struct error *error)
{
    int status = 0;
    struct wait wait = wait_begin(deadline);
    while (*converter && waitpid(*converter, &status, WNOHANG) == 0) {
        poll(NULL, 0, 1);
        TRY(wait_continue(&wait, "--pipe-command to exit", error));
    }
    *converter = 0;
    if (WIFSIGNALED(status)) {
        return FAIL(error, STATUS_FAILED, "--pipe-command died of signal %d", WTERMSIG(status));
    }
    if (status != 0) {
        return FAIL(error, STATUS_INVALID, "--pipe-command failed with status %d",
                    WEXITSTATUS(status));
    }
    return true;
}

void converter_close(pid_t converter)
{
    if (converter) {
        kill(-converter, SIGKILL);
        struct watch watch;
        watch_begin(&watch, WATCH_EXIT, "--pipe-command");
        waitpid(converter, NULL, 0);
        watch_end(&watch);
    }
}
