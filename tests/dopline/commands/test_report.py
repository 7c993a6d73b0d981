import base64
import json
import re
from xml.etree import ElementTree

import pytest

import dopline
from dopline.cli import main

HEADER = "account,speaker,digits,label,condition,decision,score"
TRIALS = [
    "ann,ann,1 2,target,quiet,accept,4",
    "ann,ann,2 3,target,noisy,reject,-1",
    "bob,bob,1 2,target,quiet,accept,5",
    "bob,bob,1 3,target,noisy,accept,3",
    "ann,bob,1 2,impostor,quiet,reject,-4",
    "ann,bob,1 3,impostor,noisy,reject,-3",
    "bob,ann,1 2,impostor,quiet,no-speech,",
    "bob,ann,3 4,impostor,noisy,unsure,1",
    "bob,bob,5 6,wrong-digits,quiet,wrong-digits,9",
]


@pytest.fixture
def table(tmp_path):
    def write(lines=TRIALS, name="scores.csv", header=HEADER):
        (tmp_path / name).write_text("\n".join([header, *lines]), "utf-8")
        return str(tmp_path / name)

    return write


def test_figures_for_each_condition(table, capsys):
    assert main(["report", table(), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary == json.loads(json.dumps(dopline.summarise(table())))
    assert {name: own["eer"] for name, own in summary.items()} == {"noisy": 0.5, "quiet": 0, "all": 0.25}
    together = summary["all"]
    assert [together[key] for key in ("targets", "impostors", "eer_per_speaker", "zfr", "zfa")] == [4, 4, 0, 0.25, 0.25]
    assert together["decisions"]["target"] == {"accept": 3, "reject": 1}

    def errors(key):
        return {name: (own["false_rejects"], own["false_accepts"]) for name, own in together[key].items()}

    assert errors("by_account") == {"ann": (1, 0), "bob": (0, 1)}
    assert errors("by_impostor") == {"ann": (0, 1), "bob": (0, 0)}
    assert errors("by_digit") == {"1": (0, 0), "2": (1, 0), "3": (1, 1), "4": (0, 1)}


def test_two_files_are_compared_trial_by_trial_in_any_order(table, capsys):
    worse = table([line.replace(",-4", ",8") for line in TRIALS[-2::-1]], "worse.csv")
    compared = dopline.summarise(table(), worse)["all"]["against"]
    assert compared["mcnemar"] == {"false_rejects": 1, "only_first": 0, "only_second": 1, "both": 0, "p": 1}
    assert main(["report", table(), "--against", worse]) == 0
    assert "0 false accepts only here, 1 only there" in capsys.readouterr().out
    fewer = table(TRIALS[1:], "fewer.csv")
    for first, second in ((table(), fewer), (fewer, table())):
        assert main(["report", first, "--against", second]) == 2
        assert "scores.csv, line 2: this trial is not in" in capsys.readouterr().err


def test_the_page_stands_alone_and_keeps_names_as_text(table, tmp_path):
    name = "<script>$\\frac$"
    scores = table([line.replace("quiet", name).replace("ann", name) for line in TRIALS])
    assert main(["report", scores, "--against", scores, "--html", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "25.00%" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    plots = [ElementTree.fromstring(base64.b64decode(s.removeprefix("data:image/svg+xml;base64,"))) for s in sources]
    assert len(plots) == 2 + 3
    assert name in "".join(plots[0].itertext())


@pytest.mark.parametrize(
    "lines",
    [
        ["target,1"],
        ["wrong-digits,1"],
        ["target,1", "impostor,1"],
        ["target,", "impostor,"],
        ["target,1", "impostor,"],
        ["genuine,-1e300", "nontarget,1e300"],
    ],
)
def test_tables_that_can_give_few_figures_still_give_a_report(table, tmp_path, capsys, lines):
    scores = table(lines, header="label,score")
    assert main(["report", scores, "--json", "--html", str(tmp_path / "page.html")]) == 0
    summary = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (summary["all"]["eer"] is None) == (len(lines) == 1)
    assert main(["report", scores]) == 0


@pytest.mark.parametrize(
    ("line", "cause"), [("maybe,1", "label must be"), ("target,high", "not a number"), (",1", "needs a label")]
)
def test_a_bad_row_is_named(table, capsys, line, cause):
    assert main(["report", table([line], header="label,score")]) == 2
    assert re.search(f"line 2: .*{cause}", capsys.readouterr().err)


def test_the_page_never_replaces_the_scores(table):
    assert main(["report", table(), "--html", table()]) == 2
