#include "server/commands/notify.h"

void notify(struct call *call, enum event_class class, const char *event, struct slice name)
{
    /* notify-keyspace-events accepts no class, so none is wanted. */
    (void)call;
    (void)class;
    (void)event;
    (void)name;
}
