"""The rules for blocks of CSV: their first lines, their line ends and their headers."""

import re
from errno import EINVAL

from model.search import Refused

QUOTED = re.compile(rb'(?:^|(?<=[\t,;|\n]))(?:"[^"]*(?:"|\Z))+')


def without_quoted(text):
    return QUOTED.sub(lambda found: b"_" * len(found[0]), text)


def first_record(text):
    """The first record with its line end; and the same with what is in quotes blanked out."""
    bare = without_quoted(text)
    size = bare.find(b"\n") + 1 or len(text)
    return text[:size], bare[:size]


def newline_of(text):
    """The last line's end, or else the first record's, or None."""
    ended = text if text.endswith(b"\n") else first_record(text)[1]
    return next((end for end in (b"\r\n", b"\n") if ended.endswith(end)), None)


def columns(header):
    """No header that the model writes has a separator or a quote inside its quotes."""
    return QUOTED.sub(lambda found: found[0].strip(b'"'), header.rstrip(b"\r\n"))


def has_later_field(text, separator):
    escaped = re.escape(bytes([separator]))
    return re.search(escaped + b"[^\r\n" + escaped + b"]", without_quoted(text))


def split_header(text):
    line, bare = first_record(text)
    if not line.strip(b"\r\n") and line == text:
        return b"", b""
    is_unclosed = any(found.count(b'"') % 2 for found in QUOTED.findall(line))
    if b"\0" in line or re.search(rb"\r[^\n]", bare) or is_unclosed or not line.strip(b"\r\n"):
        raise Refused(EINVAL)
    records = text[len(line) :]
    separator = next((each for each in b"\t,;|" if each in bare), ord(","))
    if not has_later_field(line, separator) and has_later_field(records[:1024], separator):
        raise Refused(EINVAL)
    return line, records


def take_headers(portions, header, setting):
    """Gives the header, and the portions without it. Each is (partition, file's name, bytes)."""
    if setting is None and not header:
        firsts = [columns(first_record(data)[0]) for *_, data in portions if data]
        if any("/" in name for _, name, _ in portions) or (firsts[1:] and len(set(firsts)) == 1):
            raise Refused(EINVAL)
    if setting != "inline":
        return header, portions
    if not header and any(data for _, name, data in portions if name == ".data"):
        raise Refused(EINVAL)
    headers, records = [header], []
    for partition, name, data in portions:
        line, rest = (b"", data) if name == ".data" else split_header(data)
        headers.append(line)
        records.append((partition, name, rest))
    headers = [line for line in headers if line]
    if len(set(map(columns, headers))) > 1:
        raise Refused(EINVAL)
    return next(iter(headers), b""), records


def join_lines(portions, header):
    """Gives the blocks and their line end."""
    newlines = {newline_of(data) for *_, data in portions} - {None}
    if len(newlines) > 1:
        raise Refused(EINVAL)
    blocks, newline = {}, next(iter(newlines), None)
    for partition, _, data in portions:
        block = blocks.get(partition, b"")
        if block and data and not block.endswith(b"\n"):
            newline = newline or newline_of(header) or b"\n"
            block += newline
        blocks[partition] = block + data
    return blocks, newline
