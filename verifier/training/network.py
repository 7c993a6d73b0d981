"""Trains the acoustic model. The only module that needs PyTorch."""

import io
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from verifier.asr.acoustic import MEL_BANDS, AcousticModel, both_views
from verifier.audio.features import Frames, Indices
from verifier.progress import progress

_CHUNK, _BATCH = 256, 16
_WIDTH = 128
_DILATIONS = (1, 2, 4, 8, 2, 1)
# Examples cost as much to make as to learn from, so each is seen about this often, masked anew.
_REUSE = 3
_POOL = 4096


def _layer(inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int], dilation: int = 1) -> nn.Module:
    padding = (kernel[0] // 2, kernel[1] // 2 * dilation)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, (1, dilation), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class _Net(nn.Module):  # type: ignore[misc,unused-ignore]
    """Works on every second frame, which halves its cost, and gives the scores of two frames at each step.

    Time is the last axis, since ONNX Runtime computes several outputs at once only along that one.
    """

    def __init__(self, states: int) -> None:
        super().__init__()
        self.states = states
        self.front = nn.Sequential(
            _layer(2, 16, (5, 5), (2, 2)),
            _layer(16, 32, (3, 3), (2, 1)),
            nn.Conv2d(32, _WIDTH, (MEL_BANDS // 4, 1), bias=False),
            nn.BatchNorm2d(_WIDTH),
            nn.ReLU(),
        )
        self.blocks = nn.ModuleList(_layer(_WIDTH, _WIDTH, (1, 3), (1, 1), dilation) for dilation in _DILATIONS)
        self.output = nn.Conv2d(_WIDTH, 2 * states, 1)

    def forward(self, mels: torch.Tensor) -> torch.Tensor:
        """(batch, frames, bands, 2) to log posteriors, (batch, frames rounded up to even, states)."""
        hidden = self.front(mels.permute(0, 3, 2, 1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        scores = self.output(hidden).permute(0, 2, 3, 1)
        return torch.log_softmax(scores.reshape(mels.shape[0], -1, self.states).float(), dim=2)


class AcousticTrainer:
    def __init__(self, states: int, seed: int) -> None:
        torch.manual_seed(seed)
        self._net = _Net(states).to(memory_format=torch.channels_last)  # type: ignore[call-overload,unused-ignore]
        self._rng = np.random.default_rng(seed)

    def fit(self, examples: Iterator[tuple[Frames, Indices]], steps: int) -> AcousticModel:
        """Learn on from the present weights."""
        optimiser = torch.optim.AdamW(self._net.parameters(), weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.1)
        batches = self._batches(examples)
        has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
        self._net.train()
        for _ in progress(range(steps), "recogniser"):
            mels, states = next(batches)
            with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
                scores = self._net(mels)
            loss = nn.functional.nll_loss(scores.flatten(0, 1), states.flatten()) - 0.01 * scores.mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        return self._export()

    def _batches(self, examples: Iterator[tuple[Frames, Indices]]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        rng = self._rng
        pool = [next(examples) for _ in range(_POOL // 8)]
        while True:
            mels = []
            states = []
            frames = 0
            while frames < _BATCH * _CHUNK:
                if rng.random() < 1 / _REUSE:
                    pool.append(next(examples))
                    del pool[:-_POOL]
                example, labels = pool[rng.integers(len(pool))]
                example, labels = self._vary(example, labels)
                mels.append(example)
                states.append(labels)
                frames += len(labels)
            yield (
                torch.from_numpy(np.concatenate(mels)[: _BATCH * _CHUNK]).view(_BATCH, _CHUNK, MEL_BANDS, 2),
                torch.from_numpy(np.concatenate(states)[: _BATCH * _CHUNK]).long().view(_BATCH, _CHUNK),
            )

    def _vary(self, mels: Frames, states: Indices) -> tuple[Frames, Indices]:
        """Change the tempo, and hide a few bands and a few frames."""
        rng = self._rng
        kept = np.arange(0, len(states) - 0.5, np.exp(rng.uniform(-0.2, 0.45))).round().astype(int)
        mels = both_views(mels[kept] + np.float32(rng.normal(-0.05, 0.15)))
        band, frame = rng.integers(MEL_BANDS), rng.integers(len(kept))
        blank = (mels[..., 0].mean(), 0)
        mels[:, band : band + rng.integers(7)] = blank
        mels[frame : frame + rng.integers(6)] = blank
        return mels, states[kept]

    def _export(self) -> AcousticModel:
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self._net.eval(),
                (torch.zeros(1, _CHUNK, MEL_BANDS, 2),),
                file,  # type: ignore[arg-type,unused-ignore]
                input_names=["mels"],
                dynamic_axes={"mels": {1: "frames"}},
                opset_version=17,
                dynamo=False,
            )
        return AcousticModel(file.getvalue())
