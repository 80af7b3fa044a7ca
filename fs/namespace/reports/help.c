#include <string.h>

#include "fs/namespace/reports/reports.h"

static const char help[] =
    "shufflefs: nothing is visible until its map commits, and then all of it is.\n"
    "\n"
    "  mkdir -p APP/SHUFFLE && cd APP/SHUFFLE\n"
    "  echo maps=1 > .config        how many maps make the shuffle complete\n"
    "  try=$(mktemp -d 0.XXXXXX)    an attempt at map 0\n"
    "  echo hello > $try/3          partition 3 (or .data, with PARTITION LENGTH in .index)\n"
    "  touch $try/.commit           the first attempt to commit wins; .abort gives up\n"
    "  cat 0/3 .reduce/3            one block; partition 3 of every map\n"
    "  touch .release               remove a map, shuffle, executor or application\n"
    "\n"
    "In a shuffle (reached by name, never listed):\n"
    "  .reduce/P  .by-partition/P/MAP  .sizes/P    all the maps, or EAGAIN or ENODATA\n"
    "  P-Q is a range of partitions; P@0-49 or P@3,8 takes only those maps\n"
    "  .wait                        a line for each map as it commits, then 'complete'\n"
    "  .status  .descriptors/MAP    JSON\n"
    "In an attempt:\n"
    "  .checkpoint  .rollback  .state    end a slice, retry one, the writer's own notes\n"
    "  .checksums (PARTITION crc32c:HEX)  .header  .config  .status\n"
    "  P/FILE or ANYTHING=P/FILE         partition P, as data libraries write it\n"
    "In an application:\n"
    "  .executors/ID    .blocks/NAME (write .NAME, then rename it)\n"
    ".config keys: maps partitions durability compression direct_io attempt_ttl key format\n"
    "              header (inline or none) quota ttl executor origin\n"
    "Here: .errors says why something was refused; .status; .metrics. See shufflefs(5).\n";

int report_help(struct buffer *into)
{
    return buffer_append(into, help, strlen(help));
}
