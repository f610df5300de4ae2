"""What the experiments share: intervals, choices, resuming, the runner and the Gibbs sampler."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import paper_repro
import ssvmjax
from paper_repro import __main__ as runner
from paper_repro import motifs
from paper_repro.choosing import choose
from paper_repro.coreference import link_best_antecedents, mark_training_pairs
from paper_repro.experiment import Experiment, fit, make_parser
from paper_repro.intervals import Estimate, with_interval


def test_a_difference_of_means_has_the_paired_t_interval():
    a, noise = np.random.default_rng(0).normal(size=(2, 12))
    b = a + 0.5 + noise / 10
    wanted = stats.ttest_rel(a, b).confidence_interval()
    by_mean = Estimate.of_mean(a) - Estimate.of_mean(b)
    by_metric = Estimate.of_metric(np.mean, a) - Estimate.of_metric(np.mean, b)
    np.testing.assert_allclose([by_mean.interval, by_metric.interval], [wanted, wanted])
    assert with_interval(by_mean).startswith("**-")
    assert "*" not in with_interval(Estimate.of_mean(a - a.mean()))


def test_examples_that_are_left_out_together_count_once():
    values = np.random.default_rng(0).normal(size=10)
    by_metric = Estimate.of_metric(np.mean, np.repeat(values, 3), group_size=3)
    by_mean = Estimate.of_mean(3 * values, 3)
    np.testing.assert_allclose([by_metric.error, by_mean.error], stats.sem(values))


@pytest.mark.parametrize("peak", [3e-5, 0.01, 0.1, 30.0])
def test_the_grid_grows_until_the_best_value_is_inside(peak):
    tried = []

    def attempt(value):
        tried.append(value)
        return -abs(np.log(value / peak)), f"trained at {value}"

    assert choose(attempt, [0.1, 0.03]) == (peak, 0, f"trained at {peak}")
    assert min(tried) < peak < max(tried)
    assert len(set(tried)) == len(tried)


def test_a_flat_score_ends_the_search():
    assert choose(lambda value: (0.5, None), [0.1]).value == 0.1
    assert choose(lambda value: (-np.log10(value), None), [0.1], margin=0.6).value == 0.1


def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path):
    trained = []

    def train(lam, callback):
        trained.append(lam)
        return fit(ssvmjax.models.binary(1), [[-1], [2]], [0, 1], lam=lam, callback=callback).primal

    def interrupt(record, params):
        raise KeyboardInterrupt

    def run(*flags, broken=None):
        parser = make_parser("test", None, quick="")
        experiment = Experiment(parser.parse_args([*flags, "--output", str(tmp_path / "a.png")]))
        trained.clear()
        return [
            experiment.step(f"lam {lam}", train, lam, interrupt if lam == broken else None)
            for lam in (1.0, 0.1, 0.01)
        ]

    with pytest.raises(KeyboardInterrupt):
        run(broken=0.1)
    resumed = run()
    assert trained == [0.1, 0.01]
    for flag in ("--fresh", "--quick"):
        assert run(flag) == resumed
        assert trained == [1.0, 0.1, 0.01]


def test_the_runner_lists_every_experiment(run_script):
    files = Path(paper_repro.__file__).parent.glob("[a-z]*.py")
    scripts = {file.stem for file in files if '"__main__"' in file.read_text()}
    lines = run_script("paper_repro.__main__").split("\n\n")[0].splitlines()
    assert {line.split()[0] for line in lines} == scripts


def test_the_runner_writes_an_experiments_files(run_script, ocr, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(paper_repro.__file__).parents[1])
    run_script("paper_repro.__main__", "ocr", "--quick", "--folder", tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"ocr.md", "ocr.png", "ocr.steps"}


def test_the_runner_goes_on_past_a_failure_and_names_it(run_script, monkeypatch):
    started = []

    def run(command):
        started.append(command[2].removeprefix("paper_repro."))
        return subprocess.CompletedProcess(command, started[-1] == "ohsumed")

    monkeypatch.setattr(subprocess, "run", run)
    with pytest.raises(SystemExit, match=r"did not finish: ohsumed$"):
        run_script("paper_repro.__main__", "all")
    assert started == list(runner.EXPERIMENTS)


def test_pairs_go_back_to_the_nearest_antecedent():
    is_used, same = mark_training_pairs(list("abaca"))
    assert np.argwhere(is_used).tolist() == [[0, 2], [1, 2], [2, 4], [3, 4]]
    assert link_best_antecedents(np.where(same, 1.0, -1.0)) == [0, 1, 0, 3, 0]


def test_the_threshold_makes_the_fewest_errors():
    scores, labels = np.array([3.0, 0, 1, 1, 2, 1]), np.array([1, 0, 1, 0, 1, 0])
    assert motifs.choose_threshold(scores, labels) == 1.5


def test_the_gibbs_sampler_finds_a_planted_motif():
    rng, site = np.random.default_rng(0), "GATTACCGTCA"
    xs = ["".join(rng.choice(list("ACGT"), 40 + i % 3)) for i in range(120)]
    for i, start in enumerate(rng.integers(29, size=60)):
        xs[i] = xs[i][:start] + site + xs[i][start + len(site) :]
    model, ys = ssvmjax.models.motif(motifs.WIDTH, kmer_length=2), np.repeat([1, 0], 60)
    params = motifs.sample_motif(model, xs, ys, n_chains=4)
    assert "".join("ACGT"[base] for base in params["motif"].argmax(axis=1)) == site
    np.testing.assert_allclose(np.exp(params["motif"]).sum(axis=1), 1, rtol=1e-5)
    assert np.array_equal(motifs.best_scores(model, params, xs) > 5, ys)
