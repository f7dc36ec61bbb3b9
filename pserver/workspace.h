/* The scratch memory that applying a spooled push needs. A thread borrows a workspace for one hook,
 * so there are no more of them than server threads, however many trainers call. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/store/gradient.h"

struct workspace {
    struct gradient window;
    SLIST_ENTRY(workspace) link;
};

/* Any thread may borrow and return. */
struct workspaces {
    pthread_mutex_t lock;
    SLIST_HEAD(, workspace) spare;
};

struct workspace *workspace_borrow(struct workspaces *workspaces, struct error *error);
void workspace_return(struct workspaces *workspaces, struct workspace *workspace);
void workspaces_close(struct workspaces *workspaces);
