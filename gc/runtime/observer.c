/* The list of a mutator's observers. */
#include "gc/runtime/heap.h"

void observer_add(struct mutator *m, struct observer *observer) {
    observer->next = m->observers;
    m->observers = observer;
    observer_ignore(m, observer, observer->ignored);
}

struct observer *observer_find(const struct mutator *m, notifier *notify) {
    struct observer *observer = m->observers;
    while (observer != NULL && observer->notify != notify) {
        observer = observer->next;
    }
    return observer;
}

void observer_ignore(struct mutator *m, struct observer *observer, uint32_t kinds) {
    observer->ignored = kinds;
    m->observed = 0;
    for (const struct observer *each = m->observers; each != NULL; each = each->next) {
        m->observed |= ~each->ignored;
    }
}

enum answer observers_notify(struct mutator *m, struct event event) {
    enum answer answers = ANSWER_NONE;
    struct observer *next = m->observers;
    if (event.kind == EVENT_DESTROYING) {
        m->observers = NULL;
        m->observed = 0;
    }
    while (next != NULL) {
        struct observer *const observer = next;
        next = observer->next;
        if (!(observer->ignored & 1U << event.kind)) {
            answers |= observer->notify(observer, m, &event);
        }
    }
    return answers;
}
