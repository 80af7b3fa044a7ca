/* Variables that give back what they hold when they go out of scope. */
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO_FREE __attribute__((cleanup(cleanup_free)))
#define AUTO_CLOSE __attribute__((cleanup(cleanup_close)))

/* Holds a mutex to the end of the enclosing block. */
#define HOLD(mutex) HOLD_AS(HELD_NAME(__COUNTER__), mutex)
/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration */
#define HOLD_AS(name, mutex)                                                                       \
    __attribute__((cleanup(cleanup_unlock), unused)) pthread_mutex_t *name = cleanup_lock(mutex)
/* NOLINTEND(bugprone-macro-parentheses) */
#define HELD_NAME(number) HELD_NAME_PASTED(number)
#define HELD_NAME_PASTED(number) held_##number

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void cleanup_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void cleanup_close(const int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
}

static inline pthread_mutex_t *cleanup_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void cleanup_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}
