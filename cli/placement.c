#include "cli/placement.h"

#include <strings.h>
#include <unistd.h>

#include "cli/hostlist.h"
#include "common/base/address.h"
#include "common/base/log.h"

/* What a launcher says of this process. */
struct rank {
    uint64_t index;
    uint64_t count;       /* 0 if it does not say */
    struct strings hosts; /* of each rank, if it says */
};

static uint64_t count_in(const char *variable, const char *otherwise)
{
    const char *text = getenv(variable) || !otherwise ? getenv(variable) : getenv(otherwise);
    uint64_t count = 0;
    return text && span_to_unsigned(span_of(text), &count) ? count : 0;
}

/* A batch script has Slurm's variables of the job, but not those of a step. Under Slurm, mpirun's
 * ranks also inherit the step of its own daemons. */
static enum launcher_kind detect(const struct cluster_settings *cluster,
                                 const struct launch_settings *launch)
{
    if (launch->launcher != LAUNCHER_AUTO) {
        return (enum launcher_kind)launch->launcher;
    }
    if (count_in("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS") > 0) {
        return count_in("OMPI_COMM_WORLD_SIZE", "PMI_SIZE") > 1 ? LAUNCHER_MPI : LAUNCHER_NONE;
    }
    if (launch->node_ips) {
        return LAUNCHER_NONE;
    }
    if (count_in("SLURM_STEP_NUM_TASKS", NULL) > 1) {
        return LAUNCHER_SLURM;
    }
    bool has_pservers = cluster->pservers || cluster->endpoints.count;
    return getenv("JOB_COMPLETION_INDEX") && has_pservers ? LAUNCHER_KUBERNETES : LAUNCHER_NONE;
}

static bool add_repeated(struct strings *hosts, const char *host, uint64_t times,
                         struct error *error)
{
    while (times-- > 0 && hosts->count <= SERVERS_MAX + TRAINERS_MAX) {
        TRY(strings_format(hosts, error, "%s", host));
    }
    return true;
}

static bool read_slurm(struct rank *rank, struct error *error)
{
    const char *list = getenv("SLURM_STEP_NODELIST");
    const char *tasks = getenv("SLURM_STEP_TASKS_PER_NODE");
    const char *distribution = getenv("SLURM_DISTRIBUTION");
    rank->index = count_in("SLURM_PROCID", NULL);
    rank->count = count_in("SLURM_STEP_NUM_TASKS", NULL);
    if (!list || !tasks || rank->count == 0) {
        return FAIL(error, STATUS_INVALID, "--launcher slurm: this is not a task of srun");
    }
    if (distribution && strncmp(distribution, "block", 5) != 0 && *distribution != '*') {
        return true;
    }
    struct strings nodes = {0};
    struct indexes counts = {0};
    bool ok = hostlist_expand(list, &nodes, error);
    if (!ok) {
        error_prefix(error, "SLURM_STEP_NODELIST");
    } else if (!hostlist_expand_counts(tasks, &counts, error)) {
        ok = FAIL_WITHIN(error, "SLURM_STEP_TASKS_PER_NODE");
    }
    for (size_t i = 0; ok && i < nodes.count && i < counts.count; i++) {
        ok = add_repeated(&rank->hosts, nodes.count == 1 ? "127.0.0.1" : nodes.items[i],
                          counts.items[i], error);
    }
    strings_close(&nodes);
    free(counts.items);
    return ok;
}

/* A name may lack its domain on either side. */
static bool has_own_name(const char *host)
{
    char own[HOST_BYTES] = "";
    gethostname(own, sizeof own - 1);
    size_t length = MIN(strlen(own), strlen(host));
    const char *longer = own[length] ? own : host;
    return address_host_is_name(host) && strncasecmp(own, host, length) == 0 &&
           (!longer[length] || longer[length] == '.');
}

static bool has_own_address(const char *host)
{
    struct resolution resolution;
    bool own = false;
    TRY(address_resolve(address_format(span_of(host), 1).text, &resolution, &(struct error){0}));
    for (size_t i = 0; i < resolution.count; i++) {
        own |= address_is_local(&resolution.items[i]);
    }
    return own;
}

/* This host's position in the list, or the list's length. Names come first, since they need no
 * look-ups, and each search starts at `likeliest`. */
static size_t find_own_host(const struct strings *hosts, size_t likeliest)
{
    static bool (*const TESTS[])(const char *host) = {has_own_name, has_own_address};
    for (size_t test = 0; test < COUNT_OF(TESTS); test++) {
        for (size_t i = 0; i < hosts->count; i++) {
            size_t position = (likeliest + i) % hosts->count;
            if (TESTS[test](hosts->items[position])) {
                return position;
            }
        }
    }
    return hosts->count;
}

/* mpirun names no hosts, and Open MPI gives the first ranks to the host that it runs on, wherever
 * that is in --host. So the ranks are numbered anew, in the order of --node-ips. */
static bool read_mpi(struct rank *rank, const struct launch_settings *launch, struct error *error)
{
    rank->index = count_in("OMPI_COMM_WORLD_RANK", "PMI_RANK");
    rank->count = count_in("OMPI_COMM_WORLD_SIZE", "PMI_SIZE");
    uint64_t here = count_in("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS");
    if (rank->count == 0) {
        return FAIL(error, STATUS_INVALID, "--launcher mpi: this is not a rank of mpirun");
    }
    if (here == rank->count) {
        return add_repeated(&rank->hosts, "127.0.0.1", here, error);
    }
    struct strings nodes = {0};
    bool ok = !launch->node_ips || strings_split(&nodes, launch->node_ips, error);
    bool even = ok && here * nodes.count == rank->count;
    if (even) {
        uint64_t local_rank = count_in("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID");
        size_t node = find_own_host(&nodes, rank->index / here);
        if (node == nodes.count) {
            log_warning("--node-ips has no name or address of this host, so the ranks are taken "
                        "to follow its order");
            even = rank->index % here == local_rank;
        } else {
            rank->index = node * here + local_rank;
        }
    }
    for (size_t i = 0; ok && even && i < nodes.count; i++) {
        ok = add_repeated(&rank->hosts, nodes.items[i], here, error);
    }
    strings_close(&nodes);
    return ok;
}

/* Pod i of NAME is called NAME-i, and a headless service called NAME makes that NAME-i.NAME. */
static bool read_kubernetes(struct rank *rank, const struct cluster_settings *cluster,
                            struct error *error)
{
    char name[HOST_BYTES] = "";
    gethostname(name, sizeof name - 1);
    name[strcspn(name, ".")] = '\0';
    char *dash = strrchr(name, '-');
    if (getenv("JOB_COMPLETION_INDEX") && cluster->endpoints.count > 0) {
        rank->index = count_in("JOB_COMPLETION_INDEX", NULL);
        return true;
    }
    if (!dash || !span_to_unsigned(span_of(dash + 1), &rank->index)) {
        return FAIL(error, STATUS_INVALID,
                    "--launcher kubernetes: the host's name, %s, is not that of a pod of an "
                    "Indexed Job",
                    name);
    }
    *dash = '\0';
    for (size_t i = 0; i < cluster->pservers; i++) {
        TRY(strings_format(&rank->hosts, error, "%s-%zu.%s", name, i, name));
    }
    return true;
}

/* The first `count` hosts run the pservers. One that is here listens on every interface, since a
 * host may know its own name by another address than the others do. */
static bool add_endpoints(struct placement *placement, const struct cluster_settings *cluster,
                          const struct launch_settings *launch, const struct strings *hosts,
                          size_t count, struct error *error)
{
    if (count > SERVERS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d pservers", SERVERS_MAX);
    }
    placement->all_pservers = count;
    char list[SERVERS_MAX * ADDRESS_BYTES] = "";
    for (size_t i = 0; i < count; i++) {
        const char *host = hosts->items[i];
        uint64_t port = launch->port;
        for (size_t j = 0; j < i; j++) {
            port += strcmp(hosts->items[j], host) == 0;
        }
        text_append(list, sizeof list, "%s%s", i ? "," : "",
                    address_format(span_of(host), port).text);
        bool is_name = address_host_is_name(host) && strcmp(host, "localhost") != 0;
        if (i >= placement->pservers.begin && i < placement->pservers.end && is_name &&
            !cluster->listen) {
            TRY(strings_format(&placement->flags, error, "--listen=0.0.0.0:%ju", (uintmax_t)port));
        }
    }
    if (strncmp(list, "127.0.0.1:", 10) == 0) {
        TRY(strings_format(&placement->flags, error, "--tls-own-name=true"));
    }
    return strings_format(&placement->flags, error, "--endpoints=%s", list);
}

static bool place_rank(struct placement *placement, const struct cluster_settings *cluster,
                       const struct launch_settings *launch, const struct rank *rank,
                       struct error *error)
{
    size_t pservers = cluster->endpoints.count ? cluster->endpoints.count : cluster->pservers;
    size_t trainers = cluster->trainers_given || rank->count <= pservers ? cluster->trainers
                                                                         : rank->count - pservers;
    if (pservers == 0) {
        return FAIL(error, STATUS_INVALID,
                    "under a launcher, --pservers says how many of the ranks are pservers; "
                    "--launcher none runs a whole job in each");
    }
    if ((rank->count && rank->count != pservers + trainers) || rank->index >= pservers + trainers) {
        return FAIL(error, STATUS_INVALID,
                    "%zu pserver%s and %zu trainer%s need %zu ranks, not %ju", pservers,
                    text_plural(pservers), trainers, text_plural(trainers), pservers + trainers,
                    (uintmax_t)(rank->count ? rank->count : rank->index + 1));
    }
    if (rank->index < pservers) {
        placement->pservers = (struct range){rank->index, rank->index + 1};
    } else {
        placement->trainers = (struct range){rank->index - pservers, rank->index - pservers + 1};
    }
    if (cluster->endpoints.count == 0 && rank->hosts.count < pservers) {
        return FAIL(error, STATUS_INVALID,
                    "the launcher does not say where ranks 0 to %zu are; give --endpoints or, for "
                    "mpirun with as many ranks on each host, --node-ips",
                    pservers - 1);
    }
    TRY(strings_format(&placement->flags, error, "--trainers=%zu", trainers));
    return cluster->endpoints.count > 0 ||
           add_endpoints(placement, cluster, launch, &rank->hosts, pservers, error);
}

static bool place_node(struct placement *placement, const struct cluster_settings *cluster,
                       const struct launch_settings *launch, const struct strings *nodes,
                       struct error *error)
{
    uint64_t node = launch->node_id == UNSET && nodes->count == 1 ? 0 : launch->node_id;
    for (size_t i = 0; node == UNSET && launch->current_node_ip && i < nodes->count; i++) {
        node = strcmp(nodes->items[i], launch->current_node_ip) == 0 ? i : node;
    }
    if (node >= nodes->count) {
        return FAIL(error, STATUS_INVALID,
                    "--node-id or --current-node-ip must name one of --node-ips");
    }
    if (launch->current_node_ip && strcmp(nodes->items[node], launch->current_node_ip) != 0) {
        return FAIL(error, STATUS_INVALID, "--node-id %ju is %s, and --current-node-ip is %s",
                    (uintmax_t)node, nodes->items[node], launch->current_node_ip);
    }
    size_t trainers = nodes->count * launch->nproc_per_node;
    size_t pservers = cluster->endpoints.count ? cluster->endpoints.count : nodes->count;
    if (trainers > TRAINERS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d trainers", TRAINERS_MAX);
    }
    if ((cluster->trainers_given && cluster->trainers != trainers) ||
        (cluster->pservers && cluster->pservers != pservers)) {
        return FAIL(error, STATUS_INVALID,
                    "--trainers or --pservers contradicts --node-ips, which gives each host "
                    "--nproc-per-node trainers and one pserver");
    }
    placement->trainers =
        (struct range){node * launch->nproc_per_node, (node + 1) * launch->nproc_per_node};
    placement->pservers = (struct range){node, node + (cluster->endpoints.count == 0)};
    TRY(strings_format(&placement->flags, error, "--trainers=%zu", trainers));
    return cluster->endpoints.count > 0 ||
           add_endpoints(placement, cluster, launch, nodes, nodes->count, error);
}

static bool read_rank(struct rank *rank, enum launcher_kind launcher,
                      const struct cluster_settings *cluster, const struct launch_settings *launch,
                      struct error *error)
{
    if (launcher == LAUNCHER_SLURM) {
        return read_slurm(rank, error);
    }
    return launcher == LAUNCHER_MPI ? read_mpi(rank, launch, error)
                                    : read_kubernetes(rank, cluster, error);
}

struct placement placement_local(size_t pservers, size_t trainers)
{
    return (struct placement){
        .pservers.end = pservers, .trainers.end = trainers, .all_pservers = pservers};
}

bool placement_find(struct placement *placement, const struct cluster_settings *cluster,
                    const struct launch_settings *launch, struct error *error)
{
    enum launcher_kind launcher = detect(cluster, launch);
    bool is_daemon = launch->role != MEMBER_ANY || launcher != LAUNCHER_NONE;
    if (!is_daemon && !launch->node_ips) {
        *placement = placement_local(cluster->pservers, cluster->trainers);
        return true;
    }
    *placement = (struct placement){
        .placed = true, .is_daemon = is_daemon, .all_pservers = cluster->endpoints.count};
    if (launch->role == MEMBER_PSERVER) {
        placement->pservers = (struct range){cluster->server_id, cluster->server_id + 1};
        if (cluster->server_id == UNSET) {
            return FAIL(error, STATUS_INVALID,
                        "this pserver's own address, %s, is not in --endpoints",
                        cluster->current_endpoint);
        }
        return true;
    }
    if (launch->role == MEMBER_TRAINER) {
        placement->trainers = (struct range){cluster->trainer_id, cluster->trainer_id + 1};
        return true;
    }
    struct rank rank = {0};
    bool ok;
    if (is_daemon) {
        ok = read_rank(&rank, launcher, cluster, launch, error) &&
             place_rank(placement, cluster, launch, &rank, error);
    } else {
        ok = strings_split(&rank.hosts, launch->node_ips, error) &&
             place_node(placement, cluster, launch, &rank.hosts, error);
    }
    strings_close(&rank.hosts);
    return ok;
}
