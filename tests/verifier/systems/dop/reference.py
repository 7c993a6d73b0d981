"""The `dop` scorer again, frame by frame and in float64, from its formulas. It shares no constant with the source."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from verifier.audio.channel import LineKind, without_pauses

G, D = 160, 42
STREAMS = slice(0, 22), slice(22, 42)
STREAM_WEIGHTS = 0.55, 0.45
RELEVANCE = 6


def spectrum(samples, t, window, size, pre_emphasis):
    """Of the window that is centred on the t-th hop of 80 samples."""
    emphasised = np.append(0, samples[1:] - pre_emphasis * samples[:-1].astype(float))
    start = 80 * t + 40 - window // 2 + window
    return (
        np.abs(np.fft.rfft(np.pad(emphasised, window)[start : start + window] * np.hamming(window), size)) ** 2 + 1e-8
    )


def cepstrum(samples, t):
    lags = np.fft.irfft(np.sqrt(spectrum(samples, t, 200, 256, 0.97)))[:19]
    inverse_filter = np.append(1, -linalg.solve_toeplitz(lags[:-1], lags[1:]))
    return 2 * np.fft.irfft(-np.log(np.abs(np.fft.rfft(inverse_filter, 8192))))[1:21]


def pitch(samples, t):
    compressed = spectrum(samples, t, 320, 512, 0)[:129] ** 0.4
    compressed[:4] = 0
    ripple = [compressed[k] - compressed[max(k - 12, 0) : k + 13].mean() for k in range(129)]
    r = np.fft.irfft(ripple, 512)
    period = 18 + r[18:140].argmax()
    return np.log(8000 / period), r[period] / np.linalg.norm([r[0], *r[18:140]])


def features(samples, t):
    delta = sum(step * cepstrum(samples, t + step) for step in (-2, -1, 1, 2)) / 10
    return np.concatenate([cepstrum(samples, t), pitch(samples, t), delta])


def enrolment_copies(takes):
    """As recorded, down seven lines, and down two more that have the GSM codec."""
    samples, states = map(np.concatenate, zip(*(without_pauses(*take) for take in takes), strict=True))
    kinds = 7 * [LineKind((0.1, 0.5), (11, 26), 4, (), (0, 0.03))]
    kinds += 2 * [LineKind((0.1, 0.4), (18, 30), 4, ("gsm",), (0, 0.03))]
    drawing, carrying = np.random.default_rng(0), np.random.default_rng(0)
    return [samples, *(kind.draw(drawing).carry(samples, carrying) for kind in kinds)], states


@dataclass
class Attempt:
    counts: np.ndarray
    sums: np.ndarray
    damped_counts: np.ndarray
    weighted_sums: np.ndarray
    distance_cost: float
    quiet_cost: float

    def similarity(self, offsets):
        return sum(
            weight
            * (offsets[:, s] * self.weighted_sums[:, s]).sum()
            / np.sqrt((self.damped_counts[:, None] * offsets[:, s] ** 2).sum())
            for weight, s in zip(STREAM_WEIGHTS, STREAMS, strict=True)
        )


class Reference:
    def __init__(self, arrays):
        self.log_weights = arrays["log_weights"].astype(float).reshape(G)
        self.means, self.precisions = (arrays[name].astype(float).reshape(G, D) for name in ("means", "precisions"))
        self.whitening = arrays["whitening"].astype(float)
        self.eigenchannels = arrays["eigenchannels"].astype(float).transpose(1, 2, 0)
        self.cohort = arrays["cohort"].astype(float)

    def whitened(self, frame, state):
        """For each Gaussian of the state: its number, its posterior, and the frame, centred and whitened."""
        own = 2 * state, 2 * state + 1
        logs = [self.log_weights[g] - self.precisions[g] @ (frame - self.means[g]) ** 2 / 2 for g in own]
        return zip(own, special.softmax(logs), [self.whitening[g] @ (frame - self.means[g]) for g in own], strict=True)

    def shift(self, frames, states):
        """The channel's effect on each mean, and the strength of the filter that was found."""
        heard = [each for pair in zip(frames, states, strict=True) for each in self.whitened(*pair)]

        def most_probable(directions):
            precision, projection = np.eye(directions.shape[2]), 0
            for g, posterior, z in heard:
                precision += posterior * directions[g].T @ directions[g]
                projection += posterior * directions[g].T @ z
            return directions @ np.linalg.solve(precision, projection)

        usual = most_probable(self.eigenchannels)
        further = most_probable(np.concatenate([self.eigenchannels, self.whitening[:, :, :20]], axis=2)) - usual
        strength = sum(posterior * further[g] @ further[g] for g, posterior, _ in heard) / len(frames)
        return usual + np.interp(strength, [2, 4], [0, 1]) * further, strength

    def statistics(self, frames, states):
        counts, sums, (shift, _) = np.zeros(G), np.zeros((G, D)), self.shift(frames, states)
        for frame, state in zip(frames, states, strict=True):
            for g, posterior, z in self.whitened(frame, state):
                counts[g] += posterior
                sums[g] += posterior * (z - shift[g])
        return counts, sums

    def attempt(self, frames, states, signals_to_noise):
        counts, sums = self.statistics(frames, states)
        damped_counts, weighted = np.zeros(G), np.zeros((G, D))
        for g in range(G):
            damping = 1 / (1 + counts[g] / 8)
            damped_counts[g], damped = damping * counts[g], damping * sums[g]
            weighted[g] = damped / np.sqrt(damped @ damped / (D * (damped_counts[g] + 0.3)) + 0.2)
        for s in STREAMS:
            weighted[:, s] /= np.sqrt((weighted[:, s] ** 2 / (damped_counts[:, None] + 1)).sum())
        distance = sum(f @ f / (D * (n + 1)) for n, f in zip(counts, sums, strict=True)) / sum(counts / (counts + 1))
        quiet_cost = np.interp(signals_to_noise, [33, 45], [0, 0.021]).mean()
        return Attempt(counts, sums, damped_counts, weighted, 0.05 * np.log(max(distance, 1)), quiet_cost)

    def normaliser(self, attempt):
        ranked = sorted(map(attempt.similarity, self.cohort), reverse=True)
        return np.mean(ranked[2:22]) + attempt.distance_cost + attempt.quiet_cost

    def score(self, counts, sums, attempt):
        return attempt.similarity(offsets(counts, sums)) - self.normaliser(attempt) - speaker_cost(counts, sums)

    def frame_scores(self, counts, sums, frames, states):
        means, (shift, _) = offsets(counts, sums), self.shift(frames, states)

        def log_ratio(g, z):
            return (np.sum((z - shift[g]) ** 2) - np.sum((z - shift[g] - means[g]) ** 2)) / 2

        pairs = zip(frames, states, strict=True)
        return [sum(posterior * log_ratio(g, z) for g, posterior, z in self.whitened(*pair)) for pair in pairs]


def offsets(counts, sums):
    return sums / (counts[:, None] + RELEVANCE)


def speaker_cost(counts, sums):
    distance = counts @ (offsets(counts, sums) ** 2).sum(axis=1) / (D * counts.sum())
    return 0.05 * np.log(max(distance / 0.03, 1))
