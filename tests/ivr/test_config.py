import re
from pathlib import Path

import pytest

from ivr.admin.setup import render
from ivr.config import SETTINGS, read_config
from verifier.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "dopline.toml").write_bytes(text.encode(encoding))
        return read_config(tmp_path / "dopline.toml")

    return read


def test_defaults_are_loopback_and_paths_follow_the_file(read, tmp_path):
    config = read('[prompts]\nfolder = "mine"')
    assert (config.server.host, config.ami[0].host, config.http.host) == ("127.0.0.1",) * 3
    assert (config.store.database, config.prompts.folder) == (tmp_path / "dopline.db", tmp_path / "mine")


def test_settings_reach_the_call(read):
    call = read("[policy]\nfalse_accept_rate = 0.01\n[call]\ngroup_size = 3\nanswer_timeout = 5").call
    assert (call.operating_point.false_accept_rate, call.group_size, call.answer_timeout) == (0.01, 3, 5)


def test_the_template_shows_the_true_defaults(read):
    template = render("dopline.toml.template", secret="s")
    assert read(re.sub(r"(?m)^# (\w+ = )", r"\1", template)) == read(template)


def test_the_template_and_the_manual_name_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "reference.md").read_text()
    template = render("dopline.toml.template", secret="s")
    for name in (name for table in SETTINGS.values() for name in table):
        assert f"`{name}`" in manual
        assert f"{name} = " in template or f"`{name}`" in template


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read("[server]\r\nport = 9000\r\n", "utf-8-sig").server.port == 9000
    with pytest.raises(InputError, match="save it as UTF-8"):
        read("[server]", "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[polcy]", "did you mean [policy]?"),
        ("[policy]\nfalse_accept = 0.01", "did you mean false_accept_rate in [policy]?"),
        ("[call]\nmin_digits = 8", "did you mean min_digits in [policy]?"),
        ("[ami]\nPort = 1", "did you mean port in [ami]?"),
        ("max_calls = 3", "did you mean max_calls in [server]?"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("a = " + "9" * 5000, "not valid TOML", id="long"),
        ("[[server]]", "server must be a table"),
        ('[server]\nport = "9092"', "[server] port must be a whole number"),
        ("[server]\nport = true", "[server] port must be a whole number"),
        ("[server]\nport = 70000", "[server] port must be from 0 to 65535, not 70000"),
        ("[call]\nkey_timeout = inf", "[call] key_timeout must be from 1 to 30, not inf"),
        ("[call]\noperating_point = 1", "[call] has no setting"),
        ("[store]\nlock_minutes = 0", "[store] lock_minutes must be from 1 to 525600, not 0"),
        ("[store]\nlock_minutes = 1.5", "[store] lock_minutes must be a whole number"),
        ('[server]\ntrusted_networks = "10.0.0.0/8"', "trusted_networks must be a list"),
        ("[server]\ntrusted_networks = [10]", "trusted_networks must be a list"),
        ("[ami]\nsecret = 1234", "secret must be text in quotes"),
        ('[store]\ndatabase = "postgresql://a/b"', "database must be a path"),
        ('[call]\nadapt = "false"', "adapt must be true or false"),
        ("[policy]\nfalse_accept_rate = 1", "[policy] false_accept_rate must be from"),
        ("[policy]\nfalse_accept_rate = nan", "[policy] false_accept_rate must be from"),
        ("[policy]\nfalse_accept_rate = 0,1", "line 2"),
        ('[server]\nhost = "0.0.0.0"', "trusted_networks"),
        ('[ami]\nhost = "pbx.example"', "trusted_networks"),
        ('[[ami]]\n[[ami]]\nhost = "pbx.example"', "set tls = true"),
        ("[[ami]]\n[[ami]]", "the same host and port"),
        ("[[ami]]\n[[ami]]\nprot = 1", "did you mean port in [ami]?"),
        ("ami = []", "ami must be a table"),
        ('[ami]\nca_file = "ca.pem"', "tls = true"),
        ('[http]\nhost = "0.0.0.0"', "set certificate in [http]"),
        ('[http]\ncertificate = "a.pem"', "both certificate and private_key"),
        ('[server]\nadvertised = ["a:1)),System(x"]', "HOST:PORT"),
        ('[store]\nurl = "mysql://a"', "url must be like"),
        ('[store]\nurl = "postgresql://db.example/d?sslmode=prefer"', "db.example is beyond loopback"),
        ('[store]\nurl = "postgresql:///d?host=localhost:1&host=10.0.0.2:1"', "10.0.0.2 is beyond loopback"),
        ('[server]\ntrusted_networks = ["10.1.0.0/16"]\n[store]\nurl = "postgresql://10.2.0.1/d"', "sslmode"),
        ('[store]\nurl = "postgresql://a:b@c:port/d"', "url must be like"),
        ('[server]\nhost = "127.0.0.1:9092"', "without a port"),
        ('[server]\ntrusted_networks = ["10.0.0.300/8"]', "trusted_networks"),
        ('[ami]\nsecret = "a\\nwrite = all"', "secret must be"),
        ('[ami]\nusername = "a]"', "username may hold only"),
        ('[store]\ndatabase = ""', "database must be a path"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text)


def test_tls_needs_no_trusted_network(read):
    config = read(
        '[[ami]]\n[[ami]]\nhost = "pbx.example"\ntls = true\n'
        '[http]\nhost = "0.0.0.0"\ncertificate = "a.pem"\nprivate_key = "b.pem"'
    )
    assert [(ami.address, ami.tls) for ami in config.ami] == [("127.0.0.1:5038", False), ("pbx.example:5038", True)]


def test_no_password_shows_when_settings_are_printed(read):
    config = read('[ami]\nsecret = "hunter2"\n[store]\nurl = "postgresql://me:hunter2@localhost/calls"')
    assert config.store.address.password == "hunter2"
    assert "hunter2" not in f"{config} {config.store.address}"


def test_only_loopback_and_named_networks_are_trusted(read):
    server = read('[server]\ntrusted_networks = ["192.0.2.0/24"]').server
    assert [server.trusts(host) for host in ("::1", "192.0.2.9", "198.51.100.1", "")] == [True, True, False, False]


@pytest.mark.parametrize(
    "url", ["db.example/d?sslmode=verify-full", "10.1.0.7/d", "/d?host=/run/postgresql", "[::1]/d"]
)
def test_postgresql_may_be_reached_by_tls_or_on_a_trusted_network(read, url):
    assert read(f'[server]\ntrusted_networks = ["10.1.0.0/16"]\n[store]\nurl = "postgresql://{url}"').store.url


def test_a_tilde_that_names_no_user_is_part_of_the_name(read, tmp_path):
    assert read('[store]\ndatabase = "~old.db"').store.database == tmp_path / "~old.db"
