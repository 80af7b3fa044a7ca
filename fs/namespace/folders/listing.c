#include "fs/namespace/folders/listing.h"

#include <stdio.h>

/* Sending attributes with a listing triples its cost, and saves a request for each that is then
 * asked for. The kernel goes on wanting them if a program asks as it lists, as ls -l does, so a
 * sample is enough at first. One that asks afterwards, as du does, is noticed by its lookups. */
enum { SAMPLE_SIZE = 8 };

bool listing_get(const struct listing *listing, uint64_t index, struct listed *listed)
{
    listed->is_folder = listing->holds_folders;
    listed->is_worth_lookup = listing->is_worth_lookup;
    listed->ends_batch = listing->starts_with_sample && index == SAMPLE_SIZE - 1;
    if (index < listing->words.count) {
        const char *word = listing->words.items[index];
        size_t length = strcspn(word, "/");
        listed->is_folder |= word[length] == '/';
        snprintf(listed->name, sizeof listed->name, "%.*s", (int)length, word);
        return true;
    }
    if (index >= listing->numbers.count && index >= listing->all_below)
        return false;
    int width = 1;
    for (uint64_t rest = listing->highest; rest >= 10; rest /= 10)
        width++;
    unsigned long long number = listing->numbers.count ? listing->numbers.items[index] : index;
    snprintf(listed->name, sizeof listed->name, "%0*llu%s", width, number, listing->suffix);
    return true;
}

void listing_free(struct listing *listing)
{
    names_free(&listing->words);
    vector_free(&listing->numbers);
    *listing = (struct listing){0};
}
