#include "server/tls_settings.h"

static bool check(const struct settings *settings, struct failure *failure)
{
    if (settings->tls_port && !settings->tls_cert_file[0]) {
        return fail(failure, "tls-port needs tls-cert-file and tls-key-file");
    }
    if (!settings->tls_cert_file[0] != !settings->tls_key_file[0]) {
        return fail(failure, "tls-cert-file and tls-key-file must be set together");
    }
    if (!settings->tls_client_cert_file[0] != !settings->tls_client_key_file[0]) {
        return fail(failure, "tls-client-cert-file and tls-client-key-file must be set together");
    }
    /* The system's authorities would vouch for anyone who has a public certificate. */
    bool verifies =
        settings->tls_replication || settings->tls_auth_clients != TLS_CLIENTS_UNCHECKED;
    return !verifies || settings->tls_ca_cert_file[0] || settings->tls_ca_cert_dir[0] ||
           fail(failure, "%s needs tls-ca-cert-file or tls-ca-cert-dir",
                settings->tls_replication ? "tls-replication" : "tls-auth-clients");
}

bool tls_settings_load(const struct settings *settings, bool running, struct tls_context **out,
                       struct failure *failure)
{
    *out = NULL;
    if (!settings->tls_port && !settings->tls_replication) {
        return true;
    }
    struct tls_identity server = {settings->tls_cert_file, settings->tls_key_file,
                                  settings->tls_key_file_pass};
    struct tls_identity client = {settings->tls_client_cert_file, settings->tls_client_key_file,
                                  settings->tls_client_key_file_pass};
    struct tls_options options = {
        .accepts = settings->tls_port != 0,
        .dials = settings->tls_replication,
        .accepting = server,
        .dialling = client.certificate_file[0] ? client : server,
        .refuses_outdated = running,
        .authority_file = settings->tls_ca_cert_file,
        .authority_directory = settings->tls_ca_cert_dir,
        .client_check = (enum tls_client_check)settings->tls_auth_clients,
        .ignores_names = !settings->tls_verify_names,
        .protocols = settings->tls_protocols,
        .ciphers = settings->tls_ciphers,
        .ciphersuites = settings->tls_ciphersuites,
        .prefers_server_ciphers = settings->tls_prefer_server_ciphers,
        .caches_sessions = settings->tls_session_caching,
        .session_cache_size = settings->tls_session_cache_size,
        .session_seconds = settings->tls_session_cache_timeout,
    };
    *out = check(settings, failure) ? tls_context_new(&options, failure) : NULL;
    return *out != NULL;
}
