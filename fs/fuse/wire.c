/* The two places where we must see the bytes that pass between libfuse and the kernel. */
#include <fcntl.h>
#include <linux/fuse.h>

#include "fs/base/error.h"
#include "fs/fuse/session.h"
#include <unistd.h>

/* FUSE_DIRECT_IO_ALLOW_MMAP, in the second word of flags. */
enum { MAPS_DIRECT_FILES = 1 << (36 - 32), FIRST_REQUEST_MAX = 64 * 1024 };

static _Thread_local const struct fuse_in_header *current_request;

/* Since Linux 6.6 a file that bypasses the page cache can still be mapped, if the daemon asks at
 * the start. libfuse has no way to ask before 3.16. */
static void amend_first_reply(struct session *session, const struct fuse_init_in *offer,
                              struct fuse_init_out *reply)
{
    if (!(offer->flags & FUSE_INIT_EXT) || !(offer->flags2 & MAPS_DIRECT_FILES))
        return;
    reply->flags |= FUSE_INIT_EXT;
    reply->flags2 |= MAPS_DIRECT_FILES;
    session->maps_direct_files = true;
}

/* When libfuse has no memory for a request it refuses it unseen. A writer may never hear of that,
 * and the kernel does not repeat a release. */
static void make_up_for(struct session *session, const struct fuse_in_header *request)
{
    uint32_t operation = request->opcode;
    if (operation == FUSE_RELEASE || operation == FUSE_RELEASEDIR)
        handle_close(
            (struct handle *)(uintptr_t)((const struct fuse_release_in *)(request + 1))->fh);
    if (operation == FUSE_WRITE || operation == FUSE_CREATE || operation == FUSE_SETATTR ||
        operation == FUSE_FALLOCATE ||
        (operation == FUSE_OPEN &&
         (((const struct fuse_open_in *)(request + 1))->flags & O_ACCMODE) != O_RDONLY))
        tree_fail_attempt(session->tree, request->nodeid, out_of_memory());
}

static ssize_t send_reply(int device, struct iovec *parts, int count, void *session)
{
    const struct fuse_in_header *request = current_request;
    const struct fuse_out_header *reply = parts[0].iov_base;
    if (request && request->opcode == FUSE_INIT && count == 2 &&
        parts[1].iov_len >= sizeof(struct fuse_init_out))
        amend_first_reply(session, (const void *)(request + 1), parts[1].iov_base);
    /* Our own refusals come with a sentence. */
    if (request && reply->error == -ENOMEM && !*error_text())
        make_up_for(session, request);
    return writev(device, parts, count);
}

void wire_answer(struct session *session, void *request, size_t size)
{
    error_clear();
    current_request = request;
    fuse_session_process_buf(session->fuse, &(struct fuse_buf){.mem = request, .size = size});
    current_request = NULL;
}

static ssize_t receive_request(int device, void *into, size_t size, void *session)
{
    (void)session;
    return read(device, into, size);
}

int wire_handshake(struct session *session)
{
    static const struct fuse_custom_io io = {.writev = send_reply, .read = receive_request};
    int device = fuse_session_fd(session->fuse);
    _Alignas(struct fuse_in_header) char request[FIRST_REQUEST_MAX] = "";
    if (fuse_session_custom_io(session->fuse, &io, device) != 0)
        return out_of_memory();
    ssize_t size = TEMP_FAILURE_RETRY(read(device, request, FIRST_REQUEST_MAX));
    if (size < 0)
        return system_error("read the kernel's first request");
    wire_answer(session, request, size);
    return fuse_session_exited(session->fuse)
               ? refuse(EPROTO, "the kernel's FUSE and libfuse cannot agree; see the log")
               : 0;
}
