import numpy as np
import pytest
import torch

import spectrarec as sr
from spectrarec.cluster.connection import LOCAL_ENVIRONMENT
from spectrarec.cluster.data_parallel import SharedObjective, process_group
from spectrarec.environment import environment
from tests.support import QUICK, TRAINED

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", TRAINED)
def test_a_model_from_a_gpu_answers_alike_on_a_cpu(split, name, tmp_path):
    model = sr.create(name, **QUICK[name]).fit(split.before_test, device="cuda")
    model.save(tmp_path)
    user, item = model.log.users.first, model.log.items.first
    fresh = [{"user_id": who, "item_id": item, "behavior": "cart"} for who in (user, "a guest")]

    def answers(device):
        own = sr.load(tmp_path, device)
        tables = own.recommend(events=fresh, explain=True), own.similar(item)
        return [*tables, own.update(split.test).forget(user).recommend()]

    for there, here in zip(answers("cuda"), answers("cpu"), strict=True):
        assert there["score"].to_numpy() == pytest.approx(here["score"].to_numpy(), abs=5e-3)
    on_cpu = sr.load(tmp_path, "cpu").recommend()
    assert (on_cpu["item_id"] == model.recommend()["item_id"]).mean() > 0.99


@pytest.mark.parametrize("name", ["spectramb", "pdb4rec"])
def test_training_on_a_gpu_resumes(shop, name, tmp_path):
    def stop(epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    how, later = {"device": "cuda", "checkpoints": tmp_path}, []
    with pytest.raises(KeyboardInterrupt):
        sr.create(name, **QUICK[name]).fit(shop, on_epoch=stop, **how)
    sr.create(name, **QUICK[name]).fit(shop, on_epoch=later.append, resume=True, **how)
    assert later[0].number == 3


def test_gradients_pass_through_nccl(shop, tmp_path):
    model = sr.SASRec(**QUICK["sasrec"]).fit(shop, device="cuda")
    plain, batch = model.objective(), model.objective().batches(np.random.default_rng(0))[0]

    def gradients(objective):
        objective.batches(np.random.default_rng(0))
        model.network.zero_grad()
        objective.loss(batch, np.random.default_rng(1)).backward()
        return model.network.items.grad.cpu().numpy()

    with environment(LOCAL_ENVIRONMENT), process_group(tmp_path / "meeting", 0, 1, "cuda"):
        assert gradients(SharedObjective(plain)) == pytest.approx(gradients(plain), abs=1e-6)
