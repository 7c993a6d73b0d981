import asyncio
import time

import numpy as np

from ivr.telephony.clock import FrameClock


def test_slow_beats_and_a_stall_cause_no_drift():
    async def run():
        deadlines, done = [], asyncio.Event()

        def beat(deadline):
            deadlines.append(deadline)
            time.sleep(0.1 if len(deadlines) == 3 else 0.005)
            if len(deadlines) == 20:
                clock.stop()
                done.set()

        clock = FrameClock(beat)
        clock.start()
        await done.wait()
        await asyncio.sleep(0.05)
        return deadlines

    np.testing.assert_allclose(np.diff(asyncio.run(run())), [0.02] * 19, atol=1e-6)
