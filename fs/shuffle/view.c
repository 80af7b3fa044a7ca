#include "fs/shuffle/view.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/text.h"
#include "fs/shuffle/names.h"
#include "fs/shuffle/pieces.h"

/* A view can span millions of blocks. It is cut into chapters of about this many, and holds the
 * pieces of one at a time. */
enum { CHAPTER_BLOCKS = 256 * 1024 };

struct chapter {
    uint64_t end; /* in the view */
    uint32_t first, last;
};

struct view {
    enum view_kind kind;
    struct roster *roster;
    struct line_end line_end;
    bool is_compressed;
    struct buffer header, chapters;
    uint64_t size, stamp;
    pthread_mutex_t lock; /* protects the rest, if there is more than one chapter */
    struct buffer pieces;
    size_t loaded;
};

static struct map *map_of(const struct view *view, const struct piece *piece)
{
    return view->roster->members[piece->member].map;
}

static uint64_t joined_size(const struct view *view, const struct piece *piece)
{
    if (view->kind == VIEW_BLOCK || piece->block.ends_line)
        return piece->block.size;
    /* Format 1 did not note how compressed text ends. */
    if (view->is_compressed && map_of(view, piece)->row.digest_format == 1)
        return piece->block.size;
    return piece->block.size + view->line_end.size;
}

static int format_line(const struct view *view, const struct piece *piece, struct buffer *line)
{
    buffer_truncate(line, 0);
    buffer_append(line, map_of(view, piece)->object.name, strlen(map_of(view, piece)->object.name));
    buffer_append(line, " ", 1);
    text_append_number(line, piece->block.partition);
    buffer_append(line, " ", 1);
    text_append_number(line, joined_size(view, piece));
    return buffer_append(line, "\n", 1);
}

static bool may_read_in(struct map *map, mode_t mode, const struct caller *caller)
{
    struct owner folder, file = {map->row.block_uid, map->row.block_gid, mode, 0};
    pthread_mutex_lock(&map->object.catalog->lock);
    folder = map->object.owner;
    pthread_mutex_unlock(&map->object.catalog->lock);
    return caller_may(caller, &folder, X_OK) && caller_may(caller, &file, R_OK);
}

int view_check_block(struct map *map, const struct block *block, const struct caller *caller)
{
    if (block->lost && block->size)
        return refuse(EIO,
                      "the index of map %s in data/" DATA_FILE_NAME " is damaged or cannot be "
                      "read; release the map and run it again",
                      map->object.name, (unsigned long long)map->row.datafile);
    if (!caller->checked || may_read_in(map, block->mode, caller))
        return 0;
    return refuse(EACCES, "block %s/%u is not readable by this user; ask its owner",
                  map->object.name, (unsigned)block->partition);
}

static int gather_pieces(struct view *view, const struct chapter *chapter,
                         const struct caller *caller, uint32_t *next)
{
    int error = pieces_gather(view->roster, chapter->first, chapter->last, &view->pieces, next);
    BUFFER_FOREACH(struct piece, piece, &view->pieces)
        if (!error && (piece->block.lost || caller->checked))
            error = view_check_block(map_of(view, piece), &piece->block, caller);
    return error;
}

/* Finds a chapter's pieces, and moves `offset` from its start to its end. */
static int load_chapter(struct view *view, const struct chapter *chapter,
                        const struct caller *caller, uint32_t *next, uint64_t *offset)
{
    AUTO_BUFFER line = {0};
    int error = gather_pieces(view, chapter, caller, next);
    BUFFER_FOREACH(struct piece, piece, &view->pieces) {
        if (view->kind == VIEW_SIZES && !error)
            error = format_line(view, piece, &line);
        piece->end = *offset += view->kind == VIEW_SIZES ? line.size : joined_size(view, piece);
    }
    return error;
}

static int plan_chapters(struct view *view, const struct view_request *request,
                         const struct caller *caller)
{
    uint32_t span = MAX(CHAPTER_BLOCKS / MAX(view->roster->count, 1), 1);
    for (uint32_t first = request->first, next; first <= request->last; first = next) {
        struct chapter chapter = {.first = first, .last = MIN(first + span - 1, request->last)};
        next = UINT32_MAX;
        int error = load_chapter(view, &chapter, caller,
                                 chapter.last < request->last ? &next : NULL, &view->size);
        chapter.end = view->size;
        view->loaded = BUFFER_COUNT(&view->chapters, struct chapter);
        if (error || (error = buffer_append(&view->chapters, &chapter, sizeof chapter)))
            return error;
    }
    return 0;
}

static ssize_t read_header(struct source *source, void *bytes, size_t size)
{
    const struct buffer *header = source->context;
    size = MIN(size, header->size - source->offset);
    memcpy(bytes, header->data + source->offset, size);
    source->offset += size;
    return size;
}

static int end_header_line(struct view *view, const char *extension)
{
    struct buffer *header = &view->header;
    struct source source = {.name = ".header", .read = read_header, .context = header};
    bool ends_line = header->data[header->size - 1] == '\n';
    int error = view->is_compressed
                    ? format_unpack_text(extension, &source, HEADER_SIZE_MAX, &ends_line)
                    : 0;
    if (error || ends_line)
        return error;
    return buffer_append(header, view->line_end.bytes, view->line_end.size);
}

static int load_header(struct view *view, struct folder *shuffle, char *extension)
{
    struct catalog *catalog = shuffle->object.catalog;
    struct buffer *header = &view->header;
    pthread_mutex_lock(&catalog->lock);
    memcpy(extension, shuffle->extension, sizeof shuffle->extension);
    if (shuffle->headed_maps && view->kind != VIEW_SIZES)
        buffer_append(header, buffer_text(&shuffle->header), shuffle->header.size);
    pthread_mutex_unlock(&catalog->lock);
    view->line_end = format_line_end(extension);
    view->is_compressed = format_of(extension) == FORMAT_COMPRESSED;
    if (!header->size)
        return buffer_status(header);
    int error = keys_decrypt(&catalog->data.keys, shuffle->row, header)
                    ?: format_check_header(extension, header->data, header->size);
    if (!error && view->line_end.size)
        error = end_header_line(view, extension);
    view->size = header->size;
    return error;
}

/* Returns it held, or NULL. */
static struct map *first_map_with_header(struct folder *shuffle, uint64_t from)
{
    HOLD(&shuffle->object.catalog->lock);
    struct slot *slot = RB_NFIND(slots, &shuffle->slots, &(struct slot){.number = from});
    while (slot && !(slot->map && slot->map->row.header_digest))
        slot = RB_NEXT(slots, &shuffle->slots, slot);
    return slot ? object_hold(slot->map) : NULL;
}

/* Every map's header is the same, so it is enough that the caller could read one of them. */
static int check_may_read_header(struct folder *shuffle, const struct caller *caller)
{
    for (uint64_t from = 0;;) {
        AUTO_DROP struct map *map = first_map_with_header(shuffle, from);
        if (!map)
            return refuse(EACCES, "no map's .header is readable by this user; ask their owner");
        if (may_read_in(map, map->row.header_mode, caller))
            return 0;
        from = (uint64_t)map->row.number + 1;
    }
}

static int check_none_removed(const struct roster *roster, const struct view_request *request)
{
    for (size_t i = 0; roster->has_removals && i < roster->count; i++) {
        struct map *map = roster->members[i].map;
        uint32_t partition;
        if (map_removed_within(map, request->first, request->last, &partition))
            return refuse(ENODATA, "block %s/%u was removed; remove that map, and commit it again",
                          map->object.name, partition);
    }
    return 0;
}

static int plan(struct view *view, struct folder *shuffle, const struct view_request *request,
                const struct caller *caller)
{
    int error = request->kind == VIEW_BLOCK
                    ? roster_take_one(shuffle, &request->ranges, request->map, &view->roster)
                    : roster_take(shuffle, &request->ranges, &view->roster);
    if (error || (error = check_none_removed(view->roster, request)))
        return error;
    char extension[sizeof shuffle->extension];
    if ((error = load_header(view, shuffle, extension)))
        return error;
    if (caller->checked && view->header.size && (error = check_may_read_header(shuffle, caller)))
        return error;
    if (request->kind == VIEW_JOINED && format_of(extension) == FORMAT_UNJOINABLE)
        return refuse(ENOTSUP, "%s files would be misread if joined; read .by-partition instead",
                      extension);
    error = plan_chapters(view, request, caller);
    view->stamp = XXH3_64bits_withSeed(view->header.data, view->header.size, view->roster->stamp) +
                  view->size;
    return error;
}

int view_open(struct folder *shuffle, const struct view_request *request,
              const struct caller *caller, struct view **opened)
{
    struct view *view = malloc(sizeof *view);
    if (!view)
        return out_of_memory();
    *view = (struct view){.kind = request->kind, .lock = PTHREAD_MUTEX_INITIALIZER};
    int error = plan(view, shuffle, request, caller);
    if (error)
        view_close(view);
    else
        *opened = view;
    return error;
}

uint64_t view_size(const struct view *view)
{
    return view->size;
}

uint64_t view_stamp(const struct view *view)
{
    return view->stamp;
}

int64_t view_modified(const struct view *view)
{
    return view->roster->modified;
}

/* Pieces and chapters both start with their end. */
static uint64_t end_of(const void *item)
{
    return *(const uint64_t *)item;
}

static int read_piece(const struct view *view, const struct piece *piece, uint64_t offset,
                      size_t size, char *into)
{
    if (view->kind == VIEW_SIZES) {
        AUTO_BUFFER line = {0};
        int error = format_line(view, piece, &line);
        if (!error)
            memcpy(into, line.data + offset, size);
        return error;
    }
    if (offset + size > piece->block.size) {
        uint64_t from = MAX(offset, (uint64_t)piece->block.size);
        memcpy(into + (from - offset), view->line_end.bytes + (from - piece->block.size),
               offset + size - from);
        size = from - offset;
    }
    int error = block_read(map_of(view, piece)->log, &piece->block, offset, size, into);
    return error ? refuse(-error, "block %s/%u: %s", map_of(view, piece)->object.name,
                          (unsigned)piece->block.partition, error_text())
                 : 0;
}

/* Reads from `offset` to `end` or to the end of its chapter, and returns how much that was. */
static ssize_t read_in_chapter(struct view *view, uint64_t offset, uint64_t end, char *into)
{
    size_t index = buffer_search(&view->chapters, sizeof(struct chapter), end_of, offset + 1);
    const struct chapter *chapter = BUFFER_ITEMS(&view->chapters, struct chapter) + index;
    uint64_t start = index ? chapter[-1].end : view->header.size;
    if (view->loaded != index) {
        int error = load_chapter(view, chapter, &(struct caller){0}, NULL, &(uint64_t){start});
        view->loaded = error ? SIZE_MAX : index;
        if (error)
            return error;
    }
    end = MIN(end, chapter->end);
    size_t place = buffer_search(&view->pieces, sizeof(struct piece), end_of, offset + 1);
    const struct piece *piece = BUFFER_ITEMS(&view->pieces, struct piece) + place;
    start = place ? piece[-1].end : start;
    for (uint64_t at = offset; at < end; at = start = piece++->end) {
        int error =
            read_piece(view, piece, at - start, MIN(end, piece->end) - at, into + (at - offset));
        if (error)
            return error;
    }
    return end - offset;
}

ssize_t view_read(struct view *view, uint64_t offset, size_t size, char *into)
{
    if (offset >= view->size)
        return 0;
    size = MIN(size, view->size - offset);
    size_t done = offset < view->header.size ? MIN(size, view->header.size - offset) : 0;
    if (done)
        memcpy(into, view->header.data + offset, done);
    bool is_paged = view->chapters.size > sizeof(struct chapter);
    if (is_paged)
        pthread_mutex_lock(&view->lock);
    ssize_t step = 0;
    while (done < size &&
           (step = read_in_chapter(view, offset + done, offset + size, into + done)) > 0)
        done += step;
    if (is_paged)
        pthread_mutex_unlock(&view->lock);
    return step < 0 ? step : (ssize_t)size;
}

void view_close(struct view *view)
{
    if (!view)
        return;
    roster_drop(view->roster);
    buffer_free(&view->header);
    buffer_free(&view->chapters);
    buffer_free(&view->pieces);
    free(view);
}

int view_list_maps(struct folder *shuffle, const struct view_request *request, struct buffer *into)
{
    struct roster *roster = NULL;
    int error =
        roster_take(shuffle, &request->ranges, &roster) ?: check_none_removed(roster, request);
    AUTO_BUFFER pieces = {0};
    error = error ?: pieces_gather(roster, request->first, request->first, &pieces, NULL);
    BUFFER_FOREACH(struct piece, piece, &pieces)
        error = error
                    ?: buffer_append(into, &roster->members[piece->member].map->row.number,
                                     sizeof(uint64_t));
    roster_drop(roster);
    return error;
}
