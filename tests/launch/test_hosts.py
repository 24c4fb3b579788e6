import codecs
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpjpy import LaunchError
from mpjpy_launch.run.hosts import Host, parse_list, place, read_file


@pytest.fixture
def read(tmp_path):
    def read(content, ranks=None):
        path = tmp_path / "machines"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(place(read_file(path), ranks).items())

    return read


@pytest.mark.parametrize(
    "content",
    [
        "n01\nn01\nn02\nn02\n",
        "n01\nn02\nn01\nn02",
        "n01:2\nn02:2\n",
        "n01 slots=2\nn02 slots=2 max_slots=8\n",
        "n01 max-slots=2\nn02 cpu=2\n",
        "n[01-02]:2\n",
        "n0[1,2] slots=2\n",
        "n01:2, n02:2\n",
        '"n01:2"\r\n"n02 slots=2"\r\n',
        "n01:2,\nn02:2,\n,\n",
        "# rack 1\n\n  n01 : 2  # fast\n \t\nn02\tSLOTS = 2#slow\n",
        "n01\u00a0slots=2\nn02:2\n",
        "n01:2\r\nn02:2\r\n",
        "n01:2\rn02:2\r",
        "\ufeffn01:2\r\n\ufeffn02:2\r\n",
        "n01:2\r\nn02:2\r\n".encode("utf-16"),
        codecs.BOM_UTF16_BE + "n01:2\nn02:2\n".encode("utf-16-be"),
        "# café\x85x\nn01:2\nn02:2\n".encode("latin-1"),
        "# one\u2028comment\nn01:2\nn02:2\n",
    ],
)
def test_every_spelling_of_a_hostfile_gives_the_same_hosts(read, content):
    assert read(content) == [("n01", 2), ("n02", 2)]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("node[01-03,7]", "node01 node02 node03 node7"),
        ("n[8-11]", "n8 n9 n10 n11"),
        ("n[098-100,0]", "n098 n099 n100 n0"),
        ("n[01-3]", "n01 n02 n03"),
        ("r[2,1]-[0-1].lan", "r2-0.lan r2-1.lan r1-0.lan r1-1.lan"),
        ("[1-2]a[5][6]", "1a56 2a56"),
    ],
)
def test_a_range_stands_for_its_names_in_order(pattern, names):
    assert list(parse_list(pattern)) == names.split()


def test_a_list_keeps_its_order_and_the_width_of_its_ranges():
    placed = place(parse_list("z,r[1-2]n[09-10]:2,10.0.0.[7,9],a.b_c-d:3"), None)
    assert list(placed.items()) == [
        ("z", 1),
        *[(name, 2) for name in ("r1n09", "r1n10", "r2n09", "r2n10")],
        ("10.0.0.7", 1),
        ("10.0.0.9", 1),
        ("a.b_c-d", 3),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *[
            (name, "not a host name")
            for name in ("-oBatchMode=no", "--help", "a;b", "$(id)", "`id`", "a|b", "'a'", "a/b")
        ],
        *[(name, "not a host name") for name in ("+n1", "^a", "a\0", "nöde", ":4", "a" * 254)],
        ("-[1-2]", "not a host name"),
        ("me@a", "ssh/config"),
        ("a port=22", "ssh/config"),
        ("::1", "IPv6"),
        *[(f"a:{count}", "whole number") for count in ("", "0", "-1", "2.5", "x", "٢", "9" * 5000)],
        ("a slots=", "whole number"),
        ("a 4", "NAME:4"),
        ("a b", "join hosts by ','"),
        ("a slot=4", "'slot=4' cannot follow"),
        ("a:2 slots=4", "twice"),
        ("a slots=2 cpu=4", "twice"),
        ("a slots=4 max_slots=2", "more than max_slots"),
        *[(name, "not a range") for name in ("a[1-", "a]", "a[[1]]", "a[4-1]", "a[a-c]", "a[]")],
        ("a[1-99999999999]", "more than 100000 hosts"),
        ("a[" + "1-99999," * 5000 + "1]", "more than 100000 hosts"),
        ("a" + "[1-2]" * 2000, "more than 100000 hosts"),
        ("a[1-999][1-999]", "more than 100000 hosts"),
        ("a[1-" + "9" * 90 + "]", "more than 100000 hosts"),
        ("a[10-9]", "runs backwards"),
        ("a[1-04]", "pad both ends"),
        ("a[1,]", "not a range"),
        *[
            (line, "neither a host name nor an IPv4 address; write NAME, NAME:4")
            for line in ("node01,4", "a, 4", "a,4.0", "a:2,b,4", "n[1-2],8", "n1,3-4", "4", "4,a")
        ],
        *[(line, "nor an IPv4") for line in ("10.0.7", "10.0.0.256", "10.0.0.[08-10]", "[1-2]")],
        ("a;4", "not a host name"),
        ("a,slots=4", "not a host name"),
        ("a[1-60000],b[1-60000]", "more than 100000 hosts"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_bad_line_is_refused_with_its_number(read, line, cause):
    with pytest.raises(LaunchError, match="machines, line 4: ") as error:
        read(f"# hosts\r\n\r\ngood\r\n{line}\r\n")
    assert cause in str(error.value)
    assert len(str(error.value).partition("line 4")[2]) < 320
    assert ascii(line[:20])[:-1] in str(error.value)
    with pytest.raises(LaunchError, match=r"^--hosts: "):
        parse_list(line)


def test_no_hosts_is_an_error_and_not_this_machine(read, tmp_path):
    with pytest.raises(LaunchError, match="names no host"):
        read("# none\n\n")
    with pytest.raises(LaunchError, match="names no host"):
        parse_list(" , ")
    with pytest.raises(LaunchError, match="cannot read the hostfile"):
        read_file(tmp_path)


def test_more_ranks_than_slots_go_round_again_up_to_max_slots(read):
    assert read("a:2\nb:2\n", 1) == [("a", 1)]
    assert read("a\nb\nc\n", 7) == [("a", 3), ("b", 2), ("c", 2)]
    assert read("a slots=2 max_slots=3\nb\n", 9) == [("a", 3), ("b", 6)]
    assert read("a\nb\n", 2_000_000_001) == [("a", 1_000_000_001), ("b", 1_000_000_000)]
    with pytest.raises(LaunchError, match="5 ranks do not fit: the hosts take 4"):
        read("a max_slots=4\n", 5)


@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from([0, 1, 5, math.inf])), max_size=4),
    st.integers(1, 60),
)
def test_placement_equals_dealing_the_ranks_one_by_one(sizes, ranks):
    hosts = {f"h{at}": Host(slots, slots + more) for at, (slots, more) in enumerate(sizes)}
    hosts["last"] = Host(1, math.inf)
    dealt = []
    for name in [name for name, host in hosts.items() for _ in range(host.slots)] * ranks:
        if len(dealt) < ranks and dealt.count(name) < hosts[name].limit:
            dealt.append(name)
    assert place(hosts, ranks) == {name: dealt.count(name) for name in dealt}
