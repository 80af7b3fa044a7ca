"""`shufflefs map ... -- CMD`."""

import contextlib
import errno
import fcntl
import os
import pty
import signal
import subprocess
import termios

import pytest
from harness import SHUFFLEFS, commit, create, refused, run, status
from map_support import assert_aborted, blocks, started
from support import require_root

WRITE = 'echo hello > "$SHUFFLEFS_ATTEMPT/3"'


def run_script(shuffle, script, *options, number=0, **settings):
    return run("map", shuffle, number, *options, "--", "sh", "-c", script, **settings)


@contextlib.contextmanager
def script_once_ready(shuffle, script, **settings):
    """Starts map 0 beside the test, and yields its process when the script has said "ready"."""
    with started("map", shuffle, 0, "--", "sh", "-c", script, **settings) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def test_commits_what_the_command_writes(mount):
    shuffle = mount.shuffle(maps=8, partitions=4)
    script = 'cd /; cat > "$SHUFFLEFS_ATTEMPT/3"; echo "$SHUFFLEFS_MAP of $SHUFFLEFS_PARTITIONS"'
    result = run_script(shuffle.name, script, number="007", cwd=shuffle.parent, input="hello\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "7 of 4\n", "")
    assert blocks(shuffle, 7) == {3: b"hello\n"}
    assert status(shuffle)["attempts"] == []


def test_options_after_the_dashes_are_the_commands(mount):
    result = run("map", mount.shuffle(), 0, "--allow-empty", "--", "echo", "--key", "--", "--help")
    assert (result.returncode, result.stdout) == (0, "--key -- --help\n")


@pytest.mark.parametrize(("ending", "code"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_a_failed_command_aborts_with_its_status(mount, ending, code):
    shuffle = mount.shuffle()
    result = run_script(shuffle, f"{WRITE}; {ending}")
    assert result.returncode == code
    assert f"map 0 aborted: sh failed with status {code}" in result.stderr
    assert_aborted(shuffle)


@pytest.mark.parametrize(
    "late",
    [
        'tee >(sleep 0.2; cat > "$SHUFFLEFS_ATTEMPT/1") <<< hello > "$SHUFFLEFS_ATTEMPT/3"',
        f"{WRITE}; setsid sh -c 'sleep 0.2; echo hello > $SHUFFLEFS_ATTEMPT/1' <&- >&- 2>&- &",
    ],
)
def test_it_waits_for_all_that_the_command_started(mount, late):
    shuffle = mount.shuffle()
    assert run("map", shuffle, 0, "--", "bash", "-c", late).returncode == 0
    assert blocks(shuffle) == {1: b"hello\n", 3: b"hello\n"}


def test_it_does_not_wait_for_a_process_that_it_inherited(mount):
    script = 'exec "$0" map "$1" 0 --allow-empty -- echo hello > >(cat)'
    command = ["bash", "-c", script, SHUFFLEFS, mount.shuffle()]
    assert subprocess.check_output(command, timeout=60) == b"hello\n"


@pytest.mark.parametrize("options", [[], ["--key", "1"]])
@pytest.mark.parametrize(("ending", "code"), [("exit 5", 5), ("kill -KILL $$", 137)])
def test_a_process_that_fails_after_the_command_fails_the_map(mount, options, ending, code):
    shuffle = mount.shuffle(partitions=4)
    output = "echo a" if options else WRITE
    after_the_command = "while kill -0 $0 2>/dev/null; do sleep 0.01; done"
    result = run_script(shuffle, f"{output}; sh -c '{after_the_command}; {ending}' $$ &", *options)
    assert result.returncode == code
    assert "left running failed" in result.stderr
    assert_aborted(shuffle)


def test_a_helper_that_the_command_dismisses_is_no_failure(mount):
    assert run_script(mount.shuffle(), f"{WRITE}; sleep 600 & kill $!").returncode == 0


def test_a_server_that_is_left_running_is_named_and_one_that_ignores_sigterm_is_killed(mount):
    shuffle = mount.shuffle()
    deaf = "trap '' TERM; sleep 600 & exit 4"
    with (
        started("map", shuffle, 1, "--", "sh", "-c", deaf) as failed,
        started("map", shuffle, 0, "--", "sh", "-c", f"{WRITE}; sleep 600 & echo $!") as waiting,
    ):
        server = int(waiting.stdout.readline())
        assert f"waiting for process {server}," in waiting.stderr.readline()
        os.kill(server, signal.SIGTERM)
        assert (waiting.wait(60), failed.wait(60)) == (0, 4)


def test_a_failed_command_does_not_leave_its_processes_running(mount):
    # The sleep holds the captured output open, so run() returns only once it has ended.
    assert run_script(mount.shuffle(), "sleep 600 & exit 4").returncode == 4


def test_a_failed_command_comes_with_the_refusals_of_its_own_attempt(mount):
    shuffle = mount.shuffle()
    script = 'mkfifo "$SHUFFLEFS_ATTEMPT/a: EIO" 2>/dev/null; echo ready; read go; exit 6'
    with script_once_ready(shuffle, script) as process:
        [cause] = [line.split(": EPERM: ")[1] for line in mount.errors().splitlines()]
        with refused(errno.EINVAL):
            commit(shuffle, 0, {"another attempt's": b"x"})
        message = process.communicate("\n")[1]
    assert process.returncode == 6
    assert cause in message and "another attempt's" not in message


def test_another_user_learns_why_their_own_call_failed(mounts):
    require_root("to act as another user")
    mount = mounts("allow_other")
    shuffle = mount.shuffle()
    (shuffle.parent / ".config").write_text("quota=100K\n")
    for folder in mount.path, shuffle.parent, shuffle.parent / ".blocks", shuffle:
        folder.chmod(0o777)
    mkfifo = ["sh", "-c", 'mkfifo "$SHUFFLEFS_ATTEMPT/0" 2>/dev/null']
    # The user must be able to reach the mount and the program, wherever they are.
    script = """mount -t tmpfs tmpfs /run; mkdir /run/mnt; mount --bind "$0" /run/mnt
        cp "$1" /run/shufflefs; shift; cd /run/mnt
        exec setpriv --reuid=61001 --regid=61001 --clear-groups /run/shufflefs "$@"
    """
    for name, arguments in (
        ("EDQUOT", ["put", "app", "x", "--", "yes"]),
        ("EPERM", ["map", "app/s", "0", "--", *mkfifo]),
    ):
        command = ["unshare", "--mount", "sh", "-ec", script, mount.path, SHUFFLEFS, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        cause = mount.errors().split(f": {name}: ")[1].splitlines()[0]
        assert result.returncode == 1
        assert cause in result.stderr


def test_a_command_that_cannot_run(mount, tmp_path):
    shuffle = mount.shuffle()
    for command, code in ((tmp_path / "absent", 127), (tmp_path, 126)):
        result = run("map", shuffle, 0, "--", command)
        assert result.returncode == code
        assert f"cannot run {command}" in result.stderr
    assert_aborted(shuffle)


def test_the_status_is_kept_when_children_are_ignored(mount):
    result = run_script(
        mount.shuffle(), "exit 7", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    )
    assert result.returncode == 7


@pytest.mark.parametrize(
    "script",
    ["true", 'false | cat > "$SHUFFLEFS_ATTEMPT/0"', 'echo a,b > "$SHUFFLEFS_ATTEMPT/.header"'],
)
def test_producing_nothing_fails_unless_allowed(mount, script):
    shuffle = mount.shuffle(maps=1)
    result = run_script(shuffle, script)
    assert result.returncode == 1
    assert "--allow-empty" in result.stderr
    assert_aborted(shuffle)
    assert run_script(shuffle, script, "--allow-empty").returncode == 0
    assert status(shuffle)["complete"]


def test_data_and_index_count_as_output(mount):
    shuffle = mount.shuffle()
    script = 'cd "$SHUFFLEFS_ATTEMPT"; printf abc > .data; printf "1 1\n2 2\n" > .index'
    assert run_script(shuffle, script).returncode == 0
    assert blocks(shuffle) == {1: b"a", 2: b"bc"}


def test_a_committed_map_is_not_run_again(mount):
    shuffle = mount.shuffle()
    script = 'echo ran; printf first > "$SHUFFLEFS_ATTEMPT/3"'
    assert run_script(shuffle, script).stdout == "ran\n"
    result = run_script(shuffle, script)
    assert (result.returncode, result.stdout) == (3, "")
    assert "--resume" in result.stderr
    result = run_script(shuffle, script, "--resume")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert run_script(shuffle, WRITE, "--resume", number=1).returncode == 0
    assert (blocks(shuffle, 0), blocks(shuffle, 1)) == ({3: b"first"}, {3: b"hello\n"})


def test_an_attempt_in_place_is_not_taken_for_a_commit(mount):
    shuffle = mount.shuffle()
    (shuffle / "0").mkdir()
    assert run_script(shuffle, WRITE, "--resume").returncode == 0
    assert blocks(shuffle) == {3: b"hello\n"}


@pytest.mark.parametrize("then", [WRITE, "true"])
def test_losing_a_race_is_success(mount, then):
    shuffle = mount.shuffle()
    script = f"{WRITE}; echo ready; read go; {then}"
    with script_once_ready(shuffle, script) as loser:
        commit(shuffle, 0, {1: b"winner"})
        loser.communicate("\n")
        assert loser.returncode == 0
    assert blocks(shuffle) == {1: b"winner"}
    assert status(shuffle)["attempts"] == []


def test_many_at_once_each_commit_once(mount):
    shuffle = mount.shuffle(maps=50)
    command = ["xargs", "-P16", "-I{}", SHUFFLEFS, "map", shuffle, "{}", "--resume", "--"]
    twice = "".join(f"{number}\n" * 2 for number in range(50))
    script = 'echo {} > "$SHUFFLEFS_ATTEMPT/0"'
    subprocess.run([*command, "sh", "-c", script], input=twice, text=True, check=True, timeout=100)
    assert (shuffle / ".reduce/0").read_text().split() == [str(number) for number in range(50)]
    assert status(shuffle)["attempts"] == []


def test_a_refused_commit_gives_the_daemons_reason(mount):
    shuffle = mount.shuffle()
    result = run_script(shuffle, 'echo hello > "$SHUFFLEFS_ATTEMPT/notes.txt"')
    assert result.returncode == 1
    assert result.stderr.count("notes.txt") == 1
    assert_aborted(shuffle)


def test_a_write_error_that_the_command_ignores_fails_the_map(mount):
    shuffle = mount.shuffle()
    (shuffle.parent / ".config").write_text("quota=100K\n")
    script = 'head -c 4000000 /dev/zero 2>/dev/null > "$SHUFFLEFS_ATTEMPT/0"; true'
    result = run_script(shuffle, script)
    assert result.returncode == 1
    assert "quota" in result.stderr
    assert "--allow-empty" not in result.stderr
    assert_aborted(shuffle)


def test_an_attempt_that_expires_says_so(mount):
    shuffle = mount.shuffle(attempt_ttl="1s")
    script = f'{WRITE}; until grep -q failed "$SHUFFLEFS_ATTEMPT/.status"; do sleep 0.1; done'
    result = run_script(shuffle, script)
    assert result.returncode == 1
    assert "attempt_ttl" in result.stderr
    assert "--allow-empty" not in result.stderr


@pytest.mark.parametrize("options", [[], ["--key", "1"]])
@pytest.mark.parametrize(
    ("number", "trap", "code"),
    [
        (signal.SIGTERM, "", 143),
        (signal.SIGHUP, "trap 'echo last words; exit 9' HUP", 9),
        (signal.SIGINT, "trap 'exit 0' INT", 130),
    ],
)
def test_a_signal_reaches_the_whole_command_and_aborts(mount, options, number, trap, code):
    shuffle = mount.shuffle(partitions=4)
    # The inner shell holds standard error open, so communicate() returns only once it has ended.
    script = f"{trap}\n{WRITE}; sh -c 'echo ready >&2; exec sleep 600'; true"
    with started(
        *("map", shuffle, 0, *options, "--", "sh", "-c", script),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(number)
        assert f"stopped by {number.name}" in process.communicate(timeout=60)[1]
        assert process.returncode == code
    assert_aborted(shuffle)


def test_a_user_signal_leaves_the_outcome_to_the_command(mount):
    shuffle = mount.shuffle()
    script = f"trap '{WRITE}; exit' USR1; echo ready; while :; do sleep 0.01; done"
    with script_once_ready(shuffle, script) as process:
        process.send_signal(signal.SIGUSR1)
        assert process.wait(60) == 0
    assert blocks(shuffle) == {3: b"hello\n"}


def test_ctrl_c_ends_it_by_that_signal(mount):
    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY)

    shuffle = mount.shuffle()
    keyboard, terminal = pty.openpty()
    script = f"{WRITE}; echo ready; exec sleep 600"
    with script_once_ready(shuffle, script, stdin=terminal, preexec_fn=take_terminal) as process:
        os.write(keyboard, b"\x03")
        assert process.wait(60) == -signal.SIGINT
    os.close(keyboard)
    os.close(terminal)
    assert_aborted(shuffle)


def test_a_command_that_signals_its_parent_stops_the_map(mount):
    shuffle = mount.shuffle()
    result = run_script(shuffle, f"{WRITE}; kill $PPID; exec sleep 600")
    assert (result.returncode, "stopped by SIGTERM" in result.stderr) == (143, True)
    assert_aborted(shuffle)


def test_killing_it_ends_the_whole_command_and_commits_nothing(mount):
    shuffle = mount.shuffle()
    script = f"{WRITE}; sleep 600 | sh -c 'echo ready; exec sleep 600'"
    with script_once_ready(shuffle, script) as process:
        process.kill()
        process.communicate(timeout=60)
    assert status(shuffle)["committed_maps"] == 0
    assert run_script(shuffle, WRITE).returncode == 0


def test_a_daemon_that_restarts_midway_fails_the_map(mount):
    shuffle = mount.shuffle()
    with script_once_ready(shuffle, f"{WRITE}; echo ready; read go") as process:
        mount.restart(kill=True)
        assert "the daemon is gone" in process.communicate("\n")[1]
        assert process.returncode == 1
    assert status(shuffle)["committed_maps"] == 0


def test_refuses_what_is_no_live_shuffle(mount, tmp_path):
    def refusal(path, number=0):
        result = run_script(path, "echo ran", number=number)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    shuffle = mount.shuffle(maps=2)
    (tmp_path / "plain").mkdir()
    assert "not on a shufflefs mount" in refusal(tmp_path / "plain")
    assert list((tmp_path / "plain").iterdir()) == []
    assert "is not a shuffle" in refusal(shuffle.parent)
    assert "mkdir" in refusal(shuffle.parent / "absent")
    assert "maps=2" in refusal(shuffle, number=2)
    create(mount.shuffle("released") / ".release")
    assert "does not exist" in refusal(shuffle.parent / "released")
    mount.kill()
    assert "daemon is gone" in refusal(shuffle)
    mount.start().stop()
    assert "not on a shufflefs mount" in refusal(shuffle)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("s", "needs SHUFFLE_DIR and MAP"),
        ("s 0", "needs -- CMD"),
        ("s 0 --", "needs -- CMD"),
        ("s 0 true", "needs -- CMD"),
        ("s x -- true", "decimal number"),
        ("s 9223372036854775808 -- true", "below 2^63"),
        ("s 0 --bogus -- true", "'--bogus' is not an option"),
        ("s 0 --header -- true", "--header needs --key"),
        ("s 0 --key", "--key needs a value"),
        ("s 0 --key 0 f", "from 1"),
        ("s 0 --key 1", "either FILE"),
        ("s 0 --key 1 f -- true", "either FILE"),
        ("s 0 --key 1 --format xml f", "tsv, csv, jsonl or lines"),
        ("s 0 --key 1 f.csv", "--header or --no-header"),
        ("s 0 --key id --no-header f.csv", "--no-header goes with neither"),
        ("s 0 --key id --header f.jsonl", "JSON Lines has no"),
        ("s 0 --key id f.csv g.jsonl", "different formats"),
        ("s 0 --key id --delimiter ab f.csv", "one byte"),
    ],
)
def test_wrong_usage(arguments, message):
    result = run("map", *arguments.split())
    assert result.returncode == 2
    assert message in result.stderr
