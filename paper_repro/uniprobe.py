"""Motif finding on UniPROBE protein 052, with the model of Yu and Joachims (2009).

The width and lam are chosen on a fifth of the training probes. The model is then trained on all of
them, with restarts chosen by objective, and tested once. Standard errors are over the test probes.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

import ssvmjax
from paper_repro.motifs import draw_logo
from paper_repro.reporting import mean_and_error, percent, print_table

WIDTHS, LAMS, KMER, RESTARTS, TOL = (8, 11), (0.01, 0.001), 4, 2, 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the probes, no tuning")
    parser.add_argument("--split", type=int, default=1, help="which of the splits 1 to 5")
    parser.add_argument("--output", type=Path, default=Path("output/uniprobe.png"))
    options = parser.parse_args()
    data, step = ssvmjax.datasets.load_uniprobe(split=options.split), 10 if options.quick else 1
    xs, ys = data.x_train[::step], data.y_train[::step]
    x_test, y_test = data.x_test[::step], data.y_test[::step]
    x_fit, x_held, y_fit, y_held = train_test_split(xs, ys, test_size=0.2, random_state=0)

    def tested(settings, features, **final):
        """The model and the fit of the setting that validates best, and its test errors."""
        errors = {}
        for name, (model, lam) in {} if options.quick else settings.items():
            params = ssvmjax.fit(model, features(x_fit), y_fit, lam=lam, tol=TOL).params
            errors[name] = np.mean(ssvmjax.predict(model, params, features(x_held)) != y_held)
            print(f"{name}: validation error {errors[name]:.1%}", flush=True)
        name = min(settings, key=lambda name: errors.get(name, 0))
        model, lam = settings[name]
        result = ssvmjax.fit(model, features(xs), ys, lam=lam, tol=TOL, **final)
        print(f"{name}: {result.status}", flush=True)
        wrong = ssvmjax.predict(model, result.params, features(x_test)) != y_test
        return model, result.params, [name, percent(*mean_and_error(wrong))]

    counter = CountVectorizer(analyzer="char", ngram_range=(KMER, KMER), dtype=np.float32).fit(xs)
    binary = ssvmjax.models.binary(len(counter.vocabulary_))
    *_, baseline = tested(
        {f"SVM on {KMER}-mer counts, lam {lam}": (binary, lam) for lam in LAMS},
        lambda probes: counter.transform(probes).toarray(),
    )
    model, params, latent = tested(
        {
            f"latent, width {width}, lam {lam}": (
                ssvmjax.models.motif(width, kmer_length=KMER),
                lam,
            )
            for width in WIDTHS
            for lam in LAMS
        },
        list,
        solver=ssvmjax.solvers.cccp(restarts=0 if options.quick else RESTARTS, trials=1),
    )
    paper = [
        ["paper, yeast: Gibbs sampler, width 11", 32.49],
        ["paper, yeast: latent, width 11", 11.09],
    ]
    print_table(["", "test error, %"], [latent, baseline, *paper])
    bound = [x for x, y in zip(xs, ys, strict=True) if y]
    consensus = draw_logo(model, params, bound, "Sites found in the bound probes", options.output)
    print(f"The consensus is {consensus}. Saved its logo as {options.output}")
    print(
        "The paper's yeast sequences are not public. This is the task of Kumar, Packer and Koller "
        "(2010), so the error rates do not compare."
    )


if __name__ == "__main__":
    main()
