#include "pserver/workspace.h"

struct workspace *workspace_borrow(struct workspaces *workspaces, struct error *error)
{
    pthread_mutex_lock(&workspaces->lock);
    struct workspace *workspace = SLIST_FIRST(&workspaces->spare);
    if (workspace) {
        SLIST_REMOVE_HEAD(&workspaces->spare, link);
    }
    pthread_mutex_unlock(&workspaces->lock);
    return workspace ? workspace : allocate(1, sizeof *workspace, error);
}

void workspace_return(struct workspaces *workspaces, struct workspace *workspace)
{
    pthread_mutex_lock(&workspaces->lock);
    SLIST_INSERT_HEAD(&workspaces->spare, workspace, link);
    pthread_mutex_unlock(&workspaces->lock);
}

void workspaces_close(struct workspaces *workspaces)
{
    while (!SLIST_EMPTY(&workspaces->spare)) {
        struct workspace *workspace = SLIST_FIRST(&workspaces->spare);
        SLIST_REMOVE_HEAD(&workspaces->spare, link);
        gradient_close(&workspace->window);
        free(workspace);
    }
}
