#include "common/options/table.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>

#define OPTION(flag, kind, field) \
    .name = (flag), .type = OPTION_##kind, .offset = offsetof(struct job, field)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define KNOB .communicator = true
#define OPTIMIZERS "sgd", "momentum", "adagrad", "adam", "ftrl"

#define COUNT_MAX 1e18

const struct option OPTIONS[] = {
    {OPTION("train", PATHS, data.train), .group = "Data", .alias = "train-set",
     .placeholder = "PATH,...",
     .help = "Training data: files, folders or globs, plain, gzip or zstd; - is standard input."},
    {OPTION("dev", PATHS, data.dev), .alias = "dev-set", .placeholder = "PATH,...",
     .help = "Data to evaluate on while training. Every trainer reads a share of it."},
    {OPTION("dev-share", NUMBER, data.dev_share), .derived = "none", .max = 0.9, .agreed = true,
     .warns_bare = true,
     .help = "Hold out this share of --train as --dev, such as 0.1. The seed picks the examples."},
    {OPTION("test", PATHS, data.test), .alias = "test-set", .placeholder = "PATH,...",
     .help = "Data to evaluate the final model on. The chief reads it."},
    {OPTION("format", NAME, columns.format),
     CHOICES("criteo", "csv", "tsv", "slot", "multislot", "ctr", "libsvm", "libffm", "vw",
             "parquet", "jsonl"),
     .derived = "detected", .help = "The format of the data."},
    {OPTION("pipe-command", TEXT, data.pipe_command), .placeholder = "COMMAND",
     .help = "A shell command that turns each data file into text. It gets the file on its "
             "standard input, and its name as \"$1\"."},
    {OPTION("max-bad-lines", TEXT, data.max_bad_lines), .placeholder = "N|P%", .fallback = "0",
     .help =
         "How many lines that cannot be read may be skipped: a count, or a share such as 0.1%."},
    {OPTION("bad-lines-file", TEXT, data.bad_lines_file), .placeholder = "FILE",
     .help = "Save the skipped lines here."},
    {OPTION("shuffle", SWITCH, data.shuffle), .fallback = "true", .agreed = true,
     .help = "Permute the files, and the examples within each window, anew in every epoch."},
    {OPTION("shuffle-window", INTEGER, data.shuffle_window), .fallback = "32768", .min = 1,
     .max = 1e8, .agreed = true,
     .help = "How many examples are held in memory to be shuffled, over all slices."},
    {OPTION("split", ENUM, data.split), CHOICES("chunk", "example", "none"), .fallback = "chunk",
     .agreed = true,
     .help = "How the slices share the data. chunk: whole files, equal shares of the bytes, "
             "or runs of 128 examples. "
             "example: one by one, so that with --shuffle false a step sees the same examples at "
             "any slice count. none: each trainer reads all that it was given."},
    {OPTION("negative-sample-rate", NUMBER, data.negative_sample_rate), .fallback = "1",
     .min = 1e-9, .max = 1, .agreed = true,
     .help = "Train on this share of the negatives. Evaluation and predict correct for it."},
    {OPTION("upstream-sample-rate", NUMBER, data.upstream_sample_rate), .fallback = "1",
     .min = 1e-9, .max = 1, .agreed = true,
     .help = "The share of the negatives that was kept when --train was made. Evaluation and "
             "predict correct for it."},

    {OPTION("label", TEXT, columns.label), .group = "Columns", .placeholder = "NAME",
     .derived = "label, click, clicked, clk, is_click, target or y",
     .help = "The column to predict."},
    {OPTION("positive", TEXT, columns.positive), .placeholder = "VALUE,...",
     .derived = "1, true or yes",
     .help = "The labels that count as a click. Any other then counts as none."},
    {OPTION("label-threshold", TEXT, columns.label_threshold), .placeholder = "X",
     .warns_bare = true, .help = "A label of at least this counts as a click, as for ratings."},
    {OPTION("trials", TEXT, columns.trials), .placeholder = "NAME", .warns_bare = true,
     .help = "A column of views. The label then counts the clicks among them."},
    {OPTION("weight", TEXT, columns.weight), .placeholder = "NAME",
     .help = "A column that weights each example, in the loss and in the metrics."},
    {OPTION("dense", TEXT, columns.dense), .placeholder = "NAME,...",
     .help = "The columns that are numeric features; the rest are categories. NAME:TRANSFORM gives "
             "one a transform of its own. In any list of columns, a name may be a pattern such as "
             "n_*."},
    {OPTION("dense-floats", SWITCH, columns.dense_floats), .fallback = "false", .warns_bare = true,
     .help = "Without --dense, the columns that Parquet types as floats or decimals are numeric "
             "features."},
    {OPTION("categorical", TEXT, columns.categorical), .placeholder = "NAME,...",
     .warns_bare = true,
     .help = "Columns that are categories, whatever they look like. A folder such as region=eu "
             "gives one too."},
    {OPTION("dense-transform", NAME, columns.dense_transform),
     CHOICES("log", "standardize", "bucket", "none"), .derived = "log; for Paddle's formats none",
     .help = "What is made of a numeric feature."},
    {OPTION("buckets", INTEGER, columns.buckets), .fallback = "32", .min = 2, .max = 1024,
     .help = "How many ranges, of about equal shares of the examples, the bucket transform makes."},
    {OPTION("multi", TEXT, columns.multi), .placeholder = "NAME,...",
     .help = "The columns of a table whose cells hold several categories."},
    {OPTION("multi-separator", TEXT, columns.multi_separator), .placeholder = "TEXT",
     .help = "What stands between those, written as for --separator. A list in brackets, or of "
             "Parquet or JSON, needs none."},
    {OPTION("pooling", NAME, columns.pooling), CHOICES("sum", "mean"), .fallback = "sum",
     .help = "How the embeddings of several ids in one column are combined."},
    {OPTION("features", TEXT, columns.features), .placeholder = "NAME,...", .derived = "all",
     .help = "Learn from these columns only."},
    {OPTION("ignore", TEXT, columns.ignore), .placeholder = "NAME,...",
     .help = "Leave these columns out."},
    {OPTION("columns", TEXT, columns.names), .placeholder = "NAME,...",
     .help = "The names of the columns, in order, for MultiSlot or a table with no header."},
    {OPTION("missing", TEXT, columns.missing), .placeholder = "TEXT,...", .warns_bare = true,
     .derived = "NA, N/A, #N/A, <NA>, null, None and \\N",
     .help =
         "The spellings that mean a missing value, in any letter case. An empty cell always does."},
    {OPTION("separator", CHARACTER, columns.separator), .placeholder = "CHARACTER",
     .fallback = "auto",
     .help = "What stands between the cells of a table: any one character, also written as tab, "
             "comma, semicolon, bar, space, \\t or \\x01."},
    {OPTION("quoting", ENUM, columns.quoting), CHOICES("auto", "standard", "backslash", "none"),
     .fallback = "auto",
     .help = "standard: a quote in a quoted cell is written twice. backslash: as Spark and MySQL "
             "escape. none: a quote is ordinary text."},
    {OPTION("decimal", ENUM, columns.decimal), CHOICES("auto", "point", "comma"),
     .fallback = "auto", .help = "The decimal mark in a table's numbers."},

    {OPTION("model", NAME, model.name), .group = "Model",
     CHOICES("lr", "fm", "dnn", "wide-deep", "deepfm", "dcn", "dlrm", "ctr", ANY_MODEL_FILE),
     .fallback = "deepfm", .agreed = true, .takes_path = true,
     .help = "The model to train: a built-in one, or a file that describes your own. ctr is "
             "PaddlePaddle's test model, for regression cases and not "
             "to deploy."},
    {OPTION("dim", INTEGER, model.dim), .fallback = "8", .min = 1, .max = ROW_WIDTH_MAX,
     .agreed = true, .help = "The width of an embedding."},
    {OPTION("hidden", WIDTHS, model.hidden), .placeholder = "N,...", .fallback = "64,32", .min = 1,
     .max = LAYER_WIDTH_MAX, .agreed = true, .help = "The widths of the hidden layers."},
    {OPTION("bottom-hidden", WIDTHS, model.bottom_hidden), .placeholder = "N,...", .fallback = "64",
     .min = 1, .max = LAYER_WIDTH_MAX, .agreed = true,
     .help = "The same for dlrm's network over the numeric features, before its layer of --dim."},
    {OPTION("cross-layers", INTEGER, model.cross_layers), .fallback = "2", .min = 1,
     .max = HIDDEN_LAYERS_MAX, .agreed = true, .help = "The depth of dcn's cross network."},
    {OPTION("embedding-scale", NUMBER, model.embedding_scale), .fallback = "0.01", .max = 1e6,
     .agreed = true, .help = "An embedding starts uniform between minus and plus this."},
    {OPTION("dropout", NUMBER, model.dropout), .fallback = "0", .max = 0.99, .agreed = true,
     .help = "The share of each hidden layer's outputs that training zeroes."},
    {OPTION("batch-norm", SWITCH, model.batch_norm), .fallback = "false", .agreed = true,
     .help = "Normalise each hidden layer over a slice's examples, before its ReLU."},

    {OPTION("batch-size", INTEGER, training.batch_size), .group = "Training", .fallback = "512",
     .min = 1, .max = BATCH_SIZE_MAX, .agreed = true,
     .help = "The examples behind one gradient: in sync mode a whole step's, over all trainers; in "
             "the other modes one thread's."},
    {OPTION("epochs", INTEGER, training.epochs), .alias = "epoch", .fallback = "1", .min = 1,
     .max = 1e9, .agreed = true, .help = "Passes over the training data."},
    {OPTION("steps", INTEGER, training.steps), .derived = "no limit", .max = COUNT_MAX,
     .agreed = true,
     .help = "Stop after this many steps, if the epochs last that long; outside sync mode, after "
             "so many batches of each trainer. 0 only evaluates."},
    {OPTION("seed", INTEGER, model.seed), .alias = "random-seed", .fallback = "1", .max = COUNT_MAX,
     .agreed = true, .help = "Decides the initial weights, the shuffle and synthetic data."},
    {OPTION("optimizer", NAME, optimizer.dense_optimizer), CHOICES(OPTIMIZERS),
     .derived = "adam; for the ctr model sgd", .agreed = true,
     .help = "The optimizer of the dense weights."},
    {OPTION("lr", NUMBER, optimizer.lr), .alias = "learning-rate",
     .derived = "0.05 for sgd, 0.01 for momentum, 0.02 for adagrad and ftrl, 0.001 for adam; for "
                "the ctr model 0.0001",
     .max = 1e38, .agreed = true, .help = "The learning rate of the dense weights."},
    {OPTION("sparse-optimizer", NAME, optimizer.sparse_optimizer),
     CHOICES(OPTIMIZERS, "rowwise-adagrad"), .derived = "adagrad; for the ctr model --optimizer",
     .agreed = true, .help = "The optimizer of the embeddings."},
    {OPTION("sparse-lr", NUMBER, optimizer.sparse_lr),
     .derived = "--lr if both optimizers are of one kind, else as for --lr", .max = 1e38,
     .agreed = true, .help = "The learning rate of the embeddings."},
    {OPTION("l2", NUMBER, optimizer.l2), .fallback = "0", .max = 1e38, .agreed = true,
     .help = "This times each dense weight, bias and embedding joins its gradient."},
    {OPTION("sparse-l2", NUMBER, optimizer.sparse_l2), .derived = "--l2", .max = 1e38,
     .agreed = true, .help = "The same for the embeddings alone."},
    {OPTION("l2-rows", ENUM, optimizer.l2_rows), CHOICES("touched", "all"), .fallback = "touched",
     .agreed = true,
     .help = "Whether a step updates only its batch's embeddings, or all, as a dense framework "
             "does. With sgd that costs nothing; otherwise a step's time grows with the tables."},
    {OPTION("weight-decay", NUMBER, optimizer.weight_decay), .fallback = "0", .max = 1e38,
     .agreed = true,
     .help = "Each update first shrinks dense weights and embeddings by the learning rate times "
             "this. Biases and normalisation are spared."},
    {OPTION("clip-norm", NUMBER, optimizer.clip_norm), .fallback = "0", .max = 1e38, .agreed = true,
     .help = "Scale a slice's mean gradient down to at most this norm. 0 does not clip."},
    {OPTION("momentum", NUMBER, optimizer.momentum), .fallback = "0.9", .max = 1, .agreed = true,
     .help = "What the momentum optimizer keeps of its velocity at each update."},
    {OPTION("ftrl-l1", NUMBER, optimizer.ftrl_l1), .fallback = "0", .max = 1e30, .agreed = true,
     .help = "FTRL's L1 strength, which makes weights exactly zero."},
    {OPTION("ftrl-l2", NUMBER, optimizer.ftrl_l2), .fallback = "0", .max = 1e30, .agreed = true,
     .help = "FTRL's L2 strength."},
    {OPTION("ftrl-beta", NUMBER, optimizer.ftrl_beta), .fallback = "0.0001", .min = 1e-12,
     .max = 1e30, .agreed = true,
     .help = "What FTRL adds to the root of a weight's squared gradients."},
    {OPTION("init-params", TEXT, saving.init_params), .alias = "init-pretraining-params",
     .placeholder = "PATH",
     .help =
         "Starting weights: a safetensors file or a checkpoint. The chief reads them, and sends "
         "each pserver its share."},

    {OPTION("lr-schedule", ENUM, optimizer.lr_schedule), .group = "Schedule",
     CHOICES("constant", "exponential", "linear", "cosine", "plateau"), .fallback = "constant",
     .agreed = true,
     .help = "How both learning rates fall. exponential: after every --lr-decay-steps. linear and "
             "cosine: to 0 at the last step. plateau: whenever an evaluation on --dev does not "
             "improve."},
    {OPTION("lr-decay-steps", INTEGER, optimizer.lr_decay_steps), .fallback = "10000", .min = 1,
     .max = 1e15, .agreed = true, .help = "The steps between exponential decays."},
    {OPTION("lr-decay-rate", NUMBER, optimizer.lr_decay_rate), .derived = "0.999; for plateau 0.1",
     .max = 1, .agreed = true, .help = "What a decay multiplies by."},
    {OPTION("warmup-proportion", NUMBER, optimizer.warmup_proportion), .fallback = "0", .max = 1,
     .agreed = true, .help = "The share of the steps over which the rates first rise from 0."},

    {OPTION("validation-steps", INTEGER, evaluation.validation_steps), .group = "Evaluation",
     .derived = "none", .min = 1, .max = COUNT_MAX, .agreed = true,
     .help = "Evaluate on --dev after every so many steps, as well as after each epoch."},
    {OPTION("metric", ENUM, evaluation.metric),
     CHOICES("auc", "logloss", "simple_accuracy", "group_auc", "rmse", "mae", "recall"),
     .fallback = "auc", .agreed = true,
     .help = "What makes an evaluation, or a point of a grid, the best. Unless it is given, a "
             "regression head goes by rmse, and a retrieval head by recall."},
    {OPTION("metric-head", TEXT, evaluation.metric_head), .placeholder = "NAME",
     .derived = "the first that has the metric", .warns_bare = true,
     .help = "The head of a model file that --metric is of."},
    {OPTION("group-by", TEXT, evaluation.group_by), .placeholder = "NAME", .agreed = true,
     .help = "Also report the mean AUC within the values of this column, such as a user id."},
    {OPTION("early-stop", INTEGER, evaluation.early_stop), .derived = "never", .min = 1, .max = 1e9,
     .agreed = true,
     .help = "End the job after so many evaluations with no improvement. The best model is the one "
             "tested and kept."},
    {OPTION("progressive-window", INTEGER, evaluation.progressive_window),
     .derived = "100000 for a pipe, else 0", .max = 1e7,
     .help = "Report the AUC and log loss of the chief's latest so many examples, as they were "
             "scored before being trained on."},

    {OPTION("mode", ENUM, cluster.mode), .group = "Mode",
     CHOICES("sync", "async", "half-async", "geo"), .fallback = "sync", .agreed = true,
     .help = "How the trainers keep in step."},
    {OPTION("slices", INTEGER, cluster.slices), .derived = "trainers x threads", .min = 1,
     .max = SLICES_MAX, .agreed = true,
     .help = "The parts that a step's batch is cut into. With the same count, every cluster and "
             "a single process give the same model, bit for bit."},
    {OPTION("staleness-control", ENUM, cluster.staleness_control), CHOICES("auto", "none"),
     .fallback = "auto", .warns_bare = true,
     .help =
         "Outside sync mode, auto lets few batches be in flight while the model is new, and more "
         "as it settles, and shortens the steps of stale gradients. Without it, many trainers can "
         "ruin a model."},
    {OPTION("max-staleness", INTEGER, cluster.max_staleness), .derived = "no limit", .min = 1,
     .max = 1e15, .agreed = true,
     .help = "Outside sync mode, the most batches that a trainer may be ahead of the slowest one "
             "that is alive and has data left."},
    {OPTION("geo-steps", INTEGER, communicator.geo_steps), .fallback = "100", .min = 1, .max = 1e9,
     .help = "In geo mode, the batches that a trainer trains on between two pushes."},
    {OPTION("geo-cache-rows", INTEGER, communicator.geo_cache_rows), .fallback = "10000000",
     .min = 1, .max = 1e9,
     .help = "In geo mode, the most embeddings that a trainer keeps. Past that it pushes, and "
             "drops them with their optimizer state."},

    {OPTION("send-queue-size", INTEGER, communicator.send_queue_size),
     .group = "Communicator (async mode)", .derived = "2 x threads", .min = 1, .max = 4096, KNOB,
     .help = "The batches whose gradients may be on their way. With that many, the training "
             "threads wait. It is raised to --max-merge-var-num if it is less."},
    {OPTION("max-merge-var-num", INTEGER, communicator.max_merge_var_num), .derived = "threads",
     .min = 1, .max = 4096, KNOB, .help = "The most batches merged into one push."},
    {OPTION("send-wait-times", INTEGER, communicator.send_wait_times), .fallback = "5", .max = 1e5,
     KNOB, .help = "A partial merge goes out after this many times 10 ms with nothing new."},
    {OPTION("is-sgd-optimizer", SWITCH, communicator.is_sgd_optimizer),
     .derived = "true if both optimizers are sgd", KNOB,
     .help = "true: a merge is the sum of the batches' gradients. false: their mean."},
    {OPTION("independent-recv-thread", SWITCH, communicator.independent_recv_thread),
     .fallback = "true", KNOB,
     .help =
         "true: a thread of its own pulls the dense weights. false: every push brings them back."},
    {OPTION("min-send-grad-num-before-recv", INTEGER, communicator.min_send_grad_num_before_recv),
     .alias = "max-send-grad-num-before-recv", .derived = "threads", .min = 1, .max = 1e9, KNOB,
     .help = "That thread pulls once so many batches have been sent."},
    {OPTION("merge-sparse-grad", SWITCH, communicator.merge_sparse_grad), .fallback = "true", KNOB,
     .help = "false: the training thread sends the embeddings' gradients itself, unmerged."},
    {OPTION("thread-pool-size", INTEGER, communicator.thread_pool_size), .fallback = "5", .min = 1,
     .max = 64, KNOB, .help = "The most merged pushes in flight."},
    {OPTION("fake-rpc", SWITCH, communicator.fake_rpc), .fallback = "false", KNOB,
     .help = "Queue and merge but send nothing, to profile a trainer. Nothing is learnt."},

    {OPTION("endpoints", ADDRESSES, cluster.endpoints), .group = "Cluster",
     .placeholder = "HOST:PORT,...",
     .help = "Every pserver's address, in the same order everywhere. Without it a trainer works "
             "alone."},
    {OPTION("pservers", INTEGER, cluster.pservers), .fallback = "0", .max = SERVERS_MAX,
     .help = "How many pservers sounder run starts."},
    {OPTION("trainers", INTEGER, cluster.trainers), .fallback = "1", .min = 1, .max = TRAINERS_MAX,
     .agreed = true, .help = "How many trainers the job has."},
    {OPTION("server-id", INTEGER, cluster.server_id), .derived = "that of --current-endpoint, or 0",
     .max = SERVERS_MAX - 1, .help = "This pserver's position in --endpoints, from 0."},
    {OPTION("trainer-id", INTEGER, cluster.trainer_id), .fallback = "0", .max = TRAINERS_MAX - 1,
     .help = "This trainer's number, from 0."},
    {OPTION("threads", INTEGER, cluster.threads), .fallback = "1", .min = 1, .max = THREADS_MAX,
     .help =
         "Compute threads in each trainer. predict and serve use every core unless this is given."},
    {OPTION("server-threads", INTEGER, cluster.server_threads),
     .derived = "the cores, from 2 to 16; sounder run shares them among its pservers", .min = 1,
     .max = THREADS_MAX,
     .help = "Threads that serve requests in each pserver. As many share a large sync update."},
    {OPTION("job-name", TEXT, cluster.job_name), .placeholder = "NAME", .fallback = "sounder",
     .help = "A process with another name is turned away."},
    {OPTION("listen", ADDRESS, cluster.listen), .placeholder = "HOST:PORT",
     .derived = "its entry in --endpoints",
     .help = "Where a pserver listens, or sounder serve for gRPC."},
    {OPTION("keep-serving", SWITCH, cluster.keep_serving), .fallback = "false",
     .help = "A pserver answers pulls after the job is done, until it is stopped."},
    {OPTION("peer-timeout", NUMBER, cluster.peer_timeout_s), .placeholder = "SECONDS",
     .fallback = "180", .min = 1, .max = 1e9,
     .help = "How long to wait for another process, or for input from a pipe."},
    {OPTION("min-trainers", INTEGER, cluster.min_trainers), .derived = "--trainers", .min = 1,
     .max = TRAINERS_MAX, .warns_bare = true,
     .help = "While this many trainers are left, a lost one's slices pass to them."},
    {OPTION("rejoin-seconds", NUMBER, cluster.rejoin_s), .placeholder = "SECONDS", .fallback = "30",
     .max = 1e9, .warns_bare = true,
     .help = "With --min-trainers, how long a trainer may be silent before it counts as lost."},
    {OPTION("trainer-command", TEXT, launch.trainer_command), .placeholder = "COMMAND",
     .warns_bare = true,
     .help = "A program of your own that trains through libsounder or sounder.torch, with its "
             "arguments. Each trainer becomes it, and hands it the options as variables."},
    {OPTION("parent-pid", INTEGER, launch.parent_pid), .placeholder = "PID", .fallback = "0",
     .max = INT32_MAX, .flag_only = true,
     .help = "Die when the parent process, which has this id, dies. sounder run sets it."},

    {OPTION("token-file", TEXT, access.token_file), .group = "Access", .placeholder = "FILE",
     .help =
         "A shared secret of at least 16 characters, which every call to a pserver must bring."},
    {OPTION("tls-cert", TEXT, access.tls_cert), .placeholder = "FILE",
     .help = "This process's certificate for mutual TLS, as PEM. A pserver's names its host in "
             "--endpoints."},
    {OPTION("tls-key", TEXT, access.tls_key), .placeholder = "FILE", .help = "Its private key."},
    {OPTION("tls-ca", TEXT, access.tls_ca), .placeholder = "FILE",
     .help = "The authority that signs the certificates of the job's members."},
    {OPTION("tls-own-name", SWITCH, access.tls_own_name), .fallback = "false",
     .help = "Expect the pservers to have the name in this process's own certificate, not that in "
             "--endpoints. sounder run sets it for a job on loopback."},
    {OPTION("insecure", SWITCH, access.insecure), .fallback = "false",
     .help = "With neither, still listen beyond loopback, where anyone who reaches the port can "
             "read and change the model."},

    {OPTION("launcher", ENUM, launch.launcher), .group = "sounder run on several hosts",
     CHOICES("auto", "none", "slurm", "mpi", "kubernetes"), .fallback = "auto",
     .help = "Become the one daemon that the launcher's rank stands for: first the pservers, then "
             "the trainers."},
    {OPTION("role", ENUM, launch.role), CHOICES("any", "pserver", "trainer"), .fallback = "any",
     .help = "Become that one daemon."},
    {OPTION("current-endpoint", ADDRESS, cluster.current_endpoint), .placeholder = "HOST:PORT",
     .help = "A pserver's own entry in --endpoints, in place of --server-id."},
    {OPTION("node-ips", TEXT, launch.node_ips), .placeholder = "HOST,...",
     .help = "The job's hosts. Start this one's trainers and, unless --endpoints is set, its "
             "pserver. Under a launcher it only says where the ranks are."},
    {OPTION("node-id", INTEGER, launch.node_id), .derived = "that of --current-node-ip",
     .max = TRAINERS_MAX - 1, .help = "This host's position in --node-ips, from 0."},
    {OPTION("current-node-ip", TEXT, launch.current_node_ip), .placeholder = "HOST",
     .help = "This host's entry in --node-ips."},
    {OPTION("nproc-per-node", INTEGER, launch.nproc_per_node), .fallback = "1", .min = 1,
     .max = TRAINERS_MAX, .help = "The trainers on each of those hosts."},
    {OPTION("port", INTEGER, launch.port), .fallback = "7164", .min = 1, .max = 65535,
     .help = "Where addresses are worked out, the port of each host's first pserver. Its others "
             "follow."},

    {OPTION("checkpoints", TEXT, saving.checkpoints), .group = "Checkpoints", .placeholder = "DIR",
     .help =
         "Save the job here as it goes, when it is stopped and at its end. If the folder holds a "
         "checkpoint, resume from it. Every pserver must reach the same folder."},
    {OPTION("continue-from", TEXT, saving.continue_from), .placeholder = "DIR",
     .help = "Start this job, with its own data and rates, from all the state in another job's "
             "checkpoint. Every pserver reads it, and none changes it."},
    {OPTION("change-columns", SWITCH, saving.change_columns), .fallback = "false",
     .help = "Let the continued job add columns, which change no prediction until they are "
             "trained, and drop others."},
    {OPTION("export", TEXT, saving.export), .placeholder = "FILE", .warns_bare = true,
     .help = "Write the final model here as sounder export would, if it passes the gates. It needs "
             "no --checkpoints."},
    {OPTION("save-steps", INTEGER, saving.save_steps), .derived = "none", .min = 1,
     .max = COUNT_MAX,
     .help = "Save after every so many steps; outside sync mode, batches of the chief."},
    {OPTION("save-seconds", NUMBER, saving.save_seconds), .placeholder = "SECONDS",
     .fallback = "600", .min = 0.001, .max = 1e9,
     .help = "Save when this long has passed since the last save."},
    {OPTION("keep-checkpoints", INTEGER, saving.keep_checkpoints), .fallback = "3", .min = 1,
     .max = 1e9,
     .help =
         "How many of the newest checkpoints are kept, beside the best and any that ended a job."},
    {OPTION("incremental", SWITCH, saving.incremental), .fallback = "false", .warns_bare = true,
     .help = "Write only what has changed since the last save, or since --continue-from. Each "
             "checkpoint links to the older files that it needs."},
    {OPTION("publish", TEXT, saving.publish), .placeholder = "DIR", .warns_bare = true,
     .help = "Write the weights here for serving: a base and then deltas, and at the end the final "
             "model. With a gate, only that. Every pserver must reach the same folder."},
    {OPTION("publish-steps", INTEGER, saving.publish_steps), .derived = "none", .min = 1,
     .max = COUNT_MAX, .warns_bare = true,
     .help = "Publish after every so many steps; outside sync mode, batches of the chief."},
    {OPTION("publish-seconds", NUMBER, saving.publish_seconds), .placeholder = "SECONDS",
     .fallback = "60", .min = 0.001, .max = 1e9, .warns_bare = true,
     .help = "Publish when this long has passed since the last publication."},
    {OPTION("max-restarts", INTEGER, launch.max_restarts), .fallback = "3", .max = 1e9,
     .help = "With --checkpoints, how many crashed processes sounder run starts again."},

    {OPTION("memory-limit", BYTES, cluster.memory_limit), .group = "Tables", .placeholder = "SIZE",
     .derived = "none", .min = 1 << 20, .max = 0x1p50,
     .help = "The most memory that each pserver's weights, state and indexes may take, such as "
             "512M. To stay within it, it evicts the embeddings that have been idle longest."},
    {OPTION("admit-count", INTEGER, optimizer.admit_count), .fallback = "1", .min = 1, .max = 255,
     .agreed = true,
     .help = "Store an embedding only once its id has been in about so many updates."},
    {OPTION("admit-sketch", BYTES, optimizer.admit_sketch), .placeholder = "SIZE",
     .fallback = "16M", .min = 16 << 10, .max = 1 << 30, .agreed = true,
     .help = "The memory that counts those for each table, over all pservers. It remembers about "
             "one id for every 2 bytes."},
    {OPTION("row-ttl-steps", INTEGER, optimizer.row_ttl_steps), .derived = "never", .min = 1,
     .max = 1e9, .agreed = true,
     .help = "Drop an embedding that has had no update for so many steps."},

    {OPTION("wait-for", TEXT, launch.wait_for), .group = "Gates", .placeholder = "PATH",
     .help = "Start only once this exists, such as the data's _SUCCESS."},
    {OPTION("wait-seconds", NUMBER, launch.wait_seconds), .placeholder = "SECONDS",
     .fallback = "3600", .max = 1e9, .help = "Exit 1 if that takes longer."},
    {OPTION("min-auc", NUMBER, evaluation.min_auc), .derived = "none", .max = 1,
     .help = "Exit 2 if the AUC on --test is below this."},
    {OPTION("min-calibration", NUMBER, evaluation.min_calibration), .derived = "none", .max = 1e9,
     .help = "Likewise for the calibration."},
    {OPTION("max-calibration", NUMBER, evaluation.max_calibration), .derived = "none", .min = 1e-9,
     .max = 1e9, .help = "Exit 2 if the calibration is above this."},

    {OPTION("precision", ENUM, model.precision), .group = "Speed", CHOICES("fp32", "bf16"),
     .fallback = "fp32", .agreed = true,
     .help = "bf16 rounds the inputs of the matrix products, pulled weights and, outside sync "
             "mode, pushed gradients. The stored weights and evaluation stay fp32."},
    {OPTION("device", ENUM, training.device), CHOICES("cpu", "cuda"), .fallback = "cpu",
     .help = "Where a trainer, or predict, computes. The trainers of a host take a GPU each."},
    {OPTION("cpu-level", NAME, training.cpu_level),
     CHOICES("auto", "portable", "avx2", "avx512", "avx512-bf16"), .fallback = "auto",
     .help = "Pins the vector and OpenBLAS kernels, so that mixed CPUs give the same bits."},

    {OPTION("summary", TEXT, reporting.summary), .group = "Output", .placeholder = "FILE",
     .help = "Write the job's results here, as JSON."},
    {OPTION("loss-log", TEXT, reporting.loss_log), .placeholder = "FILE",
     .help = "Write each step's number and loss here."},
    {OPTION("log-steps", INTEGER, reporting.log_steps), .alias = "skip-steps",
     .derived = "a bar on a terminal, else every 5 s", .min = 1, .max = COUNT_MAX,
     .help = "Log progress every so many steps."},
    {OPTION("log-dir", TEXT, reporting.log_dir), .placeholder = "DIR",
     .help = "Also keep each process's log here, as JOB-NAME.trainer-0.log and so on."},
    {OPTION("report", TEXT, reporting.report), .placeholder = "FILE",
     .help = "Write an HTML page of the results, curves and options here."},
    {OPTION("curves", TEXT, reporting.curves), .placeholder = "FILE",
     .help = "Write the figures behind that page here, as JSON."},
    {OPTION("tensorboard", TEXT, reporting.tensorboard), .placeholder = "DIR",
     .help = "Write event files for TensorBoard here."},
    {OPTION("metrics-listen", ADDRESS, reporting.metrics_listen), .placeholder = "HOST:PORT",
     .help = "Serve Prometheus's /metrics and /healthz here. In a job file or for sounder run, "
             "that is the first of the ports: the pservers' and then the trainers'."},
    {OPTION("verbose", SWITCH, reporting.verbose), .fallback = "false",
     .help = "Log the options that were given, and progress every second."},

    {OPTION("do-train", SWITCH, launch.do_train), .group = "Launch scripts", .fallback = "true",
     .help = "false means --steps 0."},
    {OPTION("do-val", SWITCH, launch.do_val), .fallback = "true", .help = "false ignores --dev."},
    {OPTION("do-test", SWITCH, launch.do_test), .fallback = "true",
     .help = "false ignores --test."},
    {OPTION("is-distributed", SWITCH, launch.is_distributed), .fallback = "true",
     .help = "false runs in one process, whatever the cluster's options say."},
    {OPTION("use-cuda", SWITCH, launch.use_cuda), .fallback = "false",
     .help = "true means --device cuda."},

    {OPTION("auto", SWITCH, tool.automatic), .group = "Tuning", .fallback = "false",
     .warns_bare = true,
     .help =
         "sounder run chooses the columns' roles, the model, its rates and its epochs by trials "
         "on --dev or --dev-share, and prints them as a job file. Given options stay."},

    {OPTION("grid", PATHS, tool.grid), .group = "sounder grid", .placeholder = "NAME=A,B",
     .warns_bare = true,
     .help = "The values to try for any option; give it once for each. A value with commas goes in "
             "brackets: hidden=[64,32],[128,64]."},
    {OPTION("grid-bsz", TEXT, tool.grid_bsz), .placeholder = "N,...", .derived = "--batch-size",
     .help = "The batch sizes to try."},
    {OPTION("grid-epoch", TEXT, tool.grid_epoch), .placeholder = "N,...", .derived = "--epochs",
     .help = "The epoch counts to try with each."},
    {OPTION("grid-lr", TEXT, tool.grid_lr), .placeholder = "X,...", .derived = "--lr",
     .help = "The learning rates to try with each of those."},
    {OPTION("grid-dir", TEXT, tool.grid_dir), .placeholder = "DIR", .derived = "JOB-NAME-grid",
     .help = "Where each point gets a folder, for its job file, log, results and model."},

    {OPTION("delta", NUMBER, tool.delta), .group = "sounder compare", .fallback = "1e-5",
     .max = 1e300, .help = "The most that two losses of one step may differ by."},
    {OPTION("cluster-auc-delta", NUMBER, tool.cluster_auc_delta), .derived = "off", .max = 1,
     .warns_bare = true,
     .help = "The most that the cluster's test AUC may differ from the local run's; likewise each "
             "head's AUC or recall and, as a share, its RMSE. Outside sync "
             "mode, the losses are then compared only if --delta is given."},
    {OPTION("save-baseline", TEXT, tool.save_baseline), .placeholder = "FILE",
     .help = "If the comparison passes, write its losses and AUC here."},
    {OPTION("baseline", TEXT, tool.baseline), .placeholder = "FILE",
     .help = "Also compare both runs with those saved in this file."},
    {OPTION("auc-delta", NUMBER, tool.auc_delta), .fallback = "0.005", .max = 1,
     .help = "The most that a test AUC may differ from the baseline's."},

    {OPTION("from", TEXT, tool.from),
     .group = "sounder export, predict, evaluate, serve, lookup, model, inspect and synth",
     .placeholder = "PATH",
     .help = "The model: a folder of checkpoints, one checkpoint or, except for export, an "
             "exported file. A --publish folder gives its newest version, and serve follows it."},
    {OPTION("input", PATHS, tool.input), .placeholder = "PATH,...",
     .help = "The examples for predict to score, or inspect to describe."},
    {OPTION("outputs", TEXT, tool.outputs), .placeholder = "NAME,...", .derived = "every head",
     .warns_bare = true,
     .help = "The heads, layers or features of a model file that predict prints."},
    {OPTION("keep", TEXT, tool.keep), .placeholder = "NAME,...", .warns_bare = true,
     .help = "The columns of the input, such as an id, that predict prints before each score."},
    {OPTION("http-listen", ADDRESS, tool.http_listen), .placeholder = "HOST:PORT",
     .warns_bare = true,
     .help = "Where serve listens for HTTP. With neither this nor --listen, it takes "
             "127.0.0.1:8000 for HTTP and 127.0.0.1:8001 for gRPC."},
    {OPTION("model-name", TEXT, tool.model_name), .placeholder = "NAME", .fallback = "sounder",
     .warns_bare = true, .help = "The name by which the clients of serve ask for the model."},
    {OPTION("column", TEXT, tool.column), .placeholder = "NAME", .warns_bare = true,
     .help = "The column, feature or table whose embeddings lookup prints. The values follow it."},
    {OPTION("examples", INTEGER, tool.examples), .fallback = "100000", .max = COUNT_MAX,
     .help = "How many examples synth writes, or inspect reads."},
    {OPTION("output", TEXT, tool.output), .placeholder = "FILE",
     .help =
         "The file to write. For synth it is gzip if it ends in .gz, and - is standard output."},

    {OPTION("by", TEXT, tool.by), .group = "sounder evaluate", .placeholder = "NAME",
     .warns_bare = true,
     .help = "Also give the figures for each value of this column of --test. Values that come "
             "after the first 1000 share one segment."},
    {OPTION("importance", SWITCH, tool.importance), .warns_bare = true,
     .help = "Also give the AUC that is lost when each column is shuffled."},
    {OPTION("against", TEXT, tool.against), .placeholder = "PATH", .warns_bare = true,
     .help = "Compare with this model on the same examples, with a 95% interval for the "
             "difference. Each model reads --test, which therefore cannot be a pipe."},
    {OPTION("max-auc-drop", NUMBER, tool.max_auc_drop), .derived = "none", .max = 1,
     .warns_bare = true, .help = "Exit 2 if the AUC is more than this below that of --against."},

    {OPTION("json", SWITCH, tool.json), .group = "sounder status", .flag_only = true,
     .help = "Print the status as one line of JSON."},
    {OPTION("watch", SWITCH, tool.watch), .flag_only = true,
     .help = "Print it every second, until the job ends."},

    {OPTION("config", TEXT, config), .group = "General", .placeholder = "FILE",
     .help = "A job file of KEY=value lines."},
    {OPTION("print-config", SWITCH, print_config), .flag_only = true,
     .help = "Print every option as a job file, with where its value came from, and exit."},
    {OPTION("help", SWITCH, help), .flag_only = true,
     .help = "Print examples and the main options, and exit."},
    {OPTION("version", SWITCH, version), .flag_only = true,
     .help = "Print the versions of the program, the wire and the files, and exit."},
};

const size_t OPTION_COUNT = COUNT_OF(OPTIONS);
_Static_assert(COUNT_OF(OPTIONS) <= OPTIONS_MAX, "raise OPTIONS_MAX");

static void spell_as_flag(struct span name, char flag[NAME_BYTES])
{
    size_t length = MIN(name.length, NAME_BYTES - 1);
    for (size_t i = 0; i < length; i++) {
        flag[i] = (char)(name.bytes[i] == '_' ? '-' : tolower((unsigned char)name.bytes[i]));
    }
    flag[length] = '\0';
}

static bool is_alias(const struct option *option, const char *flag)
{
    return option->alias && strcmp(option->alias, flag) == 0;
}

bool option_has_alias(const struct option *option, struct span name)
{
    char flag[NAME_BYTES];
    spell_as_flag(name, flag);
    return is_alias(option, flag);
}

const struct option *option_find(struct span name)
{
    char flag[NAME_BYTES];
    spell_as_flag(name, flag);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (strcmp(OPTIONS[i].name, flag) == 0 || is_alias(&OPTIONS[i], flag)) {
            return &OPTIONS[i];
        }
    }
    return NULL;
}

const struct option *option_named(const char *name)
{
    const struct option *option = option_find(span_of(name));
    assert(option);
    return option;
}

bool option_shapes_input(const struct option *option)
{
    const struct option *first = option;
    while (!first->group) {
        first--;
    }
    return strcmp(first->group, "Columns") == 0 ||
           option->offset == offsetof(struct job, saving.init_params) ||
           option->offset == offsetof(struct job, saving.continue_from) ||
           option->offset == offsetof(struct job, evaluation.metric_head) ||
           option->offset == offsetof(struct job, data.pipe_command);
}

const struct option *option_nearest(struct span name)
{
    char flag[NAME_BYTES];
    spell_as_flag(name, flag);
    const struct option *nearest = OPTIONS;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        bool abbreviates = strlen(flag) >= 3 && strstr(OPTIONS[i].name, flag) == OPTIONS[i].name;
        size_t distance = abbreviates ? 1 : text_distance(flag, OPTIONS[i].name);
        if (distance < least) {
            least = distance;
            nearest = &OPTIONS[i];
        }
    }
    return nearest;
}

struct variable_name option_variable(const struct option *option)
{
    struct variable_name variable;
    text_format(variable.text, sizeof variable.text, VARIABLE_PREFIX "%s", option->name);
    for (char *c = variable.text; *c; c++) {
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    }
    return variable;
}
