"""A machine's figures, for Prometheus."""

from collections.abc import Iterator
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ivr.service.upkeep import StoreWatch, Upkeep
from ivr.service.worker_pool import WorkerPool
from ivr.telephony.pbx import Health
from ivr.telephony.switchboard import Tally

_VERDICT_BUCKETS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5)


class Metrics(Collector):
    """Counters are kept here, so they outlive a worker."""

    def __init__(self, pool: WorkerPool, capacity: int, store_watch: StoreWatch, upkeep: Upkeep) -> None:
        self._pool = pool
        self._capacity = capacity
        self._store_watch = store_watch
        self._upkeep = upkeep
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._calls = self._counter("calls", "Calls that ended.", "purpose", "result", "reason")
        self._refused = self._counter("refused_calls", "Calls handed straight back to the dialplan.", "cause")
        self._undelivered = self._counter("undelivered_results", "Results that the dialplan did not get.")
        self._frames = self._counter("frames", "Frames of audio sent.")
        self._late = self._counter("late_frames", "Frames of audio sent over 60 ms late.")
        self._verdicts = Histogram(
            "dopline_verdict_seconds",
            "From the detected end of the last digit to the verdict.",
            buckets=_VERDICT_BUCKETS,
            registry=self._registry,
        )

    def add(self, tally: Tally) -> None:
        self._frames.inc(tally.frames)
        self._late.inc(tally.late_frames)
        self._undelivered.inc(tally.undelivered)
        for labels, count in tally.outcomes.items():
            self._calls.labels(*labels).inc(count)
        for cause, count in tally.refusals.items():
            self._refused.labels(cause).inc(count)
        for delay in tally.verdict_delays:
            self._verdicts.observe(delay)

    def as_text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        pool = self._pool
        yield GaugeMetricFamily("dopline_calls_in_progress", "Calls being answered.", len(pool.live_calls))
        yield GaugeMetricFamily("dopline_calls_limit", "The most calls at once.", self._capacity)
        yield GaugeMetricFamily("dopline_workers", "Workers that are answering.", len(pool.reports))
        yield CounterMetricFamily("dopline_worker_restarts", "Workers that had to be replaced.", pool.restarts)
        yield GaugeMetricFamily("dopline_store_up", "Whether the database can be used.", not self._store_watch.problem)
        outlook = self._upkeep.outlook
        yield GaugeMetricFamily("dopline_accounts_expiring", "Accounts announced for expiry.", outlook.announced)
        yield GaugeMetricFamily("dopline_expiries_waiting", "Those that wait for an operator.", outlook.waiting)
        connected = GaugeMetricFamily("dopline_pbx_connected", "Whether AMI is logged in.", labels=["pbx"])
        for address, health in pool.pbxs.items():
            connected.add_metric([address], health is Health.CONNECTED)
        yield connected
        yield from self._workers_usage()

    def _workers_usage(self) -> Iterator[Metric]:
        totals = {"process_resident_memory_bytes": 0.0, "process_cpu_seconds_total": 0.0}
        for pid in (pid for report in self._pool.reports.values() for pid in report.pids):
            for metric in ProcessCollector(pid=partial(int, pid), registry=None).collect():
                for sample in metric.samples:
                    totals[sample.name] = totals.get(sample.name, 0) + sample.value
        memory, cpu = totals["process_resident_memory_bytes"], totals["process_cpu_seconds_total"]
        yield GaugeMetricFamily("dopline_workers_memory_bytes", "Resident memory of all workers.", memory)
        yield CounterMetricFamily("dopline_workers_cpu_seconds", "Processor time of the running workers.", cpu)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"dopline_{name}", meaning, labels, registry=self._registry)
