/* A hash table from words to pointers. One that is all zeros is empty. */
#pragma once

#include "abi.h"

typedef struct {
    Word key;
    /* NULL in a free slot. */
    void *value;
} Slot;

typedef struct {
    Slot *slots;
    /* 0 or a power of two. */
    size_t capacity;
    size_t count;
} Table;

/* NULL if the key is absent. */
void *table_get(const Table *table, Word key);

/* The key must be absent. False if there is no memory. */
bool table_add(Table *table, Word key, void *value);

/* Returns the value, or NULL if the key is absent. */
void *table_remove(Table *table, Word key);
