"""Real PortAudio, on two of PulseAudio's null sinks: what is played into `mouth` is the microphone's sound."""

import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

_DEVICES = """
pcm.default { type pulse }
pcm.desk_microphone { type pulse; device "mouth.monitor" }
pcm.desk_speaker { type pulse; device "ear" }
pcm.loopback_microphone { type pulse; device "ear.monitor" }
"""


@pytest.fixture(scope="module")
def virtual_devices():
    pytest.importorskip("pyaudio", reason="needs the mic extra")
    if not (shutil.which("pulseaudio") and shutil.which("pacat")):
        pytest.skip("needs pulseaudio, pulseaudio-utils and libasound2-plugins")
    with TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        (folder / "alsa.conf").write_text(_DEVICES)
        patch.setenv("ALSA_CONFIG_PATH", str(folder / "alsa.conf"))  # so that no real device is ever opened
        patch.setenv("PULSE_SERVER", f"unix:{folder}/socket")
        patch.setenv("PULSE_COOKIE", f"{folder}/cookie")
        modules = [
            f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1",
            *(f"module-null-sink sink_name={sink} norewinds=1" for sink in ("mouth", "ear")),
        ]
        options = ["-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"]
        command = [shutil.which("pulseaudio"), *options, *(f"--load={module}" for module in modules)]
        with subprocess.Popen(command, env={"HOME": name, "XDG_RUNTIME_DIR": name}, stderr=subprocess.DEVNULL) as pulse:
            while not (folder / "socket").exists():
                assert pulse.poll() is None, "pulseaudio did not start"
                time.sleep(0.05)
            yield
            pulse.kill()
