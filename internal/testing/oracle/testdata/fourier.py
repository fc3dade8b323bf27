"""Writes fourier.jsonl.gz: torch.fft, STFT and windows from PyTorch, and mel filters from transformers."""

from collections.abc import Callable
from typing import Any

import torch
from cases import Cases
from torch import randn, view_as_complex, view_as_real
from transformers.audio_utils import mel_filter_bank


def on_parts(f: Callable[..., torch.Tensor], complex_inputs: bool = True) -> Callable[..., torch.Tensor]:
    """Makes f take and return complex numbers as a last axis of 2."""

    def apply(*xs: torch.Tensor, **attrs: object) -> torch.Tensor:
        y = f(*(view_as_complex(x) if complex_inputs else x for x in xs), **attrs)
        return view_as_real(y.resolve_conj()) if y.is_complex() else y

    return apply


TRANSFORMS: list[tuple[str, tuple[int, ...], dict[str, Any]]] = [
    ("fft/stages", (2, 48, 2), {}),
    ("fft/prime", (131, 2), {"norm": "ortho"}),
    ("fft/padded", (5, 3, 2), {"dim": 0, "n": 8, "norm": "forward"}),
    ("ifft/cut", (2, 40, 2), {"n": 35}),
    ("rfft/even", (2, 70), {}),
    ("rfft/odd", (9, 2), {"dim": 0, "norm": "ortho"}),
    ("irfft/even", (2, 19, 2), {}),
    ("irfft/odd", (3, 2, 2), {"dim": 0, "n": 9, "norm": "forward"}),
    ("fft2/batch", (2, 4, 5, 2), {}),
    ("ifft2/axes", (3, 2, 4, 2), {"dim": [2, 0], "norm": "ortho"}),
    ("rfft2/sized", (2, 5, 6), {"s": [4, 7]}),
    ("irfft2/plain", (5, 4, 2), {}),
    ("rfftn/three", (3, 4, 5), {"dim": [2, 0, 1]}),
]


def stft(x: torch.Tensor, window: torch.Tensor, n_fft: int, **attrs: Any) -> torch.Tensor:  # noqa: ANN401
    return view_as_real(torch.stft(x, n_fft, win_length=len(window), window=window, return_complex=True, **attrs))


def istft(z: torch.Tensor, window: torch.Tensor, n_fft: int, **attrs: Any) -> torch.Tensor:  # noqa: ANN401
    return torch.istft(view_as_complex(z), n_fft, win_length=len(window), window=window, **attrs)


def mel(_: torch.Tensor, n_fft: int, n_mels: int, rate: int, f_min: float, f_max: float, slaney: bool) -> torch.Tensor:
    scale = ("slaney", "slaney") if slaney else (None, "htk")
    return torch.tensor(mel_filter_bank(n_fft // 2 + 1, n_mels, f_min, f_max, rate, *scale))


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    cases = Cases()
    for name, shape, attrs in TRANSFORMS:
        op = name.split("/")[0]
        f = on_parts(getattr(torch.fft, op), not op.startswith("rfft"))
        # A transform is linear. Its sine has a Hessian to compare.
        cases.add(name, lambda x, f=f, **attrs: f(x, **attrs).sin(), {"input": randn(shape) / 4}, attrs, f32=(1e-4, 2e-4))

    hann, hamming = torch.hann_window, torch.hamming_window
    cases.add("stft/reflected", stft, {"input": randn(2, 29), "window": hann(8)}, {"n_fft": 8})
    zeros = {"n_fft": 9, "hop_length": 4, "pad_mode": "constant", "normalized": True}
    cases.add("stft/zeros", stft, {"input": randn(22), "window": hamming(6)}, zeros)
    cases.add("stft/uncentered", stft, {"input": randn(21), "window": hann(8)}, {"n_fft": 8, "hop_length": 3, "center": False})
    cases.add("istft/centered", istft, {"input": randn(2, 5, 7, 2), "window": hann(8)}, {"n_fft": 8})
    sized = {"n_fft": 9, "hop_length": 3, "length": 13, "normalized": True}
    cases.add("istft/length", istft, {"input": randn(5, 5, 2), "window": hamming(6)}, sized)
    uncentered = {"n_fft": 6, "hop_length": 4, "center": False}
    cases.add("istft/uncentered", istft, {"input": randn(4, 3, 2), "window": hamming(6) + 0.5}, uncentered)

    cases.add("mul/complex", on_parts(torch.mul), {"input": randn(2, 3, 2), "other": randn(3, 2)})
    for op in ["conj", "abs", "angle"]:
        cases.add(f"{op}/complex", on_parts(getattr(torch, op)), {"input": randn(5, 2)})
    for op in ["fftshift", "ifftshift"]:
        cases.add(f"{op}/odd", getattr(torch.fft, op), {"input": randn(5, 4)}, {"dim": [0, 1]}, order=1)

    # These read no tensor, but a case has one.
    unused = {"input": torch.zeros(())}
    for op, n in [("fftfreq", 6), ("rfftfreq", 7)]:
        cases.add(f"{op}/plain", lambda _, op=op, **a: getattr(torch.fft, op)(**a), unused, {"n": n, "d": 0.1}, order=0)
    for op, periodic in [("hann_window", True), ("hamming_window", False), ("blackman_window", True)]:
        attrs = {"n": 9, "periodic": periodic}
        cases.add(f"{op}/plain", lambda _, n, periodic, op=op: getattr(torch, op)(n, periodic), unused, attrs, order=0)
    for label, slaney in [("htk", False), ("slaney", True)]:
        attrs = {"n_fft": 64, "n_mels": 6, "rate": 16000, "f_min": 50, "f_max": 7600, "slaney": slaney}
        cases.add(f"melscale_fbanks/{label}", mel, unused, attrs, order=0, f32=(1e-6, 1e-10))
    cases.save("fourier")


if __name__ == "__main__":
    main()
