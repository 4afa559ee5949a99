#include "server/commands/acl/access.h"

#include "proto/invariant.h"
#include "server/commands/acl/state.h"
#include "server/commands/replication/replica.h"

/* Rules are kept by the rows of the main table. Each row of the Sentinel port has a namesake there.
 */
static struct attempt attempt_of(const struct client *client, const struct command *command,
                                 const struct slice *arguments, size_t count)
{
    const struct command_entry *entry =
        command_table_resolve(client->services->commands, arguments, count);
    INVARIANT(entry && (entry->command == command || client->on_sentinel_port));
    return (struct attempt){entry, arguments, count};
}

static void word_refusal(const struct user *user, const struct command *command,
                         enum denial_reason reason, enum acl_context context,
                         struct failure *refusal)
{
    static const char *const since_queued[] = {
        [DENIED_COMMAND] = "execute the command or subcommand",
        [DENIED_KEY] = "touch the specified keys",
        [DENIED_CHANNEL] = "access one of the channels used as arguments",
    };
    const char *prefix = context == ACL_CONTEXT_LUA ? "ERR ACL failure in script:" : "NOPERM";
    if (context == ACL_CONTEXT_EXEC) {
        fail(refusal,
             "NOPERM ACLs rules changed between the moment the transaction was accumulated and the "
             "EXEC call. This command is no longer allowed for the following reason: no permission "
             "to %s",
             since_queued[reason]);
    } else if (reason == DENIED_COMMAND) {
        fail(refusal, "%s User %.256s has no permissions to run the '%s' command", prefix,
             user->name, command->name);
    } else {
        fail(refusal, "%s No permissions to access a %s", prefix, denial_reason_name(reason));
    }
}

bool acl_check_request(const struct client *client, const struct command *command,
                       const struct slice *arguments, size_t count, enum acl_context context,
                       struct failure *refusal)
{
    struct attempt attempt = attempt_of(client, command, arguments, count);
    struct verdict verdict = user_judge(client->user, &attempt);
    if (verdict.reason == DENIED_NOTHING) {
        return true;
    }
    struct slice object =
        verdict.reason == DENIED_COMMAND ? slice_of(command->name) : arguments[verdict.argument];
    denials_record(&client->services->acl->denials, client,
                   &(struct denial){verdict.reason, context, object, slice_of(client->user->name)});
    word_refusal(client->user, command, verdict.reason, context, refusal);
    return false;
}

bool acl_permits_key(const struct client *client, struct slice key, unsigned access)
{
    if (!client->restricted) {
        return true;
    }
    for (size_t index = 0; index < client->user->selector_count; index++) {
        if (selector_permits_key(&client->user->selectors[index], key, access)) {
            return true;
        }
    }
    return false;
}

bool acl_permits_reading_all_keys(const struct client *client, const struct command *command,
                                  const struct slice *arguments, size_t count)
{
    if (!client->restricted) {
        return true;
    }
    struct attempt attempt = attempt_of(client, command, arguments, count);
    for (size_t index = 0; index < client->user->selector_count; index++) {
        const struct selector *selector = &client->user->selectors[index];
        if (selector_reads_all_keys(selector) &&
            selector_judge(selector, &attempt).reason == DENIED_NOTHING) {
            return true;
        }
    }
    return false;
}

bool acl_would_permit(const struct client *client, const struct slice *arguments, size_t count)
{
    struct attempt attempt = {command_table_resolve(client->services->commands, arguments, count),
                              arguments, count};
    return !client->restricted || user_judge(client->user, &attempt).reason == DENIED_NOTHING;
}

bool acl_permits_membership(const struct client *client)
{
    return acl_would_permit(client, (struct slice[]){SLICE("quorum"), SLICE("hello")}, 2);
}

static bool permits_subscription(const void *context, enum subscription_kind kind,
                                 struct slice name)
{
    const struct user *user = context;
    for (size_t index = 0; index < user->selector_count; index++) {
        if (selector_permits_channel(&user->selectors[index], name, kind == SUBSCRIPTION_PATTERN)) {
            return true;
        }
    }
    return false;
}

bool acl_permits_staying(const struct client *client)
{
    if (client->kind == CLIENT_MEMBER ||
        (client->kind == CLIENT_REPLICA && client->replica && replica_is_member(client->replica))) {
        return acl_permits_membership(client);
    }
    if (client->kind == CLIENT_REPLICA) {
        return acl_would_permit(client, &SLICE("psync"), 1) ||
               acl_would_permit(client, &SLICE("sync"), 1);
    }
    if (client->is_monitor && !acl_would_permit(client, &SLICE("monitor"), 1)) {
        return false;
    }
    return pubsub_all_pass(client, permits_subscription, client->user);
}
