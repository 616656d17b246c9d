#include "table.h"

#include <stdlib.h>

static size_t home_of(const Table *table, Word key) {
    return ((uint64_t)key * 0x9e3779b97f4a7c15u >> 32) & (table->capacity - 1);
}

/* The key's slot, or the free one that it would take. */
static Slot *slot_of(const Table *table, Word key) {
    size_t index = home_of(table, key);
    while (table->slots[index].value && table->slots[index].key != key) index = (index + 1) & (table->capacity - 1);
    return &table->slots[index];
}

void *table_get(const Table *table, Word key) { return table->count ? slot_of(table, key)->value : NULL; }

static bool grow(Table *table) {
    const size_t capacity = table->capacity ? 2 * table->capacity : 8;
    const Table larger = {calloc(capacity, sizeof(Slot)), capacity, table->count};
    if (!larger.slots) return false;
    for (size_t index = 0; index < table->capacity; index++) {
        if (table->slots[index].value) *slot_of(&larger, table->slots[index].key) = table->slots[index];
    }
    free(table->slots);
    *table = larger;
    return true;
}

bool table_add(Table *table, Word key, void *value) {
    if (2 * (table->count + 1) > table->capacity && !grow(table)) return false;
    *slot_of(table, key) = (Slot){key, value};
    table->count++;
    return true;
}

void *table_remove(Table *table, Word key) {
    void *value = table_get(table, key);
    if (!value) return NULL;
    size_t index = slot_of(table, key) - table->slots;
    table->slots[index].value = NULL;
    table->count--;
    // The entries that follow may have passed over this slot, so they are put in again.
    for (;;) {
        index = (index + 1) & (table->capacity - 1);
        const Slot next = table->slots[index];
        if (!next.value) return value;
        table->slots[index].value = NULL;
        *slot_of(table, next.key) = next;
    }
}
