import asyncio
import math

import numpy as np

from ivr.telephony.switchboard import FrameClock
from sim.transports.live import FastLoop


class StallingLoop(FastLoop):
    """Its time passes only by waiting and by `stalled`, so the machine's load does not show."""

    stalled = 0

    def time(self):
        return super().time() + self.stalled


def test_beats_come_every_20_ms_and_slow_ones_and_a_stall_cause_no_drift():
    async def run():
        loop, beats = asyncio.get_running_loop(), []

        def beat(deadline):
            beats.append((deadline, loop.time()))
            loop.stalled += 0.1 if len(beats) == 3 else 0.005
            if len(beats) == 20:
                clock.stop()

        clock = FrameClock(beat)
        clock.start()
        await asyncio.sleep(5)
        return np.transpose(beats)

    with asyncio.Runner(loop_factory=lambda: StallingLoop(math.inf)) as runner:
        deadlines, times = runner.run(run())
    np.testing.assert_allclose(deadlines, 0.02 * np.arange(20), atol=1e-6)
    catching_up = [0.08, 0.065, 0.05, 0.035, 0.02, 0.005]
    np.testing.assert_allclose(times - deadlines, [0] * 3 + catching_up + [0] * 11, atol=1e-6)
