from dcabench.core.scoring import metrics


def scored(method, model, data, runtime):
    """The metrics of a model's answers to every document."""
    return metrics(method.review(model, data, runtime, method.answer_all(model, data, runtime)))
