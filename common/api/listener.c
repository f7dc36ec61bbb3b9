#include "common/api/sounder.h"
#include "common/base/log.h"

static void (*listening)(const char *line);

static void pass_on(int priority, char *message)
{
    (void)priority;
    if (listening) {
        listening(message);
    }
}

void sounder_listen(void (*listener)(const char *line))
{
    listening = listener;
    log_listen((struct log_listener){.write = pass_on});
}
