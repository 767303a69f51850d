"""Several processes, or several micro-batches, must train as one whole batch does."""

import json

import pytest
import torch
import torch.distributed as dist
from detectron2.utils import comm
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from eagle_d2.adaptation import cross_view
from eagle_d2.distributed import gather_rows
from eagle_d2.engine import Trainer, run
from eagle_d2.errors import InputError
from eagle_d2.networks.mask2former import criterion

from .helpers import DETAIL_NET, FROZEN_VIT, METHOD_NEEDS, SAMPLES, configure

OVERRIDES = {
    "ADAPTATION.CROSS_VIEW.SOURCE_PREDICTION": True,
    "ADAPTATION.CROSS_VIEW.IMAGE_WEIGHT": 30.0,  # so that its gradient is not lost in the others
    "SOLVER.MAX_GRADIENT_NORM": 0.0,
    "SOLVER.MAX_ITER": 1,
    "TEST.SAVE_PREDICTIONS": True,
}


def one_step(config_file, directory, overrides=None):
    """Losses, gradients and scores, without the randomness that differs between processes."""
    with pytest.MonkeyPatch.context() as patch:
        points = 2 * torch.rand(1000, 2, generator=torch.Generator().manual_seed(0)) - 1
        patch.setattr(criterion, "random_points", lambda count, device: points[:count])
        trainer = Trainer(
            configure(config_file, OVERRIDES | {"OUTPUT_DIR": directory} | (overrides or {}))
        )
        trainer.model.context_interaction.dropout.p = 0
        gradients = []
        learning = [p for p in trainer.model.parameters() if p.requires_grad]
        # Recorded in place of the update, so that all variants score the same weights.
        patch.setattr(
            trainer.solver.network,
            "step",
            lambda: gradients.extend(p.grad.flatten() for p in learning),
        )
        trainer.train()
    names = [name for name in trainer.storage.histories() if name.startswith(("loss_", "geo/"))]
    return {name: trainer.storage.history(name).latest() for name in names}, torch.cat(gradients)


def assert_same_step(actual, expected):
    assert len(expected[0]) >= 5 and actual[0] == pytest.approx(expected[0], rel=1e-4)
    assert (actual[1] - expected[1]).norm() < 1e-3 * expected[1].norm()


# As `fast`, whose backbone and detail branch follow the batch. The second's norms also activate.
LIVE = [
    DETAIL_NET | {"MODEL.TIMM.FROZEN_BATCH_NORM": False, "MODEL.TIMM.NAME": name}
    for name in ("test_resnet", "test_efficientnet")
]


def distilled(config_file, directory, network):
    """All tensors after two plain steps, less their start."""
    overrides = network | {
        "ADAPTATION.METHODS": ("Distillation",),
        "ADAPTATION.DISTILLATION.TEACHER": SAMPLES / "release_2.safetensors",
        "DATASETS.TEST": (),
        "SOLVER.OPTIMIZER": "sgd",
        "SOLVER.BASE_LR": 0.01,
        "SOLVER.MAX_GRADIENT_NORM": 0.0,
        "OUTPUT_DIR": directory / network["MODEL.TIMM.NAME"],
    }
    trainer = Trainer(configure(config_file, overrides))
    start = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
    trainer.train()
    return {name: tensor - start[name] for name, tensor in trainer.model.state_dict().items()}


REGIONS = METHOD_NEEDS["RegionCrossView"] | {
    "ADAPTATION.METHODS": ("RegionCrossView",),
    "ADAPTATION.REGIONS.PROMPT_WEIGHT": 30.0,
}


def worker(rank, config_file, directory):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{directory}/rendezvous", rank=rank, world_size=2)
    if rank:
        cross_view.StreamingPCA = None  # the subspaces must come from the first process
    torch.save(one_step(config_file, directory / "two"), directory / f"{rank}.pth")
    torch.save(one_step(config_file, directory / "regions", REGIONS), directory / f"r{rank}.pth")
    changes = [distilled(config_file, directory / "live two", network) for network in LIVE]
    torch.save(changes, directory / f"live {rank}.pth")
    # A second step fails under DDP if any parameter went unused in the first.
    run(configure(config_file, {"SOLVER.MICRO_BATCH": 1}))
    for method in ("SelfTraining", "Distillation"):
        overrides = {
            "ADAPTATION.METHODS": (method,),
            "ADAPTATION.DISTILLATION.TEACHER": directory / "SelfTraining",
            "OUTPUT_DIR": directory / method,
        }
        run(configure(config_file, FROZEN_VIT | overrides))
    # One process may hold a view that the other lacks, yet both must pass their batch norms alike.
    views = {
        "MODEL.TIMM.FROZEN_BATCH_NORM": False,
        "DATASETS.TRAIN": ("street", "scored"),
        "DATASETS.TRAIN_OPTIONS": [{"NAME": "scored", "VIEW": "drone"}],
        "SOLVER.IMS_PER_BATCH": 2,
        "SOLVER.MAX_ITER": 4,
    }
    run(configure(config_file, views | {"OUTPUT_DIR": directory / "views"}))
    for method in ("AST", "ProDA", "SAC", "MIC", "CROVIA"):  # stages, samplers and helpers
        overrides = {
            "ADAPTATION.METHODS": (method,),
            "OUTPUT_DIR": directory / method,
            "SOLVER.MAX_ITER": 6,
        }
        trainer = Trainer(
            configure(config_file, DETAIL_NET | METHOD_NEEDS.get(method, {}) | overrides)
        )
        trainer.train()
        first, second = gather_rows(
            parameters_to_vector(part.flatten() for part in trainer.objective.parameters())[None]
        )
        assert torch.equal(first, second), method
    comm.synchronize()
    dist.destroy_process_group()


def test_two_processes_equal_one(config_file, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (config_file, tmp_path), nprocs=2)
    expected = one_step(config_file, tmp_path / "one")
    for rank in range(2):
        assert_same_step(torch.load(tmp_path / f"{rank}.pth"), expected)
    expected = one_step(config_file, tmp_path / "one by regions", REGIONS)
    assert "loss_region_prompts" in expected[0]
    assert_same_step(torch.load(tmp_path / "r0.pth"), expected)

    first, second = (torch.load(tmp_path / f"live {rank}.pth") for rank in range(2))
    assert_close(first, second, rtol=0, atol=0)
    for network, split in zip(LIVE, first, strict=True):
        whole = distilled(config_file, tmp_path / "live one", network)
        for kind in ("weight", "running_mean", "running_var"):
            actual, wanted = (
                torch.cat([own[name].flatten() for name in own if name.endswith(kind)])
                for own in (split, whole)
            )
            assert (actual - wanted).norm() < 0.01 * wanted.norm()

    def load(name):
        return [json.loads((tmp_path / folder / name).read_text()) for folder in ("one", "two")]

    one, two = (
        torch.tensor(result["sem_seg"]["confusion_matrix"]) for result in load("results.json")
    )
    assert_close(two, one, atol=3, rtol=0)
    one, two = (
        {entry["file_name"] for entry in entries} for entries in load("sem_seg_predictions.json")
    )
    assert one == two and len(one) == 5


def test_micro_batches_equal_the_whole_batch_in_less_memory(config_file, tmp_path):
    def measured(micro_batch):
        held = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: held.append(t.nbytes) or t, lambda t: t
        ):
            step = one_step(
                config_file, tmp_path / str(micro_batch), {"SOLVER.MICRO_BATCH": micro_batch}
            )
        return step, sum(held)

    (whole, whole_bytes), (split, split_bytes) = measured(0), measured(3)
    assert_same_step(split, whole)
    assert split_bytes < whole_bytes / 2


@pytest.mark.parametrize("live", [{"MODEL.TIMM.FROZEN_BATCH_NORM": False}, FROZEN_VIT])
def test_micro_batches_are_refused_where_a_batch_norm_is_live(config_file, live):
    Trainer(configure(config_file, live))
    with pytest.raises(InputError, match="MICRO_BATCH would change what this network learns"):
        Trainer(configure(config_file, live | {"SOLVER.MICRO_BATCH": 2}))
