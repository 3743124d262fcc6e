"""The DCA paper's claims, and the study that repeats its accuracy table and ablations."""

from dataclasses import replace

from dcabench.core.declarations import AccuracyClaim, Claims, Contrast, Experiment

_SL, _RL = "dca-sl", "dca-rl"
_BASELINES = ("deep-ed", "ment-norm")
_ONE_HOP, _NO_HOP = "hops=1", "hops=0"  # Table 4
_SOFT, _AVERAGE = "attention=soft", "attention=average"  # Table 5
_BY_SIZE, _RANDOM = "order=size", "order=random"  # Figure 3
_CNN = "local_model=cnn"
_HISTORY = "history_limit"  # Figure 4a

CLAIMS = Claims(
    citation=(
        "Yang et al., “Learning Dynamic Context Augmentation for Global Entity Linking” "
        "(EMNLP 2019)"
    ),
    topic="entity linking",
    subject="dca",
    baselines=_BASELINES,
    energy_baseline="ment-norm",
    titles={"dca": "DCA", "deep-ed": "Deep-ED", "ment-norm": "Ment-Norm"},
    learners={_SL: "#0072B2", _RL: "#D55E00"},
    orders={"": "text order", _BY_SIZE: "fewest candidates", _RANDOM: "random"},
    history_setting=_HISTORY,
    ablations={
        "hops": {_NO_HOP: "None", _ONE_HOP: "1-hop", "": "2-hop"},
        "attention": {_AVERAGE: "Average", _SOFT: "Soft", "": "Top-k"},
        "local_model": {_CNN: "CNN", "": "Attention"},
    },
    accuracy=(
        AccuracyClaim(
            key="A1",
            statement="DCA is more accurate than both baselines.",
            compared="DCA with Deep-ED and with Ment-Norm",
            contrasts=tuple(Contrast("", "", baseline) for baseline in _BASELINES),
        ),
        AccuracyClaim(
            key="A2",
            statement="DCA improves on its local model.",
            compared="DCA with the local model alone, and with the CNN as well where both were "
            "trained",
            contrasts=(Contrast("", "", "local"), Contrast(_CNN, _CNN, "local", optional=True)),
        ),
        AccuracyClaim(
            key="A3",
            statement="Two hops beat one, and one beats none.",
            compared="2 hops with 1, and 1 with 0",
            contrasts=(Contrast("", _ONE_HOP), Contrast(_ONE_HOP, _NO_HOP)),
        ),
        AccuracyClaim(
            key="A4",
            statement="Top-k attention beats soft attention, and both beat an average.",
            compared="top-k with soft, and each with the average",
            contrasts=(Contrast("", _SOFT), Contrast("", _AVERAGE), Contrast(_SOFT, _AVERAGE)),
        ),
        AccuracyClaim(
            key="A5",
            statement="Linking the mentions with the fewest candidates first beats other orders.",
            compared="that order with the text's and with a random one",
            contrasts=(Contrast(_BY_SIZE, ""), Contrast(_BY_SIZE, _RANDOM)),
        ),
        AccuracyClaim(
            key="A6",
            statement="A longer history helps.",
            compared="the whole history with each limit above 0",
            shortest_history=True,
        ),
    ),
)


def dca_experiment(variant: str, limits: tuple[int, ...] = ()) -> Experiment:
    """Define a DCA-SL training, and a short DCA-RL training that starts from its weights.

    Both are also scored with each history limit in `limits`.
    """
    supervised = Experiment(
        system=_SL,
        method="dca",
        variant=variant,
        seeded=("order_seed",) if variant == _RANDOM else (),
        views=tuple(f"{_HISTORY}={limit}" for limit in limits),
    )
    reinforce = {"loss": "reinforce", "epochs": 1, "rate": 5e-4}
    return replace(supervised, then=replace(supervised, system=_RL, values=reinforce))


EXPERIMENTS = (
    *(Experiment(system=name, method=name) for name in ("prior", "local", *_BASELINES, "rel-norm")),
    Experiment(system="local", method="local", variant=_CNN),
    dca_experiment("", limits=(0, 1, 2, 4, 8, 16, 32)),
    *map(dca_experiment, (_ONE_HOP, _NO_HOP, _SOFT, _AVERAGE, _BY_SIZE, _RANDOM, _CNN)),
)
