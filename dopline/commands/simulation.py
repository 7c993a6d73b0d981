"""`demo` and `sim`: simulated calls."""

import argparse
import json
from pathlib import Path
from typing import Any

from dopline.commands.common import add_model, add_noise, add_system, add_vosk, between, chosen_verifier
from sim.names import LINE_NAMES, SCENARIO_NAMES, TRANSPORTS
from verifier.errors import InputError


def declare_demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, nargs="?", metavar="WORDS.csv", help="real callers, as for `dopline sim`")
    add("-o", "--output", type=Path, default=Path("dopline-demo"), metavar="DIR", help="(default: dopline-demo)")
    add("--line", choices=LINE_NAMES, default="landline", help="for the calls after the enrolment (default: landline)")
    add("--real-time", action="store_true", help="do not speed the clock up")
    add("--console", action="store_true", help="then leave the console open on these calls, until Ctrl-C")
    parser.set_defaults(run=_demo)


def _demo(args: argparse.Namespace) -> int:
    from sim.scenarios.demo import show_demo

    return show_demo(args.words, args.output, args.line, args.real_time, args.console)


def declare_sim(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", type=Path, metavar="WORDS.csv", help="columns: speaker, path, digits, use (enrol or test), start, end")
    add("--calls", type=between(1, 10_000_000), default=100, metavar="N", help="half by impostors (default: 100)")
    add("--concurrent", type=between(1, 5000), default=1, metavar="N", help="calls at once (default: 1)")
    add("--via", choices=TRANSPORTS, default="memory", help="all but memory run in real time (default: memory)")
    add("--line", choices=LINE_NAMES, default="clean", help="the kind that each call draws from (default: clean)")
    add_noise(parser)
    add("--echo", action="store_true", help="send the prompts back down every line")
    add("--no-reuse", action="store_true", help="say no word twice; keep adaptation, lockouts and replay checks")
    add(
        "--adaptation",
        type=between(1, 100),
        nargs="?",
        const=1,
        metavar="ROUNDS",
        help="compare adaptation on and off",
    )
    add("--scenario", choices=["all", *SCENARIO_NAMES], help="attack the scratch server, and count what is stopped")
    add("--prompts", type=Path, metavar="DIR", help="a prompts folder (default: the bundled English)")
    add_model(parser)
    add_system(parser)
    add_vosk(parser)
    add("--seed", type=between(0, 1 << 64), default=0, metavar="N", help="in memory, a seed repeats a run exactly")
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=_simulate)


def _simulate(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    from sim.callers.lines import LINES
    from sim.callers.population import Population
    from sim.callers.speakers import read_speakers
    from sim.scenarios.abuse import run_scenario
    from sim.scenarios.adaptation import compare_adaptation
    from sim.scenarios.simulation import Simulation
    from verifier.audio.files import read_noises

    if (args.adaptation or args.scenario) and args.via != "memory":
        raise InputError("--adaptation and --scenario run in memory only; leave out --via")
    if args.noise and not LINES[args.line].signal_to_noise:
        raise InputError(f"the {args.line} line has no noise; choose another --line, or leave out --noise")
    noises = read_noises(args.noise) if args.noise else ()
    population = Population(read_speakers(args.words), LINES[args.line], noises, args.echo, args.prompts)
    verifier = chosen_verifier(args)
    with threadpool_limits(1):
        if args.scenario:
            names = SCENARIO_NAMES if args.scenario == "all" else [args.scenario]
            summary: dict[str, Any] = {name: run_scenario(name, population, verifier, args.seed) for name in names}
        elif args.adaptation:
            summary = compare_adaptation(population, verifier, args.adaptation, args.seed)
        else:
            summary = Simulation(population, args.calls, args.seed, not args.no_reuse).run(
                verifier, args.via, args.concurrent
            )
    describe = _describe_scenarios if args.scenario else _describe_adaptation if args.adaptation else _describe_calls
    print(json.dumps(summary) if args.json else "\n".join(describe(summary)))
    return 0


def _share(side: dict[str, Any]) -> str:
    return f"{side['verified']} of {side['calls']} verified ({side['verified'] / max(1, side['calls']):.1%})"


def _describe_calls(summary: dict[str, Any]) -> list[str]:
    lines = []
    for side in ("genuine", "impostor"):
        reasons = ", ".join(f"{reason} {count}" for reason, count in summary["reasons"][side].items())
        lines.append(f"{side:<14}{_share(summary[side])}  {reasons}")
    if summary["digits_median"] is not None:
        lines.append(f"{'digits':<14}median {summary['digits_median']:g}")
        lines.append(f"{'verdict':<14}{summary['verdict_ms_p99']:g} ms at the 99th percentile")
    if summary["out_of_words"]:
        lines.append(f"{'out of words':<14}{summary['out_of_words']} calls, not counted above")
    lines.append(f"{'dropped':<14}{summary['dropped']}")
    lines.append(f"{'late frames':<14}{summary['late_frames_pct']:g}%")
    lines.append(f"{'at once':<14}{summary['peak_concurrent']}")
    return lines


def _describe_scenarios(summary: dict[str, Any]) -> list[str]:
    lines = []
    for name, findings in summary.items():
        lines.append(f"{name}: {SCENARIO_NAMES[name]}")
        lines += [f"{cases['count']:>6} of {cases['of']:<4} {finding}" for finding, cases in findings.items()]
    return lines


def _describe_adaptation(summary: dict[str, Any]) -> list[str]:
    from sim.scenarios.adaptation import IMPOSTOR_RUN

    lines = [f"Six digits a call. Holders' calls count from their second; then an impostor rings {IMPOSTOR_RUN} times."]
    for name, figures in summary.items():
        lines.append(f"{name} voiceprints")
        for side in ("genuine", "impostor"):
            lines.append(f"  {side:<10}{_share(figures[side])}, mean score {figures[side]['mean_score']}")
        lines.append(f"  moved by impostors: {figures['voiceprints_moved_by_impostors']}")
    return lines
