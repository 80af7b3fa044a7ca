"""Tools that copy or move folders commit nothing, so they must fail and keep their source."""

import os

import pytest
from harness import commit, create
from support import contents, put, shell

SHUTIL = """python3 -c 'import shutil, sys; shutil.%s(*sys.argv[1:]%s)' "$FROM" "$TO" """
TOOLS = {
    "mv": 'mv "$FROM" "$TO"',
    "cp -a": 'cp -a "$FROM" "$TO"',
    "cp -r": 'cp -r "$FROM" "$TO"',
    "rsync -a": 'rsync -a "$FROM/" "$TO"',
    "rsync --inplace": 'rsync -a --inplace --remove-source-files "$FROM/" "$TO"',
    "tar": 'tar -C "${FROM%/*}" -c "${FROM##*/}" | tar -C "${TO%/*}" -x',
    "tar of a user": 'tar -C "${FROM%/*}" -c "${FROM##*/}" | tar -C "${TO%/*}" -xm --no-same-owner',
    "busybox mv": 'busybox mv "$FROM" "$TO"',
    "busybox cp": 'busybox cp -a "$FROM" "$TO"',
    "shutil.move": SHUTIL % ("move", ""),
    "shutil.copytree": SHUTIL % ("copytree", ""),
    "shutil.copytree of bytes": SHUTIL % ("copytree", ", copy_function=shutil.copyfile"),
}


def assert_fails_and_keeps(tool, source, target, umask="022"):
    before = contents(source)
    result = shell(f"umask {umask}; {TOOLS[tool]}", "/", check=False, FROM=source, TO=target)
    assert result.returncode != 0 and result.stderr
    assert source.is_dir() and contents(source) == before


@pytest.fixture
def staged(tmp_path):
    folder = tmp_path / "staged/4"
    folder.mkdir(parents=True)
    for partition in "01":
        (folder / partition).write_text(partition)
    os.utime(folder, (0, 0))
    return folder


@pytest.mark.parametrize("umask", ["000", "022", "077"])
@pytest.mark.parametrize("tool", TOOLS)
def test_a_staged_folder(mount, staged, tool, umask):
    shuffle = mount.shuffle()
    assert_fails_and_keeps(tool, staged, shuffle / "4", umask)
    assert "MAP.TAG" in mount.errors() or tool.startswith("rsync")
    assert contents(shuffle) == {}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_staged_folder_of_partition_folders(mount, staged, tool):
    for partition in "01":
        (staged / f"p={partition}").mkdir()
        (staged / partition).rename(staged / f"p={partition}/part")
    os.utime(staged, (0, 0))
    assert_fails_and_keeps(tool, staged, mount.shuffle() / "4")


@pytest.mark.parametrize("tool", ["mv", "cp -a", "rsync -a", "tar", "shutil.move"])
def test_a_staged_map_with_no_blocks(mount, tmp_path, tool):
    (tmp_path / "4").mkdir()
    os.utime(tmp_path / "4", (0, 0))
    assert_fails_and_keeps(tool, tmp_path / "4", mount.shuffle() / "4")


@pytest.mark.parametrize("tool", TOOLS)
def test_an_application_from_another_mount(mounts, tool):
    source, target = mounts(), mounts()
    commit(source.shuffle(app="maps"), 0, {0: b"x"})
    put(source.shuffle(app="blocks").parent, "b", b"x")
    assert_fails_and_keeps(tool, source.path / "maps", target.path / "maps")
    if tool == "rsync -a":
        # It writes a file under a dot name and then renames it, which is how a block is put.
        shell(TOOLS[tool], "/", FROM=source.path / "blocks", TO=target.path / "blocks")
        assert contents(target.path) == {"blocks/.blocks/b": b"x"}
    else:
        assert_fails_and_keeps(tool, source.path / "blocks", target.path / "blocks")


@pytest.mark.parametrize("tool", sorted(TOOLS.keys() - {"tar", "tar of a user"}))
def test_every_tool_can_fill_a_private_attempt(mount, staged, tool):
    shuffle = mount.shuffle()
    shell(TOOLS[tool], "/", FROM=staged, TO=shuffle / "4.copy")
    create(shuffle / "4.copy/.commit")
    assert contents(shuffle) == {"4/0": b"0", "4/1": b"1"}


JAVA = """
    import java.nio.file.*;
    class Mapper {
        public static void main(String[] arguments) throws Exception {
            Files.createDirectories(Path.of("4"));
            Files.writeString(Path.of("4/0"), "0", StandardOpenOption.CREATE_NEW);
        }
    }
"""
PYTHON = """python3 -c 'import os; os.makedirs("4", %s); open("4/0", "%s").write("0")'"""
MAPPERS = {
    "mkdir": "mkdir 4; printf 0 > 4/0",
    "mkdir -p and cp": 'mkdir -p 4; cp "$FROM/0" 4',
    "mkdir and mv": 'mkdir 4; mv "$FROM/0" 4 2> /dev/null',
    "mkdir and touch": "busybox mkdir -p 4; printf 0 > 4/0; touch 4",
    "os.makedirs": PYTHON % ("0o777", "x"),
    "mode 755": PYTHON % ("0o755", "w"),
    "java": 'java -XX:TieredStopAtLevel=1 "$FROM/../Mapper.java"',
}


@pytest.mark.parametrize("mapper", MAPPERS)
def test_mappers_still_write_in_place_under_a_private_umask(mount, staged, mapper):
    shuffle = mount.shuffle()
    (staged.parent / "Mapper.java").write_text(JAVA)
    shell(f"umask 077; {MAPPERS[mapper]}; touch 4/.commit", shuffle, FROM=staged)
    assert contents(shuffle) == {"4/0": b"0"}
    assert (shuffle / "4").stat().st_mode & 0o777 == 0o700
