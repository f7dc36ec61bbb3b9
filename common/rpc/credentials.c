#include "common/rpc/credentials.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/log.h"
#include "common/base/text_file.h"

enum {
    FILE_BYTES_MAX = 1 << 20
};

/* The path is not repeated: a user may have given the secret itself in its place. */
static char *read_file(const char *option, const char *path, bool secret, struct error *error)
{
    char *text = text_file_read(path, FILE_BYTES_MAX, error);
    struct stat status;
    if (!text) {
        error->status = STATUS_INVALID;
        error_prefix(error, "cannot read the file of %s", option);
    } else if (secret && stat(path, &status) == 0 && (status.st_mode & S_IROTH)) {
        log_warning("every user of this host can read %s", path);
    }
    return text;
}

static bool read_token(struct credentials *credentials, const char *path, struct error *error)
{
    char *text = read_file("--token-file", path, true, error);
    TRY(text);
    struct span token = span_trim(span_of(text));
    bool ok = token.length >= TOKEN_BYTES_MIN && token.length <= TOKEN_BYTES_MAX;
    for (size_t i = 0; i < token.length; i++) {
        ok &= token.bytes[i] >= ' ' && token.bytes[i] <= '~';
    }
    if (!ok) {
        error_set(error, STATUS_INVALID,
                  "%s must hold one line of %d to %d ASCII characters; make one with: openssl rand "
                  "-hex 32",
                  path, TOKEN_BYTES_MIN, TOKEN_BYTES_MAX);
    } else if (asprintf(&credentials->authorization, "Bearer %.*s", (int)token.length,
                        token.bytes) < 0) {
        credentials->authorization = NULL;
        ok = FAIL(error, STATUS_FAILED, "out of memory");
    }
    free(text);
    return ok;
}

static STACK_OF(X509) * certificates_in(const char *text)
{
    STACK_OF(X509) *list = sk_X509_new_null();
    BIO *input = BIO_new_mem_buf(text, -1);
    for (X509 *next; list && (next = PEM_read_bio_X509(input, NULL, NULL, ""));) {
        sk_X509_push(list, next);
    }
    BIO_free(input);
    return list;
}

/* X509_V_OK, or why the first of the chain does not serve a client. */
static int verify_as_client(STACK_OF(X509) * chain, STACK_OF(X509) * authorities)
{
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    int outcome = X509_V_ERR_OUT_OF_MEM;
    if (context && X509_STORE_CTX_init(context, NULL, sk_X509_value(chain, 0), chain)) {
        X509_STORE_CTX_set0_trusted_stack(context, authorities);
        X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_CLIENT);
        outcome = X509_verify_cert(context) == 1 ? X509_V_OK : X509_STORE_CTX_get_error(context);
    }
    X509_STORE_CTX_free(context);
    return outcome;
}

/* The first of its alternative names, or else its common name. */
static void read_name(X509 *certificate, char name[ADDRESS_BYTES])
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name,
                              ADDRESS_BYTES);
    for (int i = sk_GENERAL_NAME_num(names); i-- > 0;) {
        int type;
        const ASN1_STRING *value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
        if (type == GEN_DNS) {
            text_format(name, ADDRESS_BYTES, "%.*s", value->length, value->data);
            name[0] = (char)(name[0] == '*' ? 'a' : name[0]);
        } else if (type == GEN_IPADD && (value->length == 4 || value->length == 16)) {
            inet_ntop(value->length == 4 ? AF_INET : AF_INET6, value->data, name, ADDRESS_BYTES);
        }
    }
    GENERAL_NAMES_free(names);
}

/* Every member calls pserver 0, so every certificate must be good for a client. */
static bool check_pem(STACK_OF(X509) * chain, STACK_OF(X509) * authorities, const EVP_PKEY *key,
                      const struct access_settings *access, struct error *error)
{
    if (sk_X509_num(chain) <= 0 || sk_X509_num(authorities) <= 0) {
        return FAIL(error, STATUS_INVALID, "%s holds no PEM certificate",
                    sk_X509_num(chain) <= 0 ? access->tls_cert : access->tls_ca);
    }
    if (!key) {
        return FAIL(error, STATUS_INVALID, "%s holds no PEM key, or one with a passphrase",
                    access->tls_key);
    }
    if (X509_check_private_key(sk_X509_value(chain, 0), key) != 1) {
        return FAIL(error, STATUS_INVALID, "%s is not the key of %s", access->tls_key,
                    access->tls_cert);
    }
    int outcome = verify_as_client(chain, authorities);
    if (outcome != X509_V_OK) {
        return FAIL(error, STATUS_DENIED,
                    "the certificate %s would be refused, as a client's under %s: %s",
                    access->tls_cert, access->tls_ca, X509_verify_cert_error_string(outcome));
    }
    return true;
}

static bool check_tls(struct credentials *credentials, const struct access_settings *access,
                      struct error *error)
{
    STACK_OF(X509) *chain = certificates_in(credentials->cert);
    STACK_OF(X509) *authorities = certificates_in(credentials->ca);
    BIO *input = BIO_new_mem_buf(credentials->key, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    bool ok = check_pem(chain, authorities, key, access, error);
    if (ok && access->tls_own_name) {
        read_name(sk_X509_value(chain, 0), credentials->peer_name);
    }
    EVP_PKEY_free(key);
    BIO_free(input);
    sk_X509_pop_free(authorities, X509_free);
    sk_X509_pop_free(chain, X509_free);
    ERR_clear_error();
    return ok;
}

bool credentials_read(struct credentials *credentials, const struct access_settings *access,
                      struct error *error)
{
    *credentials = (struct credentials){0};
    /* gRPC's threads may still be in OpenSSL when the process exits, so it must free nothing then.
     */
    if (access->tls_cert) {
        OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    }
    if (access->token_file) {
        TRY(read_token(credentials, access->token_file, error));
    }
    if (access->tls_cert) {
        credentials->cert = read_file("--tls-cert", access->tls_cert, false, error);
        TRY(credentials->cert);
        credentials->key = read_file("--tls-key", access->tls_key, true, error);
        TRY(credentials->key);
        credentials->ca = read_file("--tls-ca", access->tls_ca, false, error);
        TRY(credentials->ca);
        TRY(check_tls(credentials, access, error));
    }
    return true;
}

void credentials_close(struct credentials *credentials)
{
    free(credentials->authorization);
    free(credentials->cert);
    free(credentials->key);
    free(credentials->ca);
}

/* Digests are compared, so that the token's length does not show either. */
bool credentials_admit(const struct credentials *credentials, struct span authorization,
                       struct error *error)
{
    if (!credentials->authorization) {
        return true;
    }
    if (authorization.length == 0) {
        return FAIL(error, STATUS_DENIED,
                    "this server needs the job's token; give --token-file, or send it as "
                    "\"authorization: Bearer TOKEN\"");
    }
    unsigned char ours[SHA256_DIGEST_LENGTH];
    unsigned char theirs[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)credentials->authorization,
                strlen(credentials->authorization), ours) ||
        !SHA256((const unsigned char *)authorization.bytes, authorization.length, theirs) ||
        CRYPTO_memcmp(ours, theirs, sizeof ours) != 0) {
        return FAIL(error, STATUS_DENIED,
                    "the token is wrong; --token-file must hold the same everywhere");
    }
    return true;
}
