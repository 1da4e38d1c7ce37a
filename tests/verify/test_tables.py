"""Tables as production has them: on the meta device, in half precision, and too large to copy or for one machine."""

import json
import socket
import subprocess
import sys

import pytest

from verify.sparse_models import DATA, FIXED
from verify.support import Verification, checks, edited, needs_torchrec, write_project

pytestmark = needs_torchrec

_MODEL = """\
import torch
from shop_data import IDS, inputs
from torch import nn
from torchrec import DataType, EmbeddingBagCollection, EmbeddingBagConfig
from torchrec.modules import fused_embedding_modules as fused, mc_embedding_modules as managed, mc_modules as mc

META = torch.device("meta")


def configs(rows=IDS, **options):
    return [EmbeddingBagConfig(rows, 8, name=key, feature_names=[key], **options) for key in ("shop", "good")]


def collisions(tables):
    remaps = {each.name: mc.MCHManagedCollisionModule(IDS, META, mc.LFU_EvictionPolicy(), 1) for each in tables}
    remapping = mc.ManagedCollisionCollection(remaps, tables)
    return managed.ManagedCollisionEmbeddingBagCollection(EmbeddingBagCollection(tables, device=META), remapping)


class Shop(nn.Module):
    def __init__(self):
        super().__init__()
        self.lookup = {}
        self.head = nn.Linear(16, 1)

    def forward(self, batch):
        logits = self.head(self.lookup(batch.seen){}.values())
        return logits.square().mean(), logits


def build():
    return Shop()
"""


def model(lookup, subscript=""):
    return edited(_MODEL, "lookup = {}", f"lookup = {lookup}", "seen){}", f"seen){subscript}")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    files = {
        "shop_data.py": DATA,
        "half.py": model("EmbeddingBagCollection(configs(data_type=DataType.FP16))"),
        "fusing.py": model("fused.FusedEmbeddingBagCollection(configs(), torch.optim.SGD, {'lr': 0.01}, device=META)"),
        "colliding.py": model("collisions(configs())", "[0]"),
        "huge.py": model("EmbeddingBagCollection(configs(10**12), device=META)"),
    }
    return Verification(write_project(tmp_path_factory.mktemp("tables"), files), "--max-rows", 25)


@pytest.mark.parametrize("name", ["half", "fusing", "huge"])
def test_a_correct_model_passes(run, name):
    assert run[name]["status"] == "passed", run[name]["reason"]


def test_managed_collisions_on_the_meta_device_run_eagerly(run):
    assert checks(run["colliding"])["determinism"]["status"] == "passed"
    assert run["colliding"]["status"] != "failed", run["colliding"]["reason"]


def test_capped_tables_are_owned_up_to(run):
    assert "its tables were capped at 25 rows, with the ids folded to match" in run["huge"]["departures"]


def test_two_launchers_share_one_model(tmp_path):
    write_project(tmp_path, {"shop_data.py": DATA, "fixed.py": FIXED})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {port} --node-rank"
    verify = "-m fxlint verify --device cpu --output-format json fixed.py"
    launchers = [
        subprocess.Popen(
            ["env", "GLOO_SOCKET_IFNAME=lo", sys.executable, *launch.split(), str(rank), *verify.split()],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    try:
        first, second = (each.communicate(timeout=300)[0] for each in launchers)
    finally:
        for each in launchers:
            each.terminate()
    assert [each.returncode for each in launchers] == [0, 0] and not second
    assert "on 2 ranks" in checks(json.loads(first)[0])["pipeline"]["detail"]
