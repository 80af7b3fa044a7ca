/* Copies a file, and either reads it or writes it by one chosen system call.
 *
 *     transfer read|write WAY FROM TO [direct]
 *
 * With `direct`, the chosen side is opened with O_DIRECT. Sizes and addresses are never aligned. On
 * failure it prints the errno's name, and exits with 1. */
#include <errno.h>
#include <fcntl.h>
#include <libaio.h>
#include <liburing.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_SIZE = 300001 };

/* One call's work. A way that copies inside the kernel uses only the descriptors and the size. */
struct piece {
    bool is_write;
    int from, to;
    char *bytes;
    size_t size;
    off_t offset;
};

static ssize_t must(ssize_t result)
{
    if (result >= 0)
        return result;
    fprintf(stderr, "%s\n", strerrorname_np(errno));
    exit(1);
}

/* libaio and liburing return a negative errno. */
static ssize_t must_without_errno(ssize_t result)
{
    errno = (int)-result;
    return must(result);
}

static ssize_t by_plain_call(const struct piece *piece)
{
    return piece->is_write ? write(piece->to, piece->bytes, piece->size)
                           : read(piece->from, piece->bytes, piece->size);
}

static ssize_t by_offset(const struct piece *piece)
{
    return piece->is_write ? pwrite(piece->to, piece->bytes, piece->size, piece->offset)
                           : pread(piece->from, piece->bytes, piece->size, piece->offset);
}

static ssize_t by_vector(const struct piece *piece)
{
    size_t first = piece->size / 3;
    struct iovec parts[] = {{piece->bytes, first}, {piece->bytes + first, piece->size - first}};
    return piece->is_write ? writev(piece->to, parts, 2) : readv(piece->from, parts, 2);
}

static ssize_t by_mmap(const struct piece *piece)
{
    int file = piece->is_write ? piece->to : piece->from;
    if (piece->is_write)
        must(ftruncate(file, piece->offset + (off_t)piece->size));
    struct stat attributes;
    must(fstat(file, &attributes));
    size_t left = attributes.st_size - piece->offset;
    size_t size = left < piece->size ? left : piece->size;
    if (!size)
        return 0;
    char *mapping = mmap(NULL, attributes.st_size, piece->is_write ? PROT_WRITE : PROT_READ,
                         MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED)
        return -1;
    if (piece->is_write)
        memcpy(mapping + piece->offset, piece->bytes, size);
    else
        memcpy(piece->bytes, mapping + piece->offset, size);
    must(munmap(mapping, attributes.st_size));
    return (ssize_t)size;
}

static ssize_t by_aio(const struct piece *piece)
{
    static io_context_t context;
    if (!context)
        must_without_errno(io_setup(1, &context));
    struct iocb call, *calls[] = {&call};
    if (piece->is_write)
        io_prep_pwrite(&call, piece->to, piece->bytes, piece->size, piece->offset);
    else
        io_prep_pread(&call, piece->from, piece->bytes, piece->size, piece->offset);
    must_without_errno(io_submit(context, 1, calls));
    struct io_event done;
    must_without_errno(io_getevents(context, 1, 1, &done, NULL));
    return must_without_errno((ssize_t)done.res);
}

static ssize_t by_io_uring_at_offset(const struct piece *piece)
{
    static struct io_uring ring;
    if (!ring.ring_fd)
        must_without_errno(io_uring_queue_init(1, &ring, 0));
    struct io_uring_sqe *call = io_uring_get_sqe(&ring);
    if (piece->is_write)
        io_uring_prep_write(call, piece->to, piece->bytes, piece->size, piece->offset);
    else
        io_uring_prep_read(call, piece->from, piece->bytes, piece->size, piece->offset);
    must_without_errno(io_uring_submit(&ring));
    struct io_uring_cqe *done;
    must_without_errno(io_uring_wait_cqe(&ring, &done));
    int result = done->res;
    io_uring_cqe_seen(&ring, done);
    return must_without_errno(result);
}

static ssize_t by_io_uring(const struct piece *piece)
{
    struct piece at_position = *piece;
    at_position.offset = -1;
    return by_io_uring_at_offset(&at_position);
}

static ssize_t by_splice(const struct piece *piece)
{
    static int ends[2];
    if (!ends[1])
        must(pipe(ends));
    ssize_t size = must(splice(piece->from, NULL, ends[1], NULL, piece->size, 0));
    for (ssize_t left = size; left > 0;)
        left -= must(splice(ends[0], NULL, piece->to, NULL, left, 0));
    return size;
}

static ssize_t by_sendfile(const struct piece *piece)
{
    return sendfile(piece->to, piece->from, NULL, piece->size);
}

static ssize_t by_copy_file_range(const struct piece *piece)
{
    return copy_file_range(piece->from, NULL, piece->to, NULL, piece->size, 0);
}

static const struct way {
    const char *name;
    ssize_t (*move)(const struct piece *piece);
    bool copies_in_kernel;
} ways[] = {
    {.name = "plain", .move = by_plain_call},
    {.name = "offset", .move = by_offset},
    {.name = "vector", .move = by_vector},
    {.name = "mmap", .move = by_mmap},
    {.name = "aio", .move = by_aio},
    {.name = "io_uring", .move = by_io_uring},
    {.name = "io_uring_offset", .move = by_io_uring_at_offset},
    {.name = "splice", .move = by_splice, .copies_in_kernel = true},
    {.name = "sendfile", .move = by_sendfile, .copies_in_kernel = true},
    {.name = "copy_file_range", .move = by_copy_file_range, .copies_in_kernel = true},
    {0},
};

/* Returns how many bytes it copied, which is 0 at the end of the file. */
static ssize_t copy_piece(const struct way *way, struct piece piece)
{
    if (way->copies_in_kernel)
        return must(way->move(&piece));
    bool chose_write = piece.is_write;
    piece.is_write = false;
    ssize_t size = must(chose_write ? by_plain_call(&piece) : way->move(&piece));
    piece.is_write = true;
    for (piece.size = size; piece.size;) {
        ssize_t written = must(chose_write ? way->move(&piece) : by_plain_call(&piece));
        piece.bytes += written;
        piece.offset += written;
        piece.size -= written;
    }
    return size;
}

int main(int count, char **arguments)
{
    const struct way *way = ways;
    while (count >= 5 && way->name && strcmp(way->name, arguments[2]) != 0)
        way++;
    if (count < 5 || !way->name) {
        fputs("usage: transfer read|write WAY FROM TO [direct]\n", stderr);
        return 2;
    }
    static char room[PIECE_SIZE + 1];
    int direct = count > 5 ? O_DIRECT : 0;
    struct piece piece = {
        .is_write = !strcmp(arguments[1], "write"), .bytes = room + 1, .size = PIECE_SIZE};
    int access = piece.is_write && way->move == by_mmap ? O_RDWR : O_WRONLY;
    piece.from = (int)must(open(arguments[3], O_RDONLY | (piece.is_write ? 0 : direct)));
    piece.to = (int)must(
        open(arguments[4], access | O_CREAT | O_TRUNC | (piece.is_write ? direct : 0), 0644));
    for (ssize_t size; (size = copy_piece(way, piece));)
        piece.offset += size;
    must(close(piece.to));
    return 0;
}
