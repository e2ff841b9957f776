"""Every claim of a verdict, checked against the rows that it came from and against models outside the ladder."""

import itertools
import math
import statistics
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.claims import AtChance, CannotGoBelow, FallsLike, Ranking, Reaches, Unranked
from seqtheory.analysis.curves import best_constant, curves, families
from seqtheory.analysis.verdicts import caveats, claims, need, training_gaps, verdict
from seqtheory.report.charts import bracket_chart


def rows(architecture, errors, width=1, se=None, validation=None, **columns):
    """Trained rows, one for each error in a list; or a constructed one, for a number."""
    trained = np.ndim(errors) > 0
    solver = "gradient" if trained else "construct"
    common = {"target": "t", "norm": "l2", "measure": "l2", "horizon": 64, "effort": "standard", "status": "ok"}
    common |= {"architecture": architecture, "solver": solver, "method": solver, "width": width, "parameters": width}
    common |= {"error_kind": "sampled" if se or columns.get("from_below") else "exact", "error_se": se}
    common |= {"error_low": None, "from_below": False, "floor": 1e-12, "lower": None, "upper": None}
    common |= {"lower_source": "R", "constant_error": 1.0, "constant_se": None, "trial": "0"} | columns
    made = [common | {"error": float(e), "seed": i if trained else None} for i, e in enumerate(np.atleast_1d(errors))]
    if validation is not None:
        made = [row | {"validation_error": float(v)} for row, v in zip(made, validation, strict=True)]
    return [row if math.isfinite(row["error"]) else row | {"status": "diverged"} for row in made]


def results(*groups, origin="built-in"):
    spec = {"budget": {"width": 1}, "norm": {}, "solver": {}}
    record = {"spec": spec, "labels": {"norm": "l2"}, "provenance": {"origins": {"architecture": origin}}, "bounds": {}}
    return SimpleNamespace(rows=list(itertools.chain(*groups)), records={"0": record})


def said(*groups):
    return verdict(curves(results(*groups)))


def winner(*groups):
    ranking = next(claim for claim in claims(curves(results(*groups))) if isinstance(claim, Ranking))
    return ranking.first.architecture if ranking.outcome == "wins" else None


def test_medians_are_compared_and_not_the_luckiest_seeds():
    steady, lucky = rows("steady", np.linspace(0.14, 0.15, 12)), rows("lucky", [0.01, *np.linspace(0.16, 0.17, 11)])
    assert winner(steady, lucky) == "steady"
    assert "0.145 (trained; width 1, 1 parameters; median of 12 seeds, 0.14 to 0.15)" in said(steady, lucky)


@pytest.mark.parametrize(("few", "many", "name"), [(1, 12, None), (1, 100, None), (4, 12, None), (5, 5, "a")])
def test_a_winner_needs_five_seeds(few, many, name):
    a, b = rows("a", np.linspace(0.01, 0.02, few)), rows("b", np.linspace(0.2, 0.3, many))
    assert winner(a, b) == name
    assert ("too few seeds" in said(a, b)) == (name is None)


def test_a_construction_against_training_is_named_and_needs_seeds_or_a_proof():
    built = rows("a", 0.01)
    assert [winner(built, rows("b", np.linspace(0.2, 0.3, n))) for n in (1, 5, 6)] == [None, None, "a"]
    assert winner(built, rows("b", [0.2], lower=0.1)) == "a"
    assert "One is constructed and the other trained" in said(built, rows("b", [0.2]))


@pytest.mark.parametrize(
    ("a", "b", "name"),
    [
        ({}, {}, "a"),
        ({"se": 0.05}, {}, None),
        ({}, {"se": 0.05}, None),
        ({"se": 0.005}, {"se": 0.005}, "a"),
        ({"from_below": True}, {}, None),
        ({}, {"from_below": True}, "a"),
        ({}, {"error_kind": "enclosed", "error_low": 0.15}, None),
        ({}, {"error_kind": "enclosed", "error_low": 0.25}, "a"),
        ({"floor": 0.15}, {}, None),
    ],
)
def test_what_is_unknown_of_an_error_counts_against_the_winner(a, b, name):
    assert winner(rows("a", 0.2, **a), rows("b", 0.3, **b)) == name


def test_diverged_seeds_count_as_losses():
    survivors = [0.01, 0.02, 0.03, 0.04, 0.05]
    rival = rows("b", np.linspace(0.2, 0.3, 12))
    assert winner(rows("a", survivors), rival) == "a"
    assert winner(rows("a", survivors + [math.inf] * 7), rival) is None
    assert "and 7 diverged" in said(rows("a", survivors + [math.inf] * 7), rival)


def test_the_rival_that_prevents_a_win_is_the_one_named():
    text = said(rows("a", 0.001), rows("b", 0.1), rows("c", [0.5]))
    assert "too few seeds" in text and " for c." in text


def test_a_model_at_chance_never_wins():
    a, b = rows("a", np.linspace(0.98, 0.99, 8)), rows("b", np.linspace(2, 3, 8))
    assert winner(a, b) is None
    assert "At chance with at most 1 parameters: a. The best constant predictor has error 1." in said(a, b)
    assert "Worse than a constant with at most 1 parameters: b." in said(a, b)


@pytest.mark.parametrize(
    ("error", "columns", "caveat"),
    [
        (0.32, {"se": 0.02, "constant_se": 0.42}, None),
        (0.9, {"se": 0.1}, None),
        (0.99, {"se": 0.01, "constant_se": 0.01}, "at chance (constant: ~1)"),
        (1.2, {"se": 0.3}, "no better than a constant (constant: 1)"),
        (1.0, {"from_below": True}, "no better than a constant (constant: ~1)"),
        (3.0, {"error_kind": "enclosed", "error_low": 0.5}, None),
        (4e15, {"se": 2e15}, "worse than a constant (constant: 1)"),
    ],
)
def test_at_chance_means_about_the_constants_error(error, columns, caveat):
    found = curves(results(rows("a", error, **columns)))
    assert caveats(found[0].points[0], best_constant(found)) == caveat


def test_each_seed_is_doubted_by_its_own_standard_error():
    seeds = [row | {"error_se": row["error"] / 2} for row in rows("a", [2e3, 4e15, 2e17], se=1)]
    assert "Worse than a constant: a." in said(seeds)


def test_rows_without_a_constant_error_fall_back_on_the_targets_standard_deviation():
    (row,) = rows("a", 0.5, target_std=0.5)
    del row["constant_error"]
    assert "At chance: a. The best constant predictor has error ~0.5." in said([row])


def test_settings_are_picked_by_validation_or_not_at_all():
    def runs(slow, fast):
        settings = [("slow", 0.1, slow, 8), ("fast", 0.3, fast, 64)]  # On a recording, lengths share validation rows.
        return [rows("a", [e], validation=v, method=m, length=n, horizon=8, output_scale=1) for m, e, v, n in settings]

    picked = runs([0.25], [0.2])
    assert (
        said(*picked)
        == "a reaches 0.3 (trained; solver fast; width 1, 1 parameters; 1 seed; least validation error of 2)."
    )
    assert said(*runs(None, None)).startswith("a reaches 0.1 to 0.3 (trained; 2 models, none picked")
    for groups, drawn in ((picked, [[0.3]]), (runs(None, None), [[0.1], [0.3]])):
        both = results(*groups, rows("b", 0.5, horizon=8))
        assert [series.y for series in bracket_chart(curves(both), both).panels[-1].series] == [*drawn, [0.5], [1.0]]


@pytest.mark.parametrize(
    ("se", "other", "start"),
    [
        (None, {}, "0.1 (trained; solver long; width 1, 1 parameters; 1 seed; least error of 2"),
        (0.005, {}, "0.1 (trained; solver long;"),
        (0.05, {}, "0.3 (trained; solver short; width 1, 1 parameters; 1 seed; least validation error of 2"),
        (0.05, {"length": 2}, "0.1 to 0.3 ("),
        (0.05, {"loss": "sampled"}, "0.1 to 0.3 ("),
    ],
)
def test_validation_errors_of_other_lengths_or_losses_are_never_compared(se, other, start):
    common = {"se": se, "length": 64, "loss": "kernel"}
    long = rows("a", [0.1], validation=[0.1], method="long", **common)
    short = rows("a", [0.3], validation=[1e-9], method="short", **common | other)
    assert said(long, short).startswith(f"a reaches {start}")


def test_a_winner_among_unpicked_models_is_named():
    ladder = [rows("a", error, width, se=0.001, output_scale=1) for width, error in ((1, 0.9), (2, 0.2), (3, 0.1))]
    text = said(*ladder, rows("b", 0.5, 3, se=0.001, output_scale=1))
    assert "it reaches 0.2 (constructed; width 2, 2 parameters; the smallest of 3 to win)" in text


@pytest.mark.parametrize(
    ("error", "columns", "scored"),
    [
        (0.12, {"run_length": 3000}, None),
        (0.5, {"run_length": 3000}, "3,000"),
        (0.5, {"run_length": 3000, "output_scale": 4}, None),
        (0.5, {"run_length": 100}, None),
        (0.5, {"run_length": 3000, "window_length": 50}, None),
        (0.12, {"horizon": "all", "norm": "l1", "loss": "kernel"}, None),
        (0.12, {"horizon": "all", "norm": "l1", "loss": "sampled"}, "all lags"),
    ],
)
def test_a_recurrent_model_is_extrapolated_unless_its_validation_error_holds_up(error, columns, scored):
    (curve,) = curves(results(rows("a", [error], validation=[0.1], length=100, **columns)))
    assert curve.points[0].extrapolation == (scored and f"extrapolated: trained on 100 steps, scored on {scored}")


def test_a_lone_trained_run_leaves_an_unknown_amount():
    (gap,) = training_gaps(curves(results(rows("a", [0.32], lower=1e-5))))
    assert gap[2:] == (1e-5, 0.32 - 1e-5, None)


def test_only_a_proven_error_suffices():
    def answer(**columns):
        found = need(curves(results(rows("a", 0.099, width=2, lower=0.101, **columns), rows("a", 0.01, 4))), 0.1)
        return found.at_least, found.suffices

    assert answer(se=0.002) == answer(from_below=True) == (3, 4)
    sampled = need(curves(results(rows("a", 0.05, width=2, se=0.001))), 0.1)
    assert (sampled.suffices, sampled.estimated) == (None, 2)


def test_a_plugins_widths_are_not_taken_to_be_nested():
    ladder = [rows("a", 0.5, width, lower=0.4) for width in (1, 2, 8)]
    assert [need(curves(results(*ladder, origin=o)), 0.1).at_least for o in ("built-in", "mine.py")] == [9, 3]


LAWS = {
    "log-normal": lambda rng, n: 0.1 * np.exp(0.5 * rng.standard_normal(n)),
    "solved or stuck": lambda rng, n: np.where(rng.random(n) < 0.5, 0.01, 0.5) * rng.uniform(1, 1.2, n),
}


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("seeds", "settings"), [((1, 12), 1), ((5, 5), 1), ((12, 12), 1), ((8, 8), 6)])
@pytest.mark.parametrize("repeats", [200, pytest.param(4000, marks=pytest.mark.slow)])
def test_two_copies_of_one_model_tie(law, seeds, settings, repeats):
    """The first copy may run under several settings that change nothing, of which validation picks the luckiest."""
    rng, wins = np.random.default_rng(0), 0
    for _ in range(repeats):
        draws = [LAWS[law](rng, seeds[0]) for _ in range(settings)]
        copies = [rows("a", errors, validation=errors, method=str(k)) for k, errors in enumerate(draws)]
        wins += winner(*copies, rows("b", LAWS[law](rng, seeds[1]))) is not None
    print(f"false winners: {wins / repeats:.2%}")
    assert wins <= 0.05 * repeats


def test_two_copies_on_noisy_test_samples_tie():
    rng = np.random.default_rng(0)
    copies = ([rows(name, 0.3 + 0.03 * rng.standard_normal(), se=0.03) for name in "ab"] for _ in range(500))
    assert sum(winner(*pair) is not None for pair in copies) <= 0.05 * 500


def random_rows(rng):
    """Ladders of every kind of error, for up to three architectures. A row's `truth` is what its error measures."""
    is_recorded, constant = rng.random() < 0.3, rng.choice([1.0, 1.0, 0.05])
    for name, _ in itertools.product("abc"[: rng.integers(1, 4)], range(2)):
        level, kind = 10 ** rng.uniform(-2, 0.5), rng.choice(["exact", "sampled", "enclosed", "below", "floor"])
        protocol = {
            "length": rng.choice([64, 128]),
            "loss": rng.choice(["kernel", "sampled"]),
            "constant_error": constant,
        }
        protocol |= {"output_scale": 1} if is_recorded else {}
        seeds, validated, method = rng.choice([0, 0, 1, 8, 12]), rng.random() < 0.5, f"method {rng.random()}"
        for width in sorted(rng.choice(np.arange(1, 9), rng.integers(1, 6), replace=False).tolist()):
            lower = 0.0 if kind == "floor" else level / width / 2
            truth = (1e-15 if kind == "floor" else level / width) * rng.uniform(1, 1.5, seeds or None)
            errors = truth * {"sampled": rng.normal(1, 0.01), "enclosed": 1.3, "below": 0.6}.get(kind, 1)
            columns = {
                "sampled": {"error_kind": "sampled", "error_se": 0.015 * level / width},
                "enclosed": {"error_kind": "enclosed", "error_low": 0.9 * level / width},
                "below": {"error_kind": "sampled", "from_below": True},
            }.get(kind, {})
            validation = rng.random(seeds) if seeds and validated else None
            made = rows(name, errors, width, validation=validation, method=method, lower=min(lower, 0.004 / width))
            yield [row | columns | protocol | {"truth": t} for row, t in zip(made, np.atleast_1d(truth), strict=True)]


def middle(group, column="truth"):
    return statistics.median(row[column] for row in group)


def check_standing(standing, groups):
    """It holds every model of its architecture and solver, a winner, or the one that a common yardstick picks."""
    first, text = standing.entries[0].curve, str(standing)
    own = [g for g in groups if (g[0]["architecture"], g[0]["solver"]) == (first.architecture, first.solver)]
    held = [entry.point.rows for entry in standing.entries]
    assert standing.tried == len(own) and all(group in own for group in held)
    assert f"{middle(held[0], 'error'):.3g}" in text or "floor" in text
    assert (first.method in text) == (len(held) == 1 < len({group[0]["method"] for group in own}))
    is_recorded = "output_scale" in own[0][0]
    if "least validation error" in text:
        assert is_recorded or len({(group[0]["length"], group[0]["loss"]) for group in own}) == 1
        assert held == [min(own, key=lambda group: middle(group, "validation_error"))]
    elif len(held) < len(own) and "to win" not in text:
        assert not is_recorded and not held[0][0]["from_below"]
        assert middle(held[0], "error") <= max(1e-12, min(middle(group, "error") for group in own))


def check(claim, groups):
    constant = groups[0][0]["constant_error"]
    limit = getattr(claim, "limit", None) or math.inf
    groups = [group for group in groups if group[0]["parameters"] <= limit]
    match claim:
        case Reaches(standing):
            check_standing(standing, groups)
        case Ranking(outcome, _, first, second):
            check_standing(first, groups)
            check_standing(second, groups)
            a, b = (min(middle(entry.point.rows) for entry in side.entries) for side in (first, second))
            rivals = [middle(group) for group in groups if group[0]["architecture"] != first.architecture]
            assert outcome != "wins" or a < min(constant, *rivals)
            assert outcome != "wins" or len(first.entries) == 1
            assert outcome != "floor" or max(a, b) < 1e-12
            assert outcome != "tie" or max(a, b) <= 1.05 * min(a, b)
            assert (first.made != second.made) == ("compares solvers" in str(claim))
        case CannotGoBelow(architecture, budget, lower):
            same = [g for g in groups if (g[0]["architecture"], g[0]["width"]) == (architecture, budget["width"])]
            assert lower in {group[0]["lower"] for group in same}
        case AtChance(architectures, finding):
            for name in architectures:
                errors = [middle(group, "error") / constant for group in groups if group[0]["architecture"] == name]
                assert min(errors) > (1.05 if finding == "worse than a constant" else 1 / 1.05)
                assert finding != "at chance" or min(errors) <= 1.05
        case FallsLike(curve):
            assert curve.points[-1].error < curve.points[0].error
        case Unranked():
            assert all(group[0]["from_below"] for group in groups)


def test_every_claim_holds_of_the_truth_behind_random_rows():
    seen = Counter()
    for seed in range(400):
        rng = np.random.default_rng(seed)
        groups = list(random_rows(rng))
        found = curves(results(*groups))
        for claim in claims(found):
            check(claim, groups)
            seen[getattr(claim, "outcome", type(claim).__name__)] += 1
        for family in families(found):
            own = [row for group in groups for row in group if row["architecture"] == family[0].architecture]
            needed = need(family, error := 10 ** rng.uniform(-4, 0))
            reaching = {row["width"] for row in own if row["truth"] <= error}
            assert needed.at_least <= min(reaching, default=math.inf)
            assert {needed.suffices, needed.estimated} <= {None, *reaching}
            for gap in training_gaps(family):
                best = min(row["truth"] for row in own if row["width"] == gap.point.x)
                assert gap.unavoidable + gap.unknown + (gap.left or 0) == pytest.approx(gap.point.error)
                if gap.left and gap.point.rows[0]["error_kind"] != "enclosed":
                    assert 0 < gap.left <= middle(gap.point.rows) - best + 1e-12
    assert seen.keys() >= {"wins", "floor", "undecided", "Reaches", "CannotGoBelow", "AtChance", "Unranked"}


@pytest.mark.parametrize("target", ["echoes", "kink", st.targets.Delay(9)])
def test_no_model_outside_the_ladder_refutes_a_claim(target):
    options = {"effort": "fast", "horizon": 128}
    shapes = st.sweep(target, "linear_cnn", width=range(1, 5), depth=range(1, 8), **options).rows
    others = shapes + st.sweep(target, "linear_rnn", width=range(1, 11), **options).rows

    def best(architecture, **budget):
        same = [r for r in others if r["architecture"] == architecture and budget.items() <= r.items()]
        return min((row["error"] for row in same), default=math.inf)

    for depth in (3, 7):
        ladder = st.sweep(target, ["linear_rnn", "linear_cnn"], width=[1, 2, 4], depth=depth, **options)
        for claim in claims(curves(ladder)):
            if isinstance(claim, CannotGoBelow):
                assert best(claim.architecture, **claim.budget) >= claim.lower * (1 - 1e-9)
        for error in np.geomspace(0.01, 2, 12):
            for needed in st.smallest_budget(ladder, error):
                name, fixed = needed.architecture.partition(",")[0], dict(needed.fixed)
                assert all(best(name, width=width, **fixed) > error for width in range(1, needed.at_least))
                assert needed.suffices is None or best(name, width=needed.suffices, **fixed) <= error


def test_a_bound_is_claimed_for_its_shape_and_not_for_its_size():
    ladder = st.sweep("echoes", ["linear_rnn", "linear_cnn"], width=[1, 2, 4])
    ranking, bound = claims(curves(ladder))
    (other,) = st.sweep("echoes", "linear_cnn", width=2, depth=4).rows
    assert other["parameters"] <= ranking.limit and other["error"] < bound.lower
    assert str(ranking).startswith("Of the models that ran with at most 24 parameters, linear_rnn wins")
    assert str(bound) == "No linear_cnn of width 1, depth 7 can go below 0.763; other shapes of that size may."


def test_a_width_chosen_by_a_limit_has_tried_that_limit():
    def ladder(name, sizes, errors, **columns):
        limits = [{"budget.parameters": limit} for limit in (300, 1000)]
        made = zip(sizes, errors, limits, strict=True)
        return [row for size, error, limit in made for row in rows(name, error, size, **limit, **columns)]

    a, b = ladder("a", (290, 970), (0.5, 0.2)), ladder("b", (280, 990), (0.6, 0.1))
    assert said(a, b).startswith("Of the models that ran with at most 1,000 parameters, b wins")


def test_a_comparison_asked_by_states_is_ranked_by_states():
    def ranked(asked):
        stored = results(
            rows("dense", 0.3, 8, trial="2", **asked),
            rows("dense", 0.1, 80, trial="8", **asked),
            rows("diagonal", 0.2, 24, trial="8", **asked),
            rows("undeclared", 0.9, 24),
        )
        stored.records |= {str(states): stored.records["0"] | {"states": states} for states in (2, 8)}
        found = curves(stored)
        return verdict(found), bracket_chart(found, stored).panels[-1]

    text, panel = ranked({"budget.states": 8})
    assert text.startswith("Of the models that ran with at most 8 states, dense wins")
    assert "for want of a declared one: undeclared. Of the models that ran with at most 24 parameters, diagonal" in text
    assert panel.xlabel == "states" and [series.x for series in panel.series[:-1]] == [[2, 8], [8]]
    text, panel = ranked({})
    assert "states" not in text and panel.xlabel == "parameters"


SEARCH = {"optimizer": "bfgs", "adam_steps": 25, "search": "0.003, 0.01, 0.03", "steps": 50}


def searched(name, width=1, **columns):
    made = rows(name, [0.1, 0.2], width, **{"method": "gradient(learning_rate=[3 values])"} | SEARCH | columns)
    return [row | {"learning_rate": rate} for row, rate in zip(made, (0.01, 0.03), strict=True)]


def test_the_protocol_gives_the_search_and_each_optimiser_with_its_widths():
    (curve,) = curves(results(searched("a")))
    assert curve.protocol == "optimiser Adam then BFGS, rate picked of 0.003 to 0.03, steps 50, 2 seeds"
    (curve,) = curves(
        results(
            searched("a"), searched("a", 2), searched("a", 64, optimizer="soap", adam_steps=None, search="1e-3, 0.01")
        )
    )
    assert curve.protocol == (
        "optimiser Adam then BFGS, rate picked of 0.003 to 0.03 (width 1 to 2); "
        "optimiser SOAP, rate picked of 0.001 to 0.01 (width 64); steps 50, 2 seeds"
    )


def test_a_ranking_says_when_the_training_differs():
    def fixed(name, errors, rate):
        return rows(name, errors, optimizer="adam", learning_rate=rate, method=f"gradient({rate})")

    assert "compares" not in said(searched("a"), searched("b"))
    assert "by Adam then BFGS (rates 0.003, 0.01, 0.03) and the other by SOAP" in said(
        searched("a"), searched("b", optimizer="soap", adam_steps=None)
    )
    assert "compares their training too" in said(searched("a"), searched("b", search="0.003, 0.03"))
    a, b = fixed("a", [0.1], 0.01), fixed("b", [0.2], 0.1)
    assert "by Adam (rate 0.01) and the other by Adam (rate 0.1)" in said(a, b)
    assert "compares" not in said(a, fixed("a", [0.5], 0.1), b, fixed("b", [0.5], 0.01))


@pytest.mark.parametrize(
    ("columns", "one", "other"),
    [
        ({"steps": 10}, "; steps 50)", "; steps 10)"),
        ({"solver.start": "earlier"}, "0.03)", "; from stored weights)"),
        ({"solver.trainer": '{"callbacks": ["Stop 1a"]}'}, "0.03)", "; callbacks Stop 1a)"),
        ({"method": "gradient(learning_rate=[3 values], length=8)", "length": 8}, "0.03)", "; length 8)"),
    ],
)
def test_a_ranking_names_any_other_setting_that_only_one_side_had(columns, one, other):
    text = said(searched("a"), searched("b", **columns))
    assert f"{one} and the other by" in text and f"{other}, so this compares their training too" in text


def test_seeds_that_go_on_from_one_stored_model_count_as_one():
    def continued(name, level, first_seeds):
        made = rows(name, [level * (1 + k / 100) for k in range(5)])
        return [row | {"start_seed": first} for row, first in zip(made, first_seeds, strict=True)]

    shared = said(continued("a", 0.1, [0] * 5), continued("b", 0.5, [0] * 5))
    assert "too few seeds for a winner" in shared and "5 seeds from 1 start," in shared
    for first_seeds in (range(5), [None] * 5):
        assert "a wins at the 5% level" in said(continued("a", 0.1, first_seeds), continued("b", 0.5, first_seeds))
