import subprocess
import sys

import pytest

WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "torchdiffeq", "captum"):
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
import clades as cl

adata = cl.datasets.simulate(n_clones=20, n_genes=5)
cl.tl.fit_rates(adata, groupby="clone_type", mode="constant", penalties={})
for step, options in [("fit_rates", {"mode": "neural"}), ("encode", {}), ("predict_fate", {}), ("fate_drivers", {})]:
    try:
        getattr(cl.tl, step)(adata, **options)
    except ModuleNotFoundError as error:
        print(error)
"""


def test_without_torch_rates_are_fitted_and_the_other_steps_say_what_to_install():
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True)
    assert done.stdout.count("pip install torch") == 4, done.stdout + done.stderr


def test_cuda_linear_algebra_is_loaded_by_one_thread_before_any_work(monkeypatch):
    torch = pytest.importorskip("torch")
    from clades import _torch

    calls = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", lambda shape, device: device)
    monkeypatch.setattr(torch.linalg, "inv", lambda device: calls.append((device, _torch._LOADING.locked())))
    assert [_torch.find_device(name).type for name in ("cpu", "cuda:1")] == ["cpu", "cuda"]
    assert calls == [("cuda:1", True)]
