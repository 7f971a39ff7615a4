"""The ways in which a frequency-domain sequence model goes wrong unnoticed."""

import dataclasses

import numpy as np
import polars as pl
import pytest
import torch
from torch.testing import assert_close

import spectrarec as sr
from spectrarec.data.histories import Histories
from spectrarec.errors import InputError
from spectrarec.models.sequential.bands import Balancer, BandAttention
from spectrarec.models.sequential.encoder import Dropout
from spectrarec.models.sequential.examples import Examples
from spectrarec.models.sequential.fmlp import LearnedFilter
from spectrarec.models.sequential.fourier import band_pass, band_slots, transforms
from spectrarec.models.sequential.miner import SpectrumMiner, compactness
from spectrarec.models.sequential.windows import Windows
from tests.support import listed, log_of, quick, random_log, with_history

MIXERS = ["pdb4rec", "sasrec", "gru4rec", "fmlp", "missl"]
VARIANTS = [(name, {}) for name in MIXERS] + [
    ("sasrec", {"only_band": 3}),
    ("gru4rec", {"only_band": 0}),
    ("sasrec", {"mixing": False}),
    ("pdb4rec", {"window": 20, "lookahead": 3}),
]


def untrained(name, log, **options):
    """With large weights, so that any leak would show."""
    torch.manual_seed(0)
    model = quick(name, **{"repeat": True} | options)
    model.network = model.build(log).eval()
    for weight in model.network.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    model.index(log)
    return model


def predictions(model, log):
    """By the training path: each label's cut, and everything that scores it."""
    examples = model.objective_type(model.network, log).examples
    batch, network = examples.batch(np.arange(len(examples))), model.network
    inputs = network.embed(batch.windows)
    states = network(batch.windows, inputs)
    place = batch.window, batch.position, batch.behavior
    outputs = [
        network.queries(states, *place),
        network.pointer(batch.windows, inputs, states, *place),
    ]
    target_view = examples.purchases_before(batch.users, batch.ends)
    last_only = torch.tensor(np.where(target_view.real, target_view.item, -1)[batch.window])
    input_time = batch.windows.time[batch.window, batch.position]
    return input_time, torch.cat(outputs + [last_only] * (not model.options.causal), 1)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_no_label_or_later_event_reaches_either_view(name, options):
    frame = random_log(users=6, items=12, events=40).to_frame()
    log = sr.read_events(frame.with_columns(pl.col("timestamp").dt.truncate("10s")))
    model, cut = untrained(name, log, **options), int(np.median(log.history.time))
    later = log.history.time >= cut
    altered = with_history(log, item=np.where(later, (log.history.item + 1) % 12, log.history.item))
    (input_time, before), (_, after) = predictions(model, log), predictions(model, altered)
    assert_close(after[input_time < cut], before[input_time < cut])
    assert not torch.allclose(after[input_time >= cut], before[input_time >= cut])


def test_inputs_are_strictly_earlier_than_their_labels():
    log = log_of("u a view 1", "u b view 2", "u b buy 2", "u c buy 2", "u d buy 3")
    examples = untrained("sasrec", log).objective().examples
    batch = examples.batch(np.arange(len(examples)))
    assert batch.item.tolist() == [1, 1, 2, 3]
    assert batch.position.tolist() == [0, 0, 0, 3]


@pytest.mark.parametrize("name", MIXERS)
def test_on_random_items_the_loss_stays_at_chance(name):
    model = quick(name, epochs=4, dropout=0.0).fit(random_log(items=30))
    objective, rng = (
        model.objective_type(model.network, random_log(items=30, seed=1)),
        np.random.default_rng(0),
    )
    model.network.eval()
    batch = objective.examples.batch(np.arange(len(objective.examples)))
    inputs = model.network.embed(batch.windows)
    losses = objective.label_losses(batch, inputs, model.network(batch.windows, inputs), rng)
    assert losses.mean() > np.log(30) - 0.02


@pytest.mark.parametrize(
    ("name", "options"), [("pdb4rec", {}), ("fmlp", {}), ("sasrec", {"only_band": 1})]
)
def test_all_positions_are_refused_for_an_encoder_that_is_not_causal(name, options):
    with pytest.raises(InputError, match="its own labels"):
        sr.create(name, positions="all", **options)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_what_fills_the_padding_changes_nothing(shop, name, options):
    model = untrained(name, shop, **options)
    network = model.network
    windows = Windows.newest(shop.history.take(np.arange(30)), model.options, network.shape.window)
    refilled = dataclasses.replace(windows, item=np.where(windows.real, windows.item, 7))
    assert not windows.real.all()
    first, second = (
        network.read(network(w, network.embed(w)), np.arange(30), w.last)
        for w in (windows, refilled)
    )
    assert_close(first, second)


@pytest.mark.parametrize("name", MIXERS)
def test_padding_to_the_whole_window_changes_nothing(shop, name):
    model = untrained(name, shop, layers=2, window=20)
    network, users = model.network, np.argsort(shop.history.lengths)[[0, 1, -1]]

    def states(history):
        windows = Windows.newest(history, model.options, 20)
        return network.read(
            network(windows, network.embed(windows)), np.arange(2), windows.last[:2]
        )

    short = shop.history.take(users[:2], 4)
    assert_close(states(short), states(Histories.stack([short, shop.history.take(users[2:])])))


@pytest.mark.parametrize("negatives", [20, 1000])
def test_the_loss_is_a_softmax_over_the_label_and_the_other_negatives(shop, negatives):
    model = untrained("pdb4rec", shop, repeat=False, negatives=negatives)
    objective, network = model.objective(), model.network
    batch = objective.examples.batch(np.arange(200))
    states = network(batch.windows, inputs := network.embed(batch.windows))
    drawn, correction = model.objective()._shared.draw(np.random.default_rng(0))
    scores = network.queries(states, batch.window, batch.position, batch.behavior) @ network.items.T
    is_label = torch.tensor(batch.item[:, None] == drawn)
    rivals = (scores[:, drawn] + torch.tensor(correction)).masked_fill(is_label, -torch.inf)
    logits = torch.cat([scores[np.arange(len(scores)), batch.item, None], rivals], 1)
    plain = -logits.log_softmax(1)[:, 0]
    ours = objective.label_losses(batch, inputs, states, np.random.default_rng(0))
    assert is_label.any()
    assert_close(ours, plain)
    gradients = (
        torch.autograd.grad(x.mean(), network.items, retain_graph=True) for x in (ours, plain)
    )
    assert_close(*gradients)


@pytest.mark.parametrize("back", [1, 2, 5])
@pytest.mark.parametrize("name", ["pdb4rec", "fmlp"])
def test_it_learns_to_repeat_the_item_some_steps_back(name, back):
    views = np.random.default_rng(back).integers(12, size=(1500, 8))
    frame = {
        "user_id": np.repeat(np.arange(1500), 9),
        "item_id": np.column_stack([views, views[:, -back]]).ravel(),
        "behavior": (["view"] * 8 + ["buy"]) * 1500,
        "timestamp": np.tile(np.arange(9), 1500),
    }
    options = {"dim": 32, "epochs": 12, "batch_size": 128, "dropout": 0.0, "patience": 12}
    model = quick(name, repeat=False, auxiliary_weight=0, **options).fit(frame)
    assert model.validation["ndcg@10"][name] > 0.9


@pytest.mark.parametrize("name", MIXERS)
def test_old_events_and_their_order_change_the_scores(shop, name):
    model = untrained(name, shop, repeat=False)

    def scores(*numbers):
        events = [{"item_id": f"tea-{n}", "behavior": "view"} for n in numbers]
        return model.recommend("guest", events=events)["score"].to_list()

    assert scores(1, 2, 3, 4) != pytest.approx(scores(2, 1, 3, 4), abs=1e-5)
    assert scores(1, 2, 3, 4) != pytest.approx(scores(9, 2, 3, 4), abs=1e-5)


def test_visited_targets_are_reported_apart_and_fall_with_the_last_hour_hidden(trained, split):
    model = trained("sasrec")
    result = sr.evaluate(model, split.test)
    assert result.visited.pairs + result.unvisited.pairs == result.overall.pairs
    assert set(model.validation["ndcg@10"]) == {"sasrec", "recent", "trending", "popular"}
    earlier = sr.leave_last_out(sr.simulate_shop(240, 200, 30, seed=1), gap=3600)
    gaps = earlier.test.to_frame().join(earlier.before_test.to_frame(), on="user_id")
    assert (gaps["timestamp"] - gaps["timestamp_right"]).min().total_seconds() > 3600
    assert (
        sr.evaluate(quick("recent").fit(earlier.before_test), earlier.test).visited.pairs
        < result.visited.pairs
    )


def test_shuffling_rows_with_equal_times_changes_nothing(shop):
    frame = shop.to_frame().with_columns(pl.col("timestamp").dt.truncate("1d"))
    first, second = (
        quick("pdb4rec", epochs=1).fit(rows).recommend()
        for rows in (frame, frame.sample(fraction=1, shuffle=True, seed=0))
    )
    assert first.equals(second)


def test_frequency_is_per_event_and_not_per_hour(shop):
    model = untrained("pdb4rec", shop, repeat=False)

    def lists(step):
        events = [
            {"item_id": f"tea-{n}", "behavior": "view", "timestamp": n * step} for n in (1, 2, 3)
        ]
        return model.recommend("guest", events=events)

    assert lists(1).equals(lists(86_400))


@pytest.mark.parametrize("window", [15, 20, 50])
def test_the_matrices_are_the_fft_and_the_bands_sum_to_the_input(window):
    signal, slots = torch.randn(window, 3), band_slots(window, 8)
    forward, inverse = transforms(window, slots)
    spectrum = forward @ signal.cfloat()
    assert_close(spectrum[slots >= 0], torch.fft.rfft(signal, dim=0, norm="ortho"))
    assert_close((inverse.flatten(1) @ spectrum.flatten(0, 1)).real, signal)
    assert_close(sum(band_pass(window, 8, band) for band in range(8)) @ signal, signal)


def test_no_band_is_empty():
    assert (band_slots(50, 8) >= 0).sum(1).tolist() == [3, 3, 3, 4, 3, 3, 3, 4]
    with pytest.raises(InputError, match="at least 14"):
        sr.PDB4Rec(window=10)


def assert_same_values_and_gradients(ours, plain, inputs):
    assert_close(ours, plain, rtol=1e-4, atol=1e-4)
    given = torch.randn_like(plain)
    gradients = (torch.autograd.grad(each, inputs, given) for each in (ours, plain))
    assert_close(*gradients, rtol=1e-4, atol=1e-3)


def random_spectrum(*shape):
    return torch.randn(shape, dtype=torch.cfloat, requires_grad=True)


def with_large_weights(module):
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return module


@pytest.mark.parametrize("last_only", [False, True])
def test_the_learned_filter_equals_a_product_between_two_ffts(last_only):
    mixer, states = with_large_weights(LearnedFilter(4, 12)), torch.randn(3, 7, 4)
    padded = torch.nn.functional.pad(states, (0, 0, 5, 0))
    gain = torch.complex(mixer.real, mixer.imaginary)[:, 0]
    plain = torch.fft.irfft(torch.fft.rfft(padded, dim=1) * gain, 12, dim=1)
    assert_close(mixer(states, last_only), plain[:, -1 if last_only else 5 :])


def test_the_miner_equals_complex_block_diagonal_products():
    miner = with_large_weights(SpectrumMiner(8, 2, 2, "channel"))
    spectrum, gain = random_spectrum(3, 4, 2, 8), random_spectrum(4, 1, 8)
    filled = (band_slots(11, 4) >= 0).float()[..., None]

    def through(layer, values):
        dense = torch.block_diag(*torch.complex(*layer.weight))
        return values @ dense + torch.complex(*layer.bias.chunk(2))

    hidden = through(miner.channels["0"], spectrum)
    mined = through(miner.channels["2"], torch.complex(hidden.real.relu(), hidden.imag.relu()))
    assert not filled.all()
    assert_same_values_and_gradients(
        miner(spectrum, filled, 0.1, gain),
        0.1 * filled * mined + gain * spectrum,
        [spectrum, gain, *miner.parameters()],
    )


def test_mixing_the_bins_of_the_dft_equals_mixing_those_of_the_spectrum():
    miner, dft = with_large_weights(SpectrumMiner(8, 2, 2, "bins")), random_spectrum(4, 2, 5)
    signal = random_spectrum(5, 8)
    assert_close(miner.fold_into(dft) @ signal, torch.complex(*miner.bins) @ (dft @ signal))


def test_band_attention_equals_attending_and_then_transforming_back():
    attention = with_large_weights(BandAttention(8, 4, 2))
    spectrum, readout = random_spectrum(3, 4, 2, 8), random_spectrum(5, 4, 2)
    tokens = attention.norm((spectrum.abs().square().mean(2) + 1e-8).sqrt()) + attention.bands
    query, key = (part.view(3, 4, 2, 4) for part in attention.relate(tokens).chunk(2, 2))
    weights = (torch.einsum("wnhc,wphc->whnp", query, key) / 2).softmax(3).cfloat()
    values = (spectrum @ attention.value.weight.T.cfloat()).view(3, 4, 2, 2, 4)
    attended = torch.einsum("whnp,wpshc->wnshc", weights, values).flatten(3)
    attended = attended @ attention.output.weight.T.cfloat()
    assert_same_values_and_gradients(
        attention(spectrum, torch.full((4,), 2.0), readout),
        torch.einsum("tns,wnsd->wtd", readout, spectrum + attended).real,
        [spectrum, *attention.parameters()],
    )


@pytest.mark.parametrize("dim", [4, 16])
def test_compactness_equals_its_singular_value_form_at_any_scale(dim):
    spectrum = random_spectrum(3, 4, 2, dim)
    tokens = spectrum.flatten(1, 2)
    values = torch.linalg.svdvals(
        tokens / (tokens.abs().square().sum((1, 2), keepdim=True) / 8).sqrt()
    )
    expected = torch.log1p(dim / 8 * values**2).sum(1).mean() / 2
    assert_close(compactness(spectrum, 8, 1.0, True), expected)
    assert_close(compactness(0.01 * spectrum, 8, 1.0, True), expected)
    assert compactness(0.01 * spectrum, 8, 1.0, False) < expected / 10


@pytest.mark.parametrize(
    ("name", "options"),
    [*VARIANTS, ("sasrec", {"loss": "gbce"}), ("pdb4rec", {"preset": "paper", "window": 50})],
)
def test_every_parameter_gets_a_finite_gradient(shop, name, options):
    model = untrained(name, shop, **options)
    objective, rng = model.objective(), np.random.default_rng(0)
    model.network.train()
    objective.loss(objective.batches(rng)[0], rng).backward()
    for key, weight in model.network.named_parameters():
        if key != "wanted" or model.options.auxiliary_weight:
            assert weight.grad.isfinite().all(), key
            assert weight.grad.any(), key


@pytest.mark.parametrize(
    "ablation",
    [
        {"miner": False},
        {"compactness": 0},
        {"global_modeling": False},
        {"balancer": False},
        {"contrast": 0},
    ],
)
def test_each_ablation_changes_the_loss(shop, ablation):
    def loss(**options):
        torch.manual_seed(0)
        model, rng = quick("pdb4rec", dropout=0.0, **options), np.random.default_rng(0)
        model.network = model.build(shop)
        model.network.load_state_dict(untrained("pdb4rec", shop).network.state_dict(), strict=False)
        model.index(shop)
        objective = model.objective()
        return objective.loss(objective.batches(rng)[0], rng).item()

    assert loss(**ablation) != pytest.approx(loss(), abs=1e-5)


def test_contrast_never_sets_a_user_against_themselves():
    one_user = log_of("u a view 1", "u a buy 2", "u b view 3", "u c buy 4")
    objective = untrained("pdb4rec", one_user).objective()
    whole = torch.randn(3, 16, requires_grad=True)
    assert objective.contrast(objective.examples.batch(np.arange(3)), whole) == 0


@pytest.mark.parametrize("window", [0, 2])
def test_a_batch_of_one_works_with_and_without_a_target_view(window):
    model = untrained("pdb4rec", log_of("u a view 1", "u a buy 2", "u b view 3", "u c buy 4"))
    objective, rng = model.objective(), np.random.default_rng(0)
    model.network.train()
    objective.batches(rng)
    objective.loss(np.array([window]), rng).backward()
    assert all(weight.grad.isfinite().all() for weight in model.network.parameters())


def test_the_balancer_falls_steadily_to_alpha():
    balancer, highest = Balancer(8, 0.5), []
    for progress in (0, 0.25, 0.5, 1, 3):
        balancer.progress.fill_(progress)
        assert balancer().mean().item() == pytest.approx(1)
        highest.append(balancer()[-1].item())
    assert highest == [1.5, 1.375, 1.25, 1, 1]


def test_a_model_saved_during_the_warm_up_scores_the_same(shop, tmp_path):
    model = quick("pdb4rec", epochs=1, warm_up_epochs=9).fit(shop)
    assert 0 < model.network.layers[0].mixer.balancer.progress < 1
    model.save(tmp_path)
    assert sr.load(tmp_path).recommend().equals(model.recommend())


def test_the_pointer_lists_what_was_just_carted(trained):
    events = [{"item_id": "toys-170", "behavior": b} for b in ("view", "cart")]
    assert listed(trained("sasrec").recommend("guest", 1, events=events)) == ["toys-170"]


def test_dropout_keeps_the_mean():
    dropped = Dropout(0.25)(torch.ones(100_001))
    assert ((dropped == 0).float().mean().item(), dropped.mean().item()) == pytest.approx(
        (0.25, 1), abs=0.01
    )


def test_a_large_catalogue_takes_fewer_steps_over_the_same_windows():
    def epoch(items):
        log, options = random_log(items=items, seed=1), sr.SASRec(batch_size=2).options
        options = options.model_copy(update={"most_steps": None, "windows_per_user": None})
        return Examples(log, options, size=2).epoch(np.random.default_rng(0))

    few, many = epoch(10), epoch(1000)
    assert len(many) < len(few) / 5
    assert sorted(np.concatenate(many)) == list(range(sum(map(len, many))))
