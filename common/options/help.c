/* Each page must fit in 70 lines of 100 columns. */
#include "common/options/help.h"

#include "common/options/print.h"

/* `options` has a line for each: its name alone, for the first sentence of its row in the table, or
 * "name text" where that does not suit this command. A line that ends in a colon is a heading. */
struct page {
    const char *command;
    const char *examples;
    const char *options;
};

#define DATA                                                                \
    "Data:\ntrain\n"                                                        \
    "dev\n"                                                                 \
    "test\n"                                                                \
    "label The column to predict, if it is not called label, click or y.\n" \
    "dense\n"
#define MODEL "Model and training:\nmodel The model: a built-in one, or a file of your own.\ndim\n"
#define BATCH "batch-size The examples behind one gradient.\n"
#define RATES                                      \
    "lr The learning rate of the dense weights.\n" \
    "sparse-lr The learning rate of the embeddings.\n"
#define KEEPING                                                         \
    "Results:\nexport Write the final model here, as one file.\n"       \
    "checkpoints Save the job here as it goes, and resume from here.\n" \
    "publish Write the weights here as they change, for sounder serve.\nsummary\nreport\n"
#define FROM "from An exported file, a checkpoint, or a folder of them or of --publish.\n"
#define CORES "threads How many threads score. Default: every core.\n"
#define READING                                                                             \
    "columns\npipe-command A shell command that turns each file into text.\nmax-bad-lines " \
    "How many bad lines may be skipped: a count, or a share.\n"
#define ACCESS                                                               \
    "Access:\ntoken-file A file with a secret that every call must bring.\n" \
    "tls-cert This process's certificate for mutual TLS, as PEM.\ntls-key\ntls-ca\n"
#define INSECURE "insecure Listen beyond loopback with neither a token nor TLS.\n"
#define ENDPOINTS "endpoints Every pserver's address, in the same order everywhere.\n"

static const struct page PAGES[] = {
    {"run",
     "sounder run --train train.csv --test test.csv --export model.safetensors\n"
     "sounder run --train train.csv --test test.csv --auto --report report.html\n"
     "sounder run --train train.csv --pservers 2 --trainers 2 --checkpoints saved\n",
     DATA "dev-share\nignore\n" MODEL "hidden\n"
          "auto Choose the columns' roles, the model and its rates by trials.\n" BATCH
          "epochs\n" RATES "l2\nearly-stop\n" KEEPING
          "Cluster:\npservers\ntrainers\nthreads\nmode\nconfig\n"},
    {"trainer",
     "trainer --train train.csv --test test.csv --export model.safetensors\n"
     "trainer --train train.csv --endpoints localhost:7164 --trainers 2 --trainer-id 1\n",
     DATA MODEL BATCH "epochs\n" RATES KEEPING "Cluster:\n" ENDPOINTS
                      "trainers\ntrainer-id\nthreads\nmode\nconfig\n" ACCESS},
    {"pserver",
     "pserver --endpoints localhost:7164,localhost:7165 --server-id 0 --trainers 2\n"
     "pserver --endpoints localhost:7164 --checkpoints saved --memory-limit 8G\n",
     "Cluster:\n" ENDPOINTS "server-id\ntrainers\nlisten Where to listen, if not on its entry in "
     "--endpoints.\nserver-threads\nkeep-serving\nconfig\n"
     "Storage:\ncheckpoints The job's folder of checkpoints, which every pserver must reach.\n"
     "publish Likewise for the weights that are published.\nmemory-limit\n" ACCESS INSECURE
     "Monitoring:\nmetrics-listen\nlog-dir\n"},
    {"compare",
     "sounder compare --train train.csv --steps 5 --delta 1e-5\n"
     "sounder compare --train train.csv --test test.csv --mode async --cluster-auc-delta 0.01\n",
     "Comparison:\ndelta\ncluster-auc-delta The most that the two test AUCs may differ by.\n"
     "save-baseline\nbaseline\nauc-delta\nreport\n" DATA MODEL BATCH
     "steps Stop after this many steps.\n"
     "Cluster:\npservers The cluster's pservers. Default: 2.\n"
     "trainers The cluster's trainers. Default: 2.\nthreads\nmode\nconfig\n"},
    {"grid",
     "sounder grid --train train.csv --dev dev.csv --grid dim=4,16 --grid sparse-lr=0.02,0.1\n"
     "sounder grid --train train.csv --dev dev.csv --grid-bsz 128,512 --grid-epoch 1,2\n",
     "Search:\ngrid\ngrid-bsz\ngrid-epoch\ngrid-lr\ngrid-dir\nmetric\nreport\n" DATA
     "dev-share\n" MODEL "early-stop\nCluster:\npservers\ntrainers\nthreads\nconfig\n"},
    {"evaluate",
     "sounder evaluate --from model.safetensors --test test.csv\n"
     "sounder evaluate --from model.safetensors --test test.csv --by site --importance\n"
     "sounder evaluate --from saved --test test.csv --against model.safetensors --max-auc-drop "
     "0.002\n",
     "Options:\n" FROM
     "test The labelled examples to judge the model on. With --against, not a pipe.\n"
     "by Also give the figures for each value of this column, up to the first 1000 seen.\n"
     "importance\nagainst\n"
     "max-auc-drop\nsummary Write the figures here, as JSON.\n"
     "report Write them here as an HTML page, with each head's curves.\n" CORES READING},
    {"predict",
     "sounder predict --from model.safetensors --input test.csv\n"
     "sounder predict --from saved --input test.csv --keep site --output scores.tsv\n",
     "Options:\n" FROM "input The examples to score: files, folders or globs.\n"
     "output Write the scores here, and not to standard output.\nkeep\noutputs\n" CORES
     "device Where to compute.\n" READING},
    {"serve",
     "sounder serve --from model.safetensors\n"
     "sounder serve --from published --http-listen 127.0.0.1:8000 --model-name clicks\n",
     "Options:\n" FROM "http-listen\nlisten Where serve listens for gRPC.\nmodel-name\n" CORES
     "metrics-listen\nconfig\n" ACCESS INSECURE},
    {"export", "sounder export --from saved --output model.safetensors\n",
     "Options:\nfrom A checkpoint, or a folder of them or of --publish.\noutput\n"},
    {"lookup", "sounder lookup --from model.safetensors --column site news shop\n",
     "Options:\n" FROM "column\n"},
    {"inspect",
     "sounder inspect train.csv\nsounder inspect train.csv --label click --dense price\n",
     "Options:\nformat\nlabel\npositive\ndense\ncategorical\nmulti\nignore\ncolumns\nseparator\n"
     "missing\npipe-command\nmodel A model file, whose columns are then shown.\n"
     "examples How many examples to read.\n"},
    {"model",
     "sounder model dcn --dim 16 --cross-layers 3\nsounder model --from model.safetensors\n",
     "Options:\n" FROM "dim\nhidden\ncross-layers\nbottom-hidden The widths of dlrm's layers over "
     "the numeric features.\n"},
    {"status",
     "sounder status --endpoints localhost:7164\nsounder status --endpoints localhost:7164 --json "
     "--watch\n",
     "Options:\n" ENDPOINTS "json\nwatch\nconfig\n" ACCESS},
    {"synth",
     "sounder synth --examples 10000 --output train.tsv\n"
     "sounder synth --examples 2000 --output test.tsv.gz --seed 2\n",
     "Options:\nexamples How many examples to write.\n"
     "output The file to write: gzip if it ends in .gz, and - is standard output.\n"
     "seed Decides the examples.\n"},
    {"checkpoint", "sounder checkpoint list saved\nsounder checkpoint verify saved\n", ""},
    {"options", "sounder options\nsounder options checkpoint\n", ""},
};

/* A default that takes many words is left to sounder options. */
static void print_main_option(struct span line)
{
    enum {
        SHORT_DEFAULT = 16
    };
    struct span name;
    span_next_word(&line, &name);
    struct value_text word;
    text_format(word.text, sizeof word.text, "%.*s", (int)name.length, name.bytes);
    const struct option *option = option_named(word.text);
    struct span text = span_trim(line);
    if (text.length == 0) {
        const char *stop = strstr(option->help, ". ");
        text = stop ? (struct span){option->help, (size_t)(stop + 1 - option->help)}
                    : span_of(option->help);
    }
    struct help_text help;
    text_format(help.text, sizeof help.text, "%.*s", (int)text.length, text.bytes);
    const char *usual = option->derived ? option->derived : option->fallback;
    if (usual && strlen(usual) <= SHORT_DEFAULT && option->type != OPTION_SWITCH &&
        !strstr(help.text, "Default:")) {
        text_append(help.text, sizeof help.text, " Default: %s.", usual);
    }
    print_option(option, help.text);
}

void help_print(const char *command, const char *usage)
{
    struct page page = {command, "", ""};
    for (size_t i = 0; i < COUNT_OF(PAGES); i++) {
        if (strcmp(PAGES[i].command, command) == 0) {
            page = PAGES[i];
        }
    }
    puts("Examples:");
    for (struct span rest = span_trim(span_of(page.examples)), line;
         span_split(&rest, '\n', &line);) {
        printf("  %.*s\n", (int)line.length, line.bytes);
    }
    printf("\n%s", usage);
    if (!*page.options) {
        return;
    }
    for (struct span rest = span_trim(span_of(page.options)), line;
         span_split(&rest, '\n', &line);) {
        if (line.bytes[line.length - 1] == ':') {
            printf("\n%.*s\n", (int)line.length, line.bytes);
        } else {
            print_main_option(line);
        }
    }
    puts("\nThese are the main options. `sounder options` lists them all, and `sounder options "
         "WORD` those\nthat mention WORD. Each can also be a variable or a job file's key, such as "
         "SOUNDER_BATCH_SIZE.");
}
