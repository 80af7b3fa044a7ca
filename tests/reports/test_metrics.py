""".metrics, read with the parser of Prometheus's own client library."""

import errno
import math
import os
import re
from collections import defaultdict

from harness import ROOT, attempt, commit, create, refused, status
from prometheus_client.parser import text_string_to_metric_families


def families(mount):
    return list(text_string_to_metric_families((mount.path / ".metrics").read_text()))


def scrape(mount):
    """Maps each sample's name without the prefix, then its label values, to its value."""
    samples = [sample for family in families(mount) for sample in family.samples]
    values = {
        " ".join([sample.name.removeprefix("shufflefs_"), *sample.labels.values()]): sample.value
        for sample in samples
    }
    assert len(values) == len(samples), "a series stands twice"
    return values


def assert_values(mount, expected):
    values = scrape(mount)
    assert {name: values[name] for name in expected} == expected


def test_names_follow_the_conventions(mount):
    commit(mount.shuffle('a"b\\c\n}'), 0, {0: b"x"})
    found = families(mount)
    assert len({family.name for family in found}) == len(found) > 0
    raw = (mount.path / ".metrics").read_text()
    for family in found:
        assert re.fullmatch(r"shufflefs(_[a-z]+)+", family.name)
        assert family.documentation and family.samples
        if family.type == "counter":
            # The parser would supply a missing suffix.
            assert f"# TYPE {family.name}_total counter\n" in raw
        elif family.type == "histogram":
            assert family.name.endswith("_seconds")
        else:
            assert family.type == "gauge"
            assert not family.name.endswith(("_total", "_count", "_sum", "_bucket"))


def test_histograms_are_cumulative_and_count_the_work(mount):
    shuffle = mount.shuffle()
    for number in range(5):
        commit(shuffle, number, {0: b"x"})
    buckets = defaultdict(list)
    for family in families(mount):
        for sample in family.samples:
            if bound := sample.labels.pop("le", None):
                series = family.name.removeprefix("shufflefs_"), *sample.labels.values()
                buckets[series].append((float(bound), sample.value))
    for pairs in buckets.values():
        bounds, counts = map(list, zip(*pairs, strict=True))
        assert bounds == sorted(set(bounds)) and bounds[-1] == math.inf
        assert counts == sorted(counts)
    assert buckets["commit_duration_seconds",][-1][1] == 5
    assert buckets["fuse_request_duration_seconds", "mkdir"][-1][1] >= 5
    values = scrape(mount)
    assert values["commit_duration_seconds_count"] == 5
    assert values["commit_duration_seconds_sum"] > 0


def test_counters_follow_the_work(mount):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {0: b"a" * 1000, 1: b"b" * 200})
    commit(shuffle, 1, {0: b"c" * 30})
    assert len((shuffle / ".reduce" / "0").read_bytes()) == 1030
    assert_values(mount, {"commits_total": 2, "written_bytes_total": 1230, "aborts_total": 0})
    assert_values(mount, {"read_bytes_total": 1030, "committed_bytes": 1230, "committed_blocks": 3})

    folder = attempt(mount.shuffle("other"), 0, {"no partition": b"x"})
    for verb in ".checkpoint", ".checkpoint", ".rollback":
        create(folder / verb)
    with refused(errno.EINVAL):
        create(folder / ".commit")
    assert_values(mount, {"checkpoints_total": 2, "rollbacks_total": 1, "open_attempts": 1})
    assert_values(mount, {"refusals_total EINVAL": 1, "refusals_total ENOSPC": 0})

    create(folder / ".abort")
    create(shuffle / ".release")
    assert_values(mount, {"aborts_total": 1, "releases_total": 1, "commits_total": 2})
    assert_values(mount, {"open_attempts": 0, "committed_bytes": 0, "stored_bytes": 0})


def test_gauges_outlive_a_restart_and_agree_with_status_and_df(mount):
    commit(mount.shuffle(compression="zstd"), 0, {0: b"a" * 100_000})
    mount.restart()
    stored, disk = status(mount.path)["stored_bytes"], os.statvfs(mount.store)
    assert 0 < stored < 100_000
    assert_values(mount, {"commits_total": 0, "committed_bytes": 100_000, "stored_bytes": stored})
    assert_values(mount, {"disk_size_bytes": disk.f_blocks * disk.f_frsize, "committed_maps": 1})


def test_damage_is_counted(mount):
    shuffle, content = mount.shuffle(), b"a block that is about to be damaged"
    commit(shuffle, 0, {0: content})
    mount.stop()
    [file] = mount.data_files()
    file.write_bytes(file.read_bytes().replace(content, content.upper()))
    mount.start()
    assert scrape(mount)["checksum_failures_total"] == 0
    with refused(errno.EIO):
        (shuffle / "0" / "0").read_bytes()
    values = scrape(mount)
    assert values["checksum_failures_total"] > 0 and values["refusals_total EIO"] > 0


def test_the_operators_page_names_only_metrics_that_exist(mount):
    page = (ROOT / "docs" / "operations.md").read_text()
    named = set(re.findall(r"shufflefs_([a-z_]+[a-z])", page))
    assert named and named <= {name.split()[0] for name in scrape(mount)}
