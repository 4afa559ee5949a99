#include "server/net/own_address.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

/* NULL if the name does not resolve, as that of a member which is not running may not. */
static struct addrinfo *resolve(const char *host)
{
    struct addrinfo *found = NULL;
    return getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) == 0
               ? found
               : NULL;
}

/* Only an address of this machine can be bound. */
static bool is_local(const struct addrinfo *address)
{
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool local = descriptor >= 0 && bind(descriptor, address->ai_addr, address->ai_addrlen) == 0;
    if (descriptor >= 0) {
        (void)close(descriptor); /* It carried nothing. */
    }
    return local;
}

static bool names(const char *host, const struct addrinfo *address)
{
    if (strcmp(host, "*") == 0 || strcmp(host, "0.0.0.0") == 0) {
        return address->ai_family == AF_INET && is_local(address);
    }
    if (strcmp(host, "::*") == 0 || strcmp(host, "::") == 0) {
        return address->ai_family == AF_INET6 && is_local(address);
    }
    struct addrinfo *found = resolve(host);
    bool same = false;
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        same |= each->ai_addrlen == address->ai_addrlen &&
                memcmp(each->ai_addr, address->ai_addr, address->ai_addrlen) == 0;
    }
    if (found) {
        freeaddrinfo(found);
    }
    return same;
}

static bool leads_here(const struct own_address *own, const char *host)
{
    struct addrinfo *found = resolve(host);
    bool here = false;
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        here |= own->announced_host[0] && names(own->announced_host, each);
        for (size_t index = 0; !own->announced_host[0] && index < own->address_count; index++) {
            const char *address = own->addresses[index];
            here |= names(address + (address[0] == '-'), each);
        }
    }
    if (found) {
        freeaddrinfo(found);
    }
    return here;
}

bool own_address_find(const struct own_address *own, const struct members *members, int *index,
                      struct failure *failure)
{
    *index = members_find(members, slice_of(own->announced_host), own->port);
    if (*index >= 0) {
        return true;
    }
    for (int each = 0; each < members->count; each++) {
        const struct member_address *address = &members->addresses[each];
        if (address->port != own->port || !leads_here(own, address->host)) {
            continue;
        }
        if (*index >= 0) {
            return fail(failure,
                        "both %s and %s in members could be this node: say which with bind or "
                        "replica-announce-ip",
                        member_name(members, *index).text, member_name(members, each).text);
        }
        *index = each;
    }
    return *index >= 0 ||
           fail(
               failure,
               "this node cannot find itself in members: none has its port, %d, and %s. Check port "
               "and bind, or set replica-announce-ip and replica-announce-port to its entry",
               own->port,
               own->announced_host[0] ? "its replica-announce-ip" : "an address that it binds");
}
