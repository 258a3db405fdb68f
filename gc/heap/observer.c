/* The list of a mutator's observers. */
#include "gc/heap/heap.h"

void observer_add(struct mutator *m, struct observer *observer) {
    observer->next = m->observers;
    m->observers = observer;
}

enum answer observers_notify(struct mutator *m, struct event event) {
    enum answer answers = ANSWER_NONE;
    struct observer *next = m->observers;
    if (event.kind == EVENT_DESTROYING) {
        m->observers = NULL;
    }
    while (next != NULL) {
        struct observer *const observer = next;
        next = observer->next;
        answers |= observer->notify(observer, m, &event);
    }
    return answers;
}
