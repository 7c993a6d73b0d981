"""The files that an installation gives to Asterisk, from its settings."""

from dialplans import render
from ivr.network import AmiSettings, ServerSettings, join_address
from verifier.errors import InputError

ASTERISK_FOLDER = "asterisk"
SUBROUTINES = "extensions_dopline.conf"
MANAGER = "manager_dopline.conf"
EXAMPLES = ("extensions_dopline_example.conf", "queues_dopline_example.conf")
_TRY_SERVER = " same => n,Gosub(dopline-server,s,1(${ARG1},${ARG2},${ARG3},${ARG4},%s))"


def pbx_folder(index: int) -> str:
    """Where the files go for the PBX of each [[ami]] table."""
    return f"{ASTERISK_FOLDER}-{index + 1}" if index else ASTERISK_FOLDER


def asterisk_files(server: ServerSettings, ami: AmiSettings) -> dict[str, str]:
    """The text of each file, by its name."""
    if not server.advertised and server.host in ("0.0.0.0", "::"):
        raise InputError(f"Asterisk cannot connect to {server.host}: set advertised in [server]")
    if not ami.secret:
        raise InputError("secret in [ami] is not set")
    addresses = server.advertised or [join_address(server.host, server.port)]
    networks = ("127.0.0.0/8", "::1/128", *server.trusted_networks, *ami.permit)
    settings = {
        "tries": "\n".join(_TRY_SERVER % address for address in addresses),
        "username": ami.username,
        "secret": ami.secret,
        "permits": "\n".join(f"permit = {network}" for network in networks),
    }
    return {name: render(name, **settings) for name in (SUBROUTINES, MANAGER, *EXAMPLES)}
