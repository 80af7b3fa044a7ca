/* .config: where the writes are cut makes no difference, and what is shown reads back the same. */
#include "fs/shuffle/config.h"
#include "fs/shuffle/lines.h"
#include "tests/fuzz/fuzz.h"

static int parse(json_t *config, struct blob text, size_t step)
{
    AUTO_LINES lines = {.file = ".config", .visit = config_set_line, .context = config};
    int error = 0;
    for (size_t at = 0; at < text.size && !error; at += step)
        error = lines_feed(&lines, (const char *)text.bytes + at, MIN(step, text.size - at));
    return error ?: lines_finish(&lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob text = {data, size};
    json_auto_t *whole = json_object(), *cut = json_object(), *again = json_object();
    int error = parse(whole, text, size);
    REQUIRE(!error || (error == -EINVAL && strstr(error_text(), ".config, line ")));
    REQUIRE(parse(cut, text, 1 + size % 7) == error && json_equal(whole, cut));
    struct settings settings = config_settings(whole);
    REQUIRE(settings.quota >= UNSET && settings.ttl >= UNSET && settings.maps >= UNSET);
    AUTO_BUFFER shown = {0};
    REQUIRE(config_format(whole, ~0U, &shown) == 0);
    REQUIRE(config_set_text(again, shown.data) == 0 && json_equal(whole, again));
    return 0;
}
