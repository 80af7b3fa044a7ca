/* The subcommands. Each takes its own name as argv[0], and returns the exit status. */
#pragma once

int command_run(int argc, char **argv);
int command_mount(int argc, char **argv);
int command_umount(int argc, char **argv);
int command_fsck(int argc, char **argv);
int command_map(int argc, char **argv);
int command_put(int argc, char **argv);
int command_status(int argc, char **argv);
