/* Talks to the rankwise process that started the job. ../src/protocol.rs describes the messages. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* What the listener wants of the job. */
typedef struct {
    bool records, reorders;
} Wishes;

/* False if no listener is named in the environment. */
bool find_listener(Wishes *wishes);

/* Text in memory that grows. It must not move while it is open. */
typedef struct {
    FILE *out;
    char *bytes;
    size_t length;
} Text;

bool open_text(Text *text);

/* False if memory ran out. The caller frees the bytes in any case. */
bool close_text(Text *text);

/* Sends a message with its first line. Returns the whole reply for the caller to free, or NULL. */
char *ask_listener(const char *kind, const char *lines, size_t length);
