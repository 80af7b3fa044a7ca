"""The store is private; with allow_other, owners and modes are kept and enforced."""

import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import commit, eventually, status
from support import contents, put, require_root

ALICE, BOB, TEAM = 61001, 61002, 61000


def as_user(user, mount, script, groups=()):
    """Runs bash in the mount's root, which it enters before it gives up root."""
    require_root("to act as other users")
    return subprocess.run(
        ["bash", "-eu", "-c", script],
        cwd=mount.path,
        user=user,
        group=user,
        extra_groups=list(groups),
        umask=0o022,
        env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


def allowed(user, mount, script, groups=()):
    result = as_user(user, mount, script, groups)
    assert result.returncode == 0, f"{script}: {result.stderr}"
    return result.stdout


def denied(user, mount, *scripts):
    for script in scripts:
        result = as_user(user, mount, script)
        assert result.returncode != 0 and result.stdout == "", script
        assert "Permission denied" in result.stderr or "not permitted" in result.stderr, script


def owner_and_mode(path):
    found = path.stat()
    return found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)


@pytest.fixture
def shared(mounts):
    """A mount that anyone may add applications to, where Alice has a job half done."""
    mount = mounts("allow_other")
    mount.path.chmod(0o1777)
    script = """
        mkdir -p a/s a/.executors/e; cd a/s; echo maps=2 > .config
        mkdir 0.x; echo zero > 0.x/0; touch 0.x/.commit
        mkdir 1.x; echo one > 1.x/0
        cd ../.blocks; echo loose > .b; mv .b b
    """
    allowed(ALICE, mount, script)
    return mount


def test_the_store_is_private_whatever_the_umask(mounts):
    mount = mounts(umask=0)
    commit(mount.shuffle(), 0, {0: b"x"})
    put(mount.path / "app", "b", b"x")
    assert [p for p in [mount.store, *mount.store.rglob("*")] if p.stat().st_mode & 0o077] == []


def test_an_empty_folder_becomes_private_when_it_becomes_a_store(mounts):
    mount = mounts(start=False)
    mount.store.mkdir(0o755)
    assert mount.start().store.stat().st_mode & 0o077 == 0


def test_without_allow_other_only_the_mounting_user_has_access(mount):
    commit(mount.shuffle(), 0, {0: b"x"})
    denied(ALICE, mount, "ls", "cat app/s/0/0", "mkdir mine", "touch app/.release")


def test_others_cannot_add_applications_until_the_root_allows_it(mounts):
    denied(ALICE, mounts("allow_other"), "mkdir mine")


def test_owners_and_modes_are_kept_across_a_kill(shared):
    script = """
        cd a; chmod 750 s; chmod 600 s/1.x/0; chmod 710 s/1.x; touch s/1.x/.commit
        umask 077; mkdir t t/0.x; echo x > .blocks/.c; mv .blocks/.c .blocks/c
    """
    allowed(ALICE, shared, script)
    os.chown(shared.path / "a/t", BOB, TEAM)
    modes = {"a": 0o755, "a/s": 0o750, "a/s/0": 0o755, "a/s/0/0": 0o644, "a/s/1": 0o710}
    modes |= {"a/s/1/0": 0o600, "a/t/0.x": 0o700, "a/.blocks/c": 0o600, "a/.executors/e": 0o755}
    for _ in range(2):
        for name, mode in modes.items():
            assert owner_and_mode(shared.path / name) == (ALICE, ALICE, mode), name
        assert owner_and_mode(shared.path / "a/t") == (BOB, TEAM, 0o700)
        assert owner_and_mode(shared.path)[2] == 0o1777
        shared.restart(kill=True)


def test_another_user_reads_what_the_modes_allow_and_changes_nothing(shared):
    before = contents(shared.path)
    assert allowed(BOB, shared, "cat a/s/0/0 a/s/.reduce/0@0 a/.blocks/b") == "zero\nzero\nloose\n"
    verbs = [f"a/s/1.x/.{verb}" for verb in ("commit", "abort", "checkpoint", "rollback")]
    verbs += [f"{folder}/.release" for folder in ("a", "a/s", "a/s/0", "a/.executors/e")]
    denied(BOB, shared, *(f"touch {verb}" for verb in verbs))
    folders = ("a", "a/s", "a/s/1.x", "a/.executors/e")
    denied(BOB, shared, *(f"echo x.y=z > {folder}/.config" for folder in folders))
    denied(BOB, shared, "mkdir a/t", "mkdir a/s/1.y", "mkdir a/.executors/f", "mv -T a/s/1.x a/s/1")
    denied(BOB, shared, "echo x >> a/s/1.x/0", "echo x > a/s/1.x/1", "echo x > a/.blocks/.c")
    denied(BOB, shared, "rm -f a/s/0/0", "rm -f a/.blocks/b", "rmdir a/s/1.x", "chmod 777 a/s")
    assert contents(shared.path) == before
    assert allowed(ALICE, shared, "touch a/s/1.x/.commit; cat a/s/.reduce/0") == "zero\none\n"


@pytest.mark.parametrize("folder", ["a", "a/s"])
def test_a_private_folder_hides_everything_below_it(shared, folder):
    names = ["0/0", ".reduce/0@0", ".sizes/0@0", ".status", ".config", ".descriptors/0", "1.x/0"]
    allowed(BOB, shared, "cd a/s; cat " + " ".join(names))
    allowed(ALICE, shared, f"chmod 700 {folder}")
    denied(BOB, shared, *(f"cat a/s/{name}" for name in [*names, ".wait"]))


@pytest.mark.parametrize("private", ["1.x/0", "1.x"])
def test_the_views_do_not_give_away_a_private_block(shared, private):
    allowed(ALICE, shared, f"cd a/s; chmod go= {private}; touch 1.x/.commit")
    names = ["1/0", ".reduce/0", ".reduce/0-1", ".reduce/0@1", ".by-partition/0/1"]
    for _ in range(2):
        allowed(ALICE, shared, "cd a/s; cat " + " ".join(names))
        denied(BOB, shared, *(f"cat a/s/{name}" for name in names))
        assert allowed(BOB, shared, "cat a/s/.reduce/0@0") == "zero\n"
        shared.restart(kill=True)


def test_the_views_do_not_give_away_private_data(shared):
    script = "cd a/s/1.x; rm 0; (umask 077; echo one > .data); echo 0 4 > .index; touch .commit"
    allowed(ALICE, shared, script)
    denied(BOB, shared, "cat a/s/1/0", "cat a/s/.reduce/0", "cat a/s/.by-partition/0/1")


@pytest.mark.parametrize("private", ["1.x", "1.x/.header"])
def test_the_views_do_not_give_away_a_private_header(shared, private):
    script = f"cd a/s; echo secret > 1.x/.header; chmod go= {private}; touch 1.x/.commit"
    allowed(ALICE, shared, script)
    names = [".reduce/5", ".reduce/0@0", ".by-partition/0/0", ".by-partition/5/1"]
    for _ in range(2):
        assert allowed(ALICE, shared, "cd a/s; cat " + " ".join(names)).count("secret") == 4
        denied(BOB, shared, *(f"cat a/s/{name}" for name in names))
        assert allowed(BOB, shared, "cat a/s/0/0 a/s/.sizes/0@0") == "zero\n0 0 5\n"
        shared.restart(kill=True)


@pytest.mark.parametrize("private", ["", "0.x", "0.x/p=0", "0.x/p=0/a.csv"])
def test_partition_folders_and_their_headers_stay_as_private_as_they_were(shared, private):
    script = f"""
        mkdir -m 777 a/t; cd a/t; printf 'maps=2\\nheader=inline\\n' > .config; mkdir -p 0.x/p=0
        for name in a b; do printf 'secret\\n1' > 0.x/p=0/$name.csv; done
        {"chmod go= " + private if private else ""}
        touch 0.x/.commit
    """
    allowed(ALICE, shared, script)
    script = """
        cd a/t; mkdir 1.x; echo mine > 1.x/0.csv
        touch 1.x/.commit || cat ../../.errors 1.x/.status
    """
    told = allowed(BOB, shared, script)
    assert "the other maps" in told and ("secret" in told) == (not private)
    names = ["a/t/0/.header", "a/t/0/0.csv", "a/t/.reduce/0@0"]
    assert allowed(ALICE, shared, "cat " + " ".join(names)) == "secret\n1\n1secret\n1\n1\n"
    if private:
        denied(BOB, shared, *(f"cat {name}" for name in names))


def test_one_readable_header_is_enough(shared):
    script = """
        mkdir a/t; cd a/t; echo maps=2 > .config; mkdir -m 700 0.x; mkdir 1.x
        for map in 0 1; do echo head > $map.x/.header; touch $map.x/.commit; done
    """
    allowed(ALICE, shared, script)
    assert allowed(BOB, shared, "cat a/t/.reduce/0") == "head\n"


def test_a_group_shares_a_shuffle(shared):
    allowed(ALICE, shared, f"chgrp {TEAM} a/s; chmod 770 a/s", [TEAM])
    denied(BOB, shared, "ls a/s")
    script = f"""
        cd a/s; echo maps=2 > .config; mkdir 1.y; echo bob > 1.y/0
        chgrp {TEAM} 1.y 1.y/0; chmod o= 1.y 1.y/0; touch 1.y/.commit
    """
    allowed(BOB, shared, script, [TEAM])
    assert owner_and_mode(shared.path / "a/s/1/0") == (BOB, TEAM, 0o640)
    assert allowed(ALICE, shared, "cat a/s/.reduce/0", [TEAM]) == "zero\nbob\n"
    denied(ALICE, shared, "cat a/s/.reduce/0")


def test_release_takes_no_more_than_rm_r_could(shared):
    allowed(ALICE, shared, "chmod 1777 a/s")
    denied(BOB, shared, "rm -rf a/s", "touch a/s/.release")
    assert status(shared.path / "a/s")["committed_maps"] == 1


def test_the_mounts_own_reports_are_for_the_mounting_user(shared):
    denied(ALICE, shared, "cat .status", "cat .metrics")
    assert ".commit" in allowed(ALICE, shared, "cat .help")
    script = "cd a/s/1.x; : > notes; touch .commit 2> /dev/null || cat .status"
    assert "notes" in allowed(ALICE, shared, script).partition("last_refusal")[2]


def test_each_user_reads_their_own_refusals_and_no_others(shared):
    as_user(ALICE, shared, "mkdir a/s/alices-mistake")
    assert allowed(BOB, shared, "cat .errors") == ""
    as_user(BOB, shared, "mkdir .bobs-mistake")
    alices, bobs = (line + "\n" for line in shared.errors().splitlines())
    assert "alices-mistake: EINVAL" in alices and "bobs-mistake: EINVAL" in bobs

    def reads(user):
        return allowed(user, shared, 'for i in {1..300}; do echo "$(< .errors)"; done')

    with ThreadPoolExecutor(3) as pool:
        seen = list(pool.map(reads, [ALICE, BOB, 0]))
    assert seen == [alices * 300, bobs * 300, (alices + bobs) * 300]


def test_a_user_learns_of_failures_that_no_call_of_theirs_met(shared):
    script = """
        mkdir -p q/s t/s; echo quota=4K > q/.config; echo attempt_ttl=10ms > t/s/.config
        mkdir q/s/0.x t/s/0.x; ! head -c 100000 /dev/urandom > q/s/0.x/0
    """
    as_user(ALICE, shared, script)
    eventually(lambda: "attempt_ttl" in shared.errors(), "the attempt to expire")
    told = allowed(ALICE, shared, "cat .errors")
    assert "/q/s/0.x/0: EDQUOT" in told and "/t/s/0.x: ECANCELED" in told
    assert allowed(BOB, shared, "cat .errors") == ""
