"""The key scanners against Python's csv and json, on seeded random records, sound and damaged."""

import csv
import decimal
import io
import json
import random
import re

import pytest
from harness import run
from map_support import blocks, partitioned

PARTITIONS = 251
SEEDS = range(3)


class Broken(Exception):
    """The reference parser refuses the input."""


def random_text(rng, specials):
    """Lengths straddle the scanners' windows of 64 bytes."""
    alphabet = "abcdefgh 019é" * rng.choice([1, 1, 8]) + specials
    return "".join(rng.choices(alphabet, k=rng.choice([0, 1, 3, 8, rng.randrange(150)])))


def damage(rng, text, specials):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *specials]) + text[at + rng.randrange(2) :]


class Csv:
    specials = '",\n\r'

    def __init__(self, rng):
        self.rng, self.width = rng, rng.randint(2, 6)
        self.field = rng.randrange(self.width)
        self.options = ["--format", "csv", "--no-header", "--key", self.field + 1]
        self.first = ",".join("x" * self.width) + "\n"

    def make(self):
        out = io.StringIO()
        quoting = self.rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        row = [random_text(self.rng, self.specials) for _ in range(self.width)]
        csv.writer(out, quoting=quoting).writerow(row)
        return out.getvalue()[:-2] + self.rng.choice(["\n", "\r\n"])

    def parse(self, text):
        """Python takes a bare CR for an error when it is given lines that end at newlines."""
        lines = re.findall(".*\n", text)
        reader, done = csv.reader(lines, strict=True), 0
        try:
            for row in reader:
                record, done = "".join(lines[done : reader.line_num]), reader.line_num
                if len(row) == self.width:
                    yield row[self.field], record
                elif record.strip(" \r\n"):
                    raise Broken
        except csv.Error as error:
            raise Broken from error


class Tsv:
    specials = '\t\n",\\'

    def __init__(self, rng):
        self.rng, self.field = rng, rng.randint(1, 3)
        self.options = ["--lenient", "--key", self.field + 1]
        self.first = "x\t" * self.field + "\n"

    def make(self):
        row = [random_text(self.rng, '",\\') for _ in range(self.field + self.rng.randint(1, 2))]
        return "\t".join(row) + self.rng.choice(["\n", "\r\n"])

    def parse(self, text):
        for line in re.findall(".*\n", text):
            row = line.rstrip("\r\n").split("\t")
            if len(row) > self.field:
                yield row[self.field], line
            elif line.strip():
                raise Broken


class Members(list):
    """A JSON object, with any duplicate names."""


class Number(str):
    """A JSON number as it was written."""

    def spelling(self):
        """The manual's spelling of its value."""
        mantissa, _, exponent = self.lower().partition("e")
        if len(exponent.lstrip("+-0")) > 18:
            raise Broken
        whole, _, fraction = mantissa.lstrip("-").partition(".")
        written = (whole + fraction).lstrip("0")
        digits, sign = written.rstrip("0"), "-" * mantissa.startswith("-")
        power = int(exponent or 0) - len(fraction) + len(written) - len(digits)
        if not digits:
            return "0"
        if power > 1024 or -power - len(digits) > 1024:
            return f"{sign}{digits}e{power}"
        return format(decimal.Decimal(f"{sign}{digits}e{power}"), "f")


class JsonLines:
    specials = '"\\{}[],:-+.0eEu \t\x01'
    options = ["--format", "jsonl", "--key", "kéy"]
    first = '{"kéy":0}\n'

    def __init__(self, rng):
        self.rng = rng

    def scalar(self):
        rng = self.rng
        text = random_text(rng, rng.choice(["", "{[,:]}", '"\\/\n\t\0😀\u2028']))
        number = rng.randint(-5, 10 ** rng.randrange(30))
        other = rng.choice([None, True, False, float("nan"), float("-inf"), 1e-9, 1e22, 0])
        return rng.choice([text, text, text, number, number, rng.uniform(-99, 99), other])

    def value(self, depth):
        kind = self.rng.randrange(8) if depth else 0
        if kind < 6:
            return self.scalar()
        items = [self.value(depth - 1) for _ in range(self.rng.randrange(4))]
        return items if kind == 6 else dict(zip(["kéy", "", "x"], items, strict=False))

    def make(self):
        rng, depth = self.rng, self.rng.choice([0, 3])
        members = [(random_text(rng, '"'), self.value(depth)) for _ in range(rng.randrange(5))]
        members.insert(rng.randint(0, len(members)), ("kéy", self.scalar()))
        separators = rng.choice([(",", ":"), (", ", ": "), (" ,\t", "\r : ")])
        text = json.dumps(dict(members), ensure_ascii=rng.random() < 0.3, separators=separators)
        return text + rng.choice(["\n", "\r\n", " \n"])

    def parse(self, text):
        spelled = {"parse_int": Number, "parse_float": Number, "parse_constant": str}
        for line in re.findall(".*\n", text):
            try:
                record = json.loads(line, object_pairs_hook=Members, **spelled)
            except ValueError as error:
                raise Broken from error
            members = record if isinstance(record, Members) else []
            keys = [value for name, value in members if name == "kéy"]
            if len(keys) != 1 or isinstance(keys[0], list):
                raise Broken
            if isinstance(keys[0], Number):
                keys[0] = keys[0].spelling()
            yield keys[0] if isinstance(keys[0], str) else json.dumps(keys[0]), line


def map_text(shuffle, syntax, text):
    return run(
        "map", shuffle, 0, *syntax.options, "--trust-pipe", "-", input=text.encode(), text=False
    )


def sort_out(syntax, count):
    """Damages half of `count` records, and lets the reference parser say which are still sound."""
    sound, broken = [syntax.first], []
    for index in range(count):
        text = syntax.make()
        if index % 2:
            text = damage(syntax.rng, text[:-1], syntax.specials) + "\n"
        try:
            list(syntax.parse(text))
            sound.append(text)
        except Broken:
            broken.append(text)
    return "".join(sound), broken


@pytest.mark.parametrize("make_syntax", [Tsv, Csv, JsonLines])
def test_agrees_with_python(mount, make_syntax):
    for seed in SEEDS:
        syntax = make_syntax(random.Random(seed))
        sound, broken = sort_out(syntax, 8000)
        shuffle = mount.shuffle(f"seed{seed}", partitions=PARTITIONS)
        assert len(broken) >= 25
        for text in broken[:25]:
            result = map_text(shuffle, syntax, syntax.first + text)
            assert result.returncode == 1, (seed, text)
            assert b"standard input: line " in result.stderr
        result = map_text(shuffle, syntax, sound)
        assert result.returncode == 0, (seed, result.stderr)
        records = [
            (key.encode(errors="surrogatepass"), record.rstrip("\r\n").encode() + b"\n")
            for key, record in syntax.parse(sound)
        ]
        assert blocks(shuffle) == partitioned(records, PARTITIONS), seed
