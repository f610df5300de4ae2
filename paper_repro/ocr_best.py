"""The lowest OCR error that the library reaches with nine folds to train on.

Chains of the first and the second order see the pixels, or a Gaussian kernel of them. Each chooses
its lam on fold 1, training on folds 2 to 9, and that fold also chooses among the four. Each is then
trained on folds 1 to 9 to a certified gap, and scored once on fold 0.
"""

import functools

import ssvmjax
from paper_repro import handwriting
from paper_repro.experiment import Experiment, make_parser
from paper_repro.handwriting import Outcome, Reader
from ssvmjax.models import chain, second_order_chain

PIXELS = {
    "first order": Reader(chain, "hinge", 1e-3),
    "second order": Reader(second_order_chain, "hinge", 1e-3),
}
KERNEL = {
    "first order, kernel": Reader(chain, "hinge", 1e-5),
    "second order, kernel": Reader(second_order_chain, "hinge", 3e-5),
}
LANDMARKS, TOL = 1000, 0.1


def main() -> None:
    options = make_parser("ocr_best", __doc__, quick="150 training words, one lam").parse_args()
    experiment, quick = Experiment(options), options.quick
    pixels = handwriting.load_nine_folds(36 if quick else 1)

    @functools.cache
    def map_pixels() -> list[handwriting.Words]:
        kernel = ssvmjax.kernels.rbf(handwriting.find_gamma(pixels[0]))
        return handwriting.map_words(kernel, 200 if quick else LANDMARKS, *pixels)

    def run(name: str, reader: Reader) -> Outcome:
        reader = reader._replace(first_lam=30 * reader.first_lam) if quick else reader
        parts = map_pixels() if name in KERNEL else pixels
        return handwriting.run_nine_folds(reader, parts, 0.3 if quick else TOL, not quick)

    readers = PIXELS | KERNEL
    outcomes = {name: experiment.step(name, run, name, readers[name]) for name in readers}
    handwriting.report_nine_folds(experiment, outcomes)


if __name__ == "__main__":
    main()
