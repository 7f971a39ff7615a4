"""The graph models against plain, dense transcriptions of their equations."""

import json

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import spectrarec as sr
from spectrarec.data.matrices import interactions
from spectrarec.models.graph.propagation import Graph
from spectrarec.training.optimizer import AveragedAdam
from spectrarec.training.sampling import UnseenSampler
from tests.support import context_of, log_of

LOG = sr.simulate_shop(users=12, items=14, events_per_user=16, seed=3)
USERS, BEHAVIORS = len(LOG.users), range(3)
TRIPLES = np.array([0, 1, 1, 4]), np.array([2, 3, 5, 2]), np.array([6, 7, 2, 9])


def built(name, log=LOG, **options):
    torch.manual_seed(0)
    model = sr.create(name, dim=8, **{"deviation": 0.3} | options)
    model.network = model.build(log).double().eval()
    with torch.no_grad():
        model.index(log)
    return model


def adjacency(*behaviors):
    edges = torch.tensor(interactions(LOG, *behaviors).toarray()).double()
    full = torch.zeros([USERS + len(LOG.items)] * 2).double()
    full[:USERS, USERS:], full[USERS:, :USERS] = edges, edges.T
    scale = full.sum(1).clamp(min=1) ** -0.5
    return scale[:, None] * full * scale


def lg(graph, start, layers):
    return sum(torch.linalg.matrix_power(graph, n) @ start for n in range(layers + 1)) / (
        layers + 1
    )


def ng(graph, start, weights):
    total = layer = start
    for weight in weights:
        layer = functional.normalize(graph @ layer)
        total = total + weight * layer
    return total


def bpr(final):
    users, bought, other = final[TRIPLES[0]], final[USERS + TRIPLES[1]], final[USERS + TRIPLES[2]]
    return -functional.logsigmoid((users * bought).sum(1) - (users * other).sum(1)).mean()


def squares(table):
    rows = np.concatenate([TRIPLES[0], USERS + TRIPLES[1], USERS + TRIPLES[2]])
    return table[rows].square().sum() / 2 / len(TRIPLES[0])


def close(ours, plain):
    assert_close(ours, plain, rtol=1e-5, atol=1e-6)  # edge weights are single precision


def check(model, final, loss):
    """Outputs, the loss, and the gradient of every parameter."""
    weights = list(model.network.parameters())
    close(model.network(), final)
    torch.manual_seed(1)
    ours = model.objective().loss_of(*TRIPLES, np.random.default_rng(1))
    close(ours, loss)
    close(torch.autograd.grad(ours, weights), torch.autograd.grad(loss, weights))


def test_the_paper_preset_is_equations_1_to_11():
    model = built("spectramb", preset="paper", alpha=0.7)
    net = model.network
    torch.nn.init.normal_(net.attention.bias)
    raw = [lg(graph, net.embedding, 2) for graph in [*map(adjacency, BEHAVIORS), adjacency()]]
    clean = [
        torch.fft.irfft(torch.fft.rfft(view) * weight[:, 0], 8)
        for view, weight in zip(raw, net.filter.weight, strict=True)
    ]
    to_global, to_own, bias = net.attention.first, net.attention.second, net.attention.bias
    fit = torch.stack(
        [torch.tanh(clean[3] @ to_global[b] + clean[b] @ to_own[b] + bias[b]) for b in BEHAVIORS]
    )
    attention = fit.exp() / fit.exp().sum(0)
    final = sum(attention[b] * clean[b] for b in BEHAVIORS) + 0.7 * raw[3]
    check(model, final, bpr(final))


@pytest.mark.parametrize("unit_rows", [False, True])
@pytest.mark.parametrize("nodes", [[1, 20], range(0, 24, 2)])
def test_propagating_to_some_nodes_equals_taking_their_rows(unit_rows, nodes):
    graph, nodes = Graph(interactions(LOG), torch.device("cpu")), np.array(nodes)
    start = torch.randn(USERS + len(LOG.items), 4, dtype=torch.float64, requires_grad=True)
    some = graph.propagate(start, [1, 2, 3], unit_rows=unit_rows, nodes=nodes)
    every = graph.propagate(start, [1, 2, 3], unit_rows=unit_rows)[nodes]
    close(some, every)
    close(*(torch.autograd.grad(rows.sin().sum(), start) for rows in (some, every)))


def test_weight_decay_is_the_l2_term_of_equation_11():
    model = built("spectramb", preset="paper", weight_decay=0.5)
    network = model.network.float()
    loss = model.objective().loss_of(*TRIPLES, None)
    l2 = sum(weight.square().sum() for weight in network.parameters())
    expected = torch.autograd.grad(loss + 0.25 * l2, list(network.parameters()), retain_graph=True)
    loss.backward()
    optimizer = AveragedAdam(network, model.options)
    optimizer.step(1, 1)
    close([10 * mean for mean in optimizer.means], list(expected))


def test_the_released_preset_matches_the_authors_values(real_data):
    golden = json.loads((real_data / "spectramb-released.json").read_text())
    rows = [
        f"{user} {item} {name}" for name, edges in golden["edges"].items() for user, item in edges
    ]
    log = log_of(*rows)
    theirs = [golden["behaviors"].index(name) for name in log.behaviors]
    model = built("spectramb", log, preset="released", gamma=golden["gamma"])
    given = {
        name: torch.tensor(value)
        for name, value in golden.items()
        if name[0] in "Wbgiu" and name != "behaviors"
    }
    model.network.load_state_dict(
        {
            "embedding": torch.cat([given["user_embedding"], given["item_embedding"]]),
            "filter.weight": torch.cat(
                [given["behavior_filters"][theirs], given["global_filter"][None]]
            ),
            "attention.first": given["W1"][theirs],
            "attention.second": given["W2"][theirs],
            "attention.bias": given["b1"][theirs, None],
        }
    )
    network = model.network.float()
    loss = model.objective().loss_of(*np.array(golden["triples"]).T, None)
    loss.backward()
    ours = {
        "final_users": network()[:6],
        "final_items": network()[6:],
        "loss": loss,
        "user_embedding_gradient": network.embedding.grad[:6],
        "behavior_filters_gradient": network.filter.weight.grad[np.argsort(theirs)],
    }
    for name, value in golden["expected"].items():
        assert_close(ours[name], torch.tensor(value), rtol=0, atol=1e-5)


def test_the_released_form_against_its_transcription():
    model = built("spectramb", preset="released", gamma=0.5)
    net = model.network
    raw = [ng(graph, net.embedding, [1] * 3) for graph in [*map(adjacency, BEHAVIORS), adjacency()]]
    gains = torch.view_as_complex(net.filter.weight)
    clean = [
        torch.fft.irfft(torch.fft.rfft(view) * gain, 8)
        for view, gain in zip(raw, gains, strict=True)
    ]
    first, second, bias = net.attention.first, net.attention.second, net.attention.bias
    terms = [
        (torch.tanh(clean[3] @ first[b] + bias[b]) @ second[b]).softmax(1) * clean[b]
        for b in BEHAVIORS
    ]
    final = sum(terms) / 3 + 0.5 * clean[3] + 1.25 * raw[3]
    norms = sum(final[rows].norm() for rows in (TRIPLES[0], USERS + TRIPLES[1], USERS + TRIPLES[2]))
    check(model, final, bpr(final) + 1e-3 * norms / 4)


def test_low_and_high_pass_sum_to_no_filter():
    raw = torch.randn(4, 5, 8).double()
    low, high = (
        built("spectramb", filter=kind).network.filter(raw) for kind in ("low-pass", "high-pass")
    )
    close(low + high, raw)
    close(torch.fft.rfft(low)[..., 2:].abs().max(), torch.zeros(()).double())


@pytest.mark.parametrize("preset", ["default", "paper", "released"])
def test_folding_in_a_known_user_gives_their_own_vector(preset):
    model = built("spectramb", preset=preset)
    close(model.fold_in(np.arange(USERS), LOG.history), model.nodes[:USERS])


@pytest.mark.parametrize("name", ["spectramb", "lightgcn", "mb-cgcn", "bcipm", "uipl", "dembr"])
def test_users_beyond_the_limit_are_scored_as_guests(shop, tmp_path, name):
    sr.create(name, dim=8, epochs=1, most_users=20).fit(shop).save(tmp_path)
    model, frame = sr.load(tmp_path), shop.to_frame()
    assert len(model.nodes) == 20 + len(shop.items)

    def as_known_and_as_guest(position):
        user = shop.users.text[position]
        events = frame.filter(user_id=user).drop("user_id")
        lists = model.recommend(user), model.recommend("guest", events=events)
        return [each["score"].to_list() for each in lists]

    known, guest = as_known_and_as_guest(shop.history.lengths.argmin())
    assert known == pytest.approx(guest)
    known, guest = as_known_and_as_guest(shop.history.lengths.argmax())
    assert known != pytest.approx(guest)


def test_lightgcn():
    model = built("lightgcn", l2=0.1)
    final = lg(adjacency(2), model.network.embedding, 3)
    check(model, final, bpr(final) + 0.1 * squares(model.network.embedding))


def test_simgcl():
    model = built("simgcl", l2=0.1, contrast=0.5)
    graph, start = adjacency(2), model.network.embedding
    final = (graph @ start + graph @ graph @ start) / 2

    def noisy():
        layers = [start]
        for _ in range(2):
            layer = graph @ layers[-1]
            layers.append(layer + 0.1 * layer.sign() * functional.normalize(torch.rand_like(layer)))
        return functional.normalize((layers[1] + layers[2]) / 2)

    torch.manual_seed(1)
    first, second = noisy(), noisy()
    contrast = sum(
        functional.cross_entropy(first[rows] @ second[rows].T / 0.2, torch.arange(len(rows)))
        for rows in (np.unique(TRIPLES[0]), USERS + np.unique(TRIPLES[1]))
    )
    check(model, final, bpr(final) + 0.1 * squares(final) + 0.5 * contrast)


def test_mb_cgcn():
    model = built("mb-cgcn", layers_by_behavior=(2, 4, 3), l2=0.1)
    net = model.network
    blocks = [lg(adjacency(0), net.embedding, 2)]
    for b, layers in ((1, 4), (2, 3)):
        start = torch.cat(
            [blocks[-1][:USERS] @ net.for_users[b - 1], blocks[-1][USERS:] @ net.for_items[b - 1]]
        )
        blocks.append(lg(adjacency(b), start, layers))
    matrices = (net.for_users.square().sum() + net.for_items.square().sum()) / 2 / 4
    check(model, sum(blocks), bpr(sum(blocks)) + 0.1 * (squares(net.embedding) + matrices))


def table_norms(net):
    return net.embedding[:USERS].norm() / USERS + net.embedding[USERS:].norm() / len(LOG.items)


def test_bcipm():
    model = built("bcipm", beta=0.3, l2=0.1)
    net = model.network
    shared = ng(adjacency(), net.embedding, [2, 1.5])
    both = shared + ng(adjacency(2), shared, [2, 1.5])

    def h(user, item, behavior):
        u, i, code = shared[user], shared[USERS + item], net.codes[behavior]
        reset, update = torch.sigmoid(net.gates.weight @ torch.cat([u, i, code])).chunk(2)
        return update * torch.tanh(net.content.weight @ torch.cat([reset * u, i, code]))

    rows = []
    for user, bought in enumerate(interactions(LOG, 2).toarray()):
        mix = 1 / max(int(bought.sum()), 1)
        liked = sum((h(user, item, 2) for item in np.flatnonzero(bought)), torch.zeros(8))
        rows.append(torch.cat([(1 - mix) * liked, mix * both[user]]))
    final = torch.cat([torch.stack(rows), torch.cat([shared, both], 1)[USERS:]])

    rng, history = np.random.default_rng(1), LOG.history
    events = rng.integers(len(LOG), size=4)
    users, items, truth = net.with_negatives(
        history.row[events], history.item[events], net.unvisited, rng
    )
    samples = zip(users, items, np.tile(history.behavior[events], 5), strict=True)
    logits = torch.stack([h(u, i, b) @ shared[USERS + i] for u, i, b in samples])
    loss = 0.3 * functional.binary_cross_entropy(logits.sigmoid(), truth) + 0.7 * bpr(final)
    check(model, final, (loss + 0.1 * table_norms(net)) / 0.7)


def test_uipl():
    model = built("uipl", kl=0.2, orthogonality=0.3, pointwise=0.4, contrast=0.5, l2=0.6)
    net, unions = model.network, [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    shared = ng(adjacency(), net.embedding, [1, 1])
    views = torch.stack([ng(adjacency(*union), shared, [1, 1]) for union in unions])
    degrees = torch.tensor(np.array([interactions(LOG, b).sum(0) for b in BEHAVIORS])).double()
    items = sum((degrees[b] / degrees.sum(0))[:, None] * views[b, USERS:] for b in BEHAVIORS)
    mean, log_variance = net.encoder(views[:, :USERS]).chunk(2, 2)
    invariant = net.decoder(mean)
    residual = views[:, :USERS] - invariant
    final = torch.cat([invariant.mean(0) + residual[2], items])

    rng, history, users = np.random.default_rng(1), LOG.history, np.unique(TRIPLES[0])
    visited = history.item[history.offsets[users] + rng.integers(history.lengths[users])]
    sampled_users, sampled_items, truth = net.with_negatives(users, visited, net.unvisited, rng)
    chances = (invariant[:, sampled_users] * items[sampled_items]).sum(2).sigmoid()
    rng.permutation(users)  # the model samples the users to contrast
    other = (2 + rng.integers(1, 7)) % 7
    anchor = functional.normalize(invariant[2, users])
    positive = (anchor * functional.normalize(invariant[other, users])).sum(1, keepdim=True)
    negatives = anchor @ functional.normalize(residual[:, users].flatten(0, 1)).T
    loss = (
        bpr(final)
        + 0.2 * -0.5 * (1 + log_variance - mean**2 - log_variance.exp())[:, users].sum(2).mean()
        + 0.3 * (invariant * residual)[:, users].sum(2).square().mean()
        + 0.4 * functional.binary_cross_entropy(chances, truth.expand_as(chances))
        + 0.5 * -(torch.cat([positive, negatives], 1) / 0.1).log_softmax(1)[:, 0].mean()
        + 0.6 * table_norms(net)
    )
    check(model, final, loss)


def edges_of(*behaviors):
    return torch.tensor(interactions(LOG, *behaviors).toarray()).double()


def row_normalized(matrix):
    return matrix / matrix.sum(1, keepdim=True).clamp(min=1)


def mean_graph(edges):
    full = torch.zeros([sum(edges.shape)] * 2).double()
    full[:USERS, USERS:], full[USERS:, :USERS] = edges, edges.T
    return row_normalized(full)


def projected(vectors, onto):
    along = (vectors * onto).sum(1, keepdim=True)
    return along / (onto.square().sum(1, keepdim=True) + 1e-12) * onto


def bpr_on(scores, users, positives, negatives):
    """From a table of [users, items]."""
    return -functional.logsigmoid(scores[users, positives] - scores[users, negatives]).mean()


def all_scores(final):
    return final[:USERS] @ final[USERS:].T


def check_scores(model, scores, loss):
    """For a model whose equations give scores, and not vectors."""
    weights = list(model.network.parameters())
    close(torch.from_numpy(model.score(context_of(LOG, LOG.users.text))), scores)
    ours = model.objective().loss_of(*TRIPLES, np.random.default_rng(1))
    close(ours, loss)
    close(torch.autograd.grad(ours, weights), torch.autograd.grad(loss, weights))


def test_triples_come_from_a_users_own_edges():
    edges = interactions(LOG, 1)
    users, positives, negatives = UnseenSampler(edges).triples(
        np.arange(USERS).repeat(50), np.random.default_rng(0)
    )
    assert {*zip(users, positives, strict=True)} == {*zip(*edges.nonzero(), strict=True)}
    assert not edges.toarray()[users, negatives].any()


def test_mbgcn():
    model = built("mbgcn", item_weight=0.7, l2=0.1)
    net = model.network
    net.importance.data[:, 0] = torch.tensor([0.5, 1, 2])
    model.refresh()
    users, items, edges = net.embedding[:USERS], net.embedding[USERS:], [*map(edges_of, BEHAVIORS)]
    counts = [net.importance[b] * edges[b].sum(1, keepdim=True) for b in BEHAVIORS]
    gathered = sum(counts[b] / sum(counts) * row_normalized(edges[b]) @ items for b in BEHAVIORS)
    first = torch.cat(
        [
            torch.cat([users, gathered @ net.shared[0]], 1),
            torch.cat([items, edges[2].T @ users @ net.shared[0]], 1),
        ]
    )
    scores = all_scores(first)
    for b, own in enumerate(edges):
        table = torch.cat([items, row_normalized(own.T @ own) @ items @ net.to_similar[b]], 1)
        scores = scores + 0.7 / 3 * row_normalized(own) @ table @ net.relevance[b] @ table.T
    check_scores(model, scores, bpr_on(scores, *TRIPLES) + 0.1 * squares(first))


def test_pkef():
    model = built("pkef", deviation=0.01, first_layers=2, second_weight=1.5, l2=0.1)
    net, start, cascaded, parallel = model.network, model.network.embedding, [], []
    for b, layers in enumerate((2, 1, 1)):
        graph, own, beside = mean_graph(edges_of(b)), [start], [net.embedding]
        for _ in range(layers):
            beside.append((graph + torch.eye(len(graph))) @ beside[-1])
            message = graph @ own[-1]
            own.append(own[-1] + message + 0.3 * projected(beside[-1], message))
        cascaded.append(sum(own))
        parallel.append(sum(beside))
        start = own[-1] + own[0]

    def gated(task):
        own = cascaded[task]
        shared = [0.01 * projected(cascaded[b], own) for b in BEHAVIORS if b != task]
        experts = torch.stack([*map(all_scores, [own, *shared])], 2)
        logits = net.user_gate(own[:USERS])[:, None] + net.item_gate(own[USERS:])
        return 300 * (logits.softmax(2) * experts).sum(2)

    rng, loss = np.random.default_rng(1), 0.1 * squares(net.embedding)
    for task, weight in ((2, 1), (1, 1.5)):
        for b in BEHAVIORS:
            pairs = (
                interactions(LOG, task)
                if b == task
                else interactions(LOG, task) > interactions(LOG, b)
            )
            triples = TRIPLES if b == task == 2 else UnseenSampler(pairs).triples(TRIPLES[0], rng)
            unique = 0.01 * (cascaded[b] - projected(cascaded[b], cascaded[task]))
            tables = [300 * all_scores(parallel[task] if b == task else unique)]
            for scores in tables + [gated(task)] * (b == task) if len(triples[0]) else ():
                loss = loss + weight * bpr_on(scores, *triples)
    check_scores(model, gated(2), loss)


def test_s_mbrec():
    model = built("s-mbrec", layers=2, contrast=0.5, similar_above=0.2, l2=0.1)
    net, dense = model.network, edges_of(0)  # the few purchases would link no two nodes
    net.bought, net.buyers = interactions(LOG, 0), interactions(LOG, 0).T.tocsr()
    for weight in net.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    views = [lg(adjacency(b), net.embedding[:, 8 * b : 8 * b + 8], 2) for b in BEHAVIORS]
    counts = torch.stack([edges_of(b).sum(1) for b in BEHAVIORS])
    shares = ((1 + 0.01 * net.importance) * counts).softmax(0)
    users = sum(shares[b, :, None] * views[b][:USERS] for b in BEHAVIORS)
    heads = [torch.eye(8) + 0.01 * matrix for matrix in (net.for_users, *net.for_items)]
    items = torch.cat(views, 1)[USERS:] @ torch.cat(heads[1:]) / 3
    final = torch.cat([users @ heads[0], items])
    loss, extra = bpr(final) + 0.1 * squares(net.embedding), 0
    for ids, first, edges in ((TRIPLES[0], 0, dense), (TRIPLES[1], USERS, dense.T)):
        ids = np.unique(ids)
        own = edges[ids]
        information = (own @ own.T / own.shape[1] / own.mean(1).outer(own.mean(1))).log()
        positive = (information > 0.2) | torch.eye(len(ids), dtype=bool)
        extra += positive.sum() - len(ids)
        *others, target = (functional.normalize(view[first + ids]) for view in views)
        for other in others:
            odds = (target @ other.T / 0.2).exp()
            loss = loss - 0.5 * ((odds * positive).sum(1) / odds.sum(1)).log().mean()
    assert extra
    check(model, final, loss)


def test_mbid():
    model = built("mbid", independence=0.4, bandwidth=0.5, contrast=0.3, l2=0.1)
    net = model.network
    views = [lg(adjacency(b), net.embedding, 3) for b in BEHAVIORS]
    final = []
    for k in BEHAVIORS:
        shares = torch.stack([(y @ net.first[k]).tanh() @ net.second[k] for y in views]).softmax(0)
        final.append(sum(shares[b] * views[b] for b in BEHAVIORS))
    rng = np.random.default_rng(1)
    users = rng.permutation(np.unique(TRIPLES[0]))
    target, centring = final[2][users], torch.eye(3).double() - 1 / 3

    def kernel(rows):
        rows = functional.normalize(rows)
        return ((rows @ rows.T - 1) / 0.5).exp()

    loss = bpr(final[2]) / 3 + 0.1 * squares(final[2])
    for b in (0, 1):
        triples = UnseenSampler(interactions(LOG, b)).triples(TRIPLES[0], rng)
        genuine = projected(final[b][users], target)
        hsic = (
            kernel(target) @ centring @ kernel(final[b][users] - genuine) @ centring
        ).trace() / 4
        cosines = functional.normalize(target) @ functional.normalize(genuine).T
        contrast = functional.cross_entropy(cosines / 0.5, torch.arange(3))
        loss = loss + bpr_on(all_scores(final[b]), *triples) / 3 + (0.4 * hsic + 0.3 * contrast) / 2
    check(model, final[2], 3 * loss)


def test_dembr():
    model = built("dembr", guidance=0.3, pruning=0.55)
    net, memory = model.network, torch.ones(USERS, len(LOG.items)).double()
    for weight in (net.real_weights, net.memory_weights):
        torch.nn.init.uniform_(weight, 0.5, 1.5)
    start, *offsets = net.embedding.chunk(3, 1)

    def spread(graph):
        return sum(torch.linalg.matrix_power(graph, n) @ start for n in (1, 2, 3)) / 3

    pruned = 0
    for _ in range(3):  # each time with an update of the memory, and a pruning
        edges = [edges_of(0) * (memory >= 0.55), edges_of(1) * (memory >= 0.55), edges_of(2)]
        pruned = edges_of(0).sum() - edges[0].sum()
        views = [spread(mean_graph(own)) for own in edges]
        dense = torch.zeros([len(start)] * 2).double()
        dense[:USERS, USERS:], dense[USERS:, :USERS] = memory / len(LOG.items), memory.T / USERS
        is_user = (torch.arange(len(start)) < USERS)[:, None]
        remembered = [spread(dense) + is_user * offset for offset in offsets]
        real = sum(weight * view for weight, view in zip(net.real_weights, views, strict=True))
        other = sum(w * view for w, view in zip(net.memory_weights, remembered, strict=True))
        final = torch.cat(
            [0.8**0.5 * functional.normalize(real), 0.2**0.5 * functional.normalize(other)], 1
        )
        guidance = sum(
            -functional.logsigmoid(torch.cosine_similarity(remembered[b], views[b] + views[2]))
            for b in (0, 1)
        ) + sum((views[b] - views[c]).square().sum(1) for b, c in ((0, 1), (0, 2), (1, 2)))
        check(model, final, bpr(final) + 0.3 * guidance[:USERS].sum() / 4)
        for _ in range(4):
            model.objective().loss_of(*TRIPLES, None)
        memory = (memory + all_scores(functional.normalize(real + other).detach())) / 2
    assert 0 < pruned < edges_of(0).sum()


def test_cascading_rank():
    model = sr.create("cascading-rank", alpha=0.3, beta=0.4).fit(LOG)
    previous = None
    for behavior in BEHAVIORS:
        graph, own = adjacency(behavior)[:USERS, USERS:], interactions(LOG, behavior).toarray()[5]
        query = torch.eye(USERS).double()[5], torch.tensor(own / max(own.sum(), 1)).double()
        (x, y), previous = query, previous or query
        for _ in range(4):
            x, y = (
                0.3 * graph @ y + 0.3 * query[0] + 0.4 * previous[0],
                0.3 * graph.T @ x + 0.3 * query[1] + 0.4 * previous[1],
            )
        previous = x, y
    close(torch.from_numpy(model.score(context_of(LOG, LOG.users.text[5:6]))[0]).double(), y)
